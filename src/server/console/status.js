// The status page. It asks the server once a second while it shows.

import {call} from './api.js';
import {byId, make, paragraph, table, words} from './dom.js';

const SPAN_S = 120, HEIGHT = 40;
/** @type {{at: number, tokens: number, throughput: number, queue: number, memory: number}[]} */
const samples = [];
let known = [], timer, drawnModels, problem = '';

const mebibytes = bytes => `${Math.round(bytes / 2 ** 20).toLocaleString('en')} MiB`;
const PLOTS = {
    throughput: value => value.toFixed(0),
    queue: String,
    memory: mebibytes
};

function svg(tag, attributes) {
    const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
}

/** @param {string} name @param {function(number): string} format */
function plot(name, format) {
    const now = samples.at(-1), peak = Math.max(...samples.map(sample => sample[name]));
    const points = samples.map(sample => [SPAN_S + sample.at - now.at, HEIGHT * (1 - sample[name] / (peak || 1))]);
    const picture = svg('svg', {viewBox: `0 0 ${SPAN_S} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': true});
    picture.append(svg('polyline', {points: points.join(' ')}));
    const caption = make('figcaption', {}, paragraph('quiet', words(name)), make('strong', {}, format(now[name])));
    return make('figure', {id: `plot-${name}`}, caption, picture, paragraph('quiet', words('peak', format(peak))));
}

function record(resources) {
    const at = performance.now() / 1000, tokens = resources.chat.completion_tokens, last = samples.at(-1);
    const throughput = last ? Math.max(tokens - last.tokens, 0) / (at - last.at) : 0;
    samples.push({at, tokens, throughput, queue: resources.queue.pending, memory: resources.memory.resident_bytes});
    while (samples[0].at < at - SPAN_S) samples.shift();
}

function modelRow(model) {
    const action = model.state === 'unloaded' ? 'load' : 'unload';
    const onclick = async () => {
        problem = await call('POST', `v1/models/${action}`, {model: model.id}).then(() => '', error => error.message);
    };
    return [
        model.default ? words('isDefault', model.id) : model.id, words(model.state), model.backend ?? '',
        model.memory_bytes ? mebibytes(model.memory_bytes) : '',
        make('button', {onclick, name: model.id}, words(action))
    ];
}

/** Only on a change, and with the focus put back, so that a keyboard keeps its place. */
function drawModels(residents) {
    const unloaded = {state: 'unloaded', backend: null, memory_bytes: 0};
    const models =
        new Map([...known.map(m => [m.id, {...m, ...unloaded}]), ...residents.toReversed().map(m => [m.id, m])]);
    const drawing = table(['model', 'state', 'backend', 'memory', 'action'], [...models.values()].map(modelRow));
    if (drawing.textContent === drawnModels) return;
    drawnModels = drawing.textContent;
    const focused = document.activeElement.closest('#models button')?.name;
    byId('models').replaceChildren(drawing);
    [...drawing.querySelectorAll('button')].find(button => button.name === focused)?.focus();
}

async function refresh() {
    try {
        const resources = await call('GET', 'v1/resources');
        record(resources);
        byId('plots').replaceChildren(...Object.entries(PLOTS).map(([name, format]) => plot(name, format)));
        drawModels(resources.language_models);
        byId('backends')
            .replaceChildren(
                table(['backend', 'state'], resources.backends.map(b => [b.name, b.reason ?? words('available')])));
        report(problem);
    } catch (error) {
        report(error.message);
    }
    clearTimeout(timer);
    if (!byId('page-status').hidden) timer = setTimeout(refresh, 1000);
}

/** An alert is read aloud whenever it is written. @param {string} text */
function report(text) {
    if (byId('status-error').textContent !== text) byId('status-error').textContent = text;
}

export async function show() {
    known = (await call('GET', 'v1/models').catch(() => ({data: []}))).data;
    await refresh();
}
