// The chat page.

import {call, stream} from './api.js';
import {byId, fallbackNotes, fill, make, paragraph, words} from './dom.js';
import {say} from './strings.js';

const turns = byId('turns'), box = byId('message'), model = byId('chat-model'), think = byId('think');
let messages = [];
/** @type {?AbortController} */
let running = null;

async function offerThinking() {
    const name = model.value;
    const about = name && await call('GET', `v1/models/${encodeURIComponent(name)}`).catch(() => null);
    if (name !== model.value) return;
    think.disabled = !about?.can_think;
    think.checked &&= !think.disabled;
}

export async function show() {
    try {
        const {data} = await call('GET', 'v1/models');
        const usual = data.find(each => each.default)?.id ?? '';
        if (usual !== model.dataset.usual) model.value = ''; // a new default replaces what was chosen here
        model.dataset.usual = usual;
        fill(model, data.map(each => [each.id, each.id]), usual);
        turns.dataset.empty = say(data.length ? 'begin' : 'noModels');
    } catch (error) {
        turns.dataset.empty = error.message;
    }
    await offerThinking();
}

/** Follows the text only for a reader who is at its end. @param {function()} change */
function keepingPlace(change) {
    const atEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
    change();
    if (atEnd) turns.scrollTop = turns.scrollHeight;
}

/** @param {object} last the chunk that ended the reply @param {object} usage */
function summary(last, usage) {
    const {prefill_s, decode_s} = last.timings, count = usage.completion_tokens;
    const speed = decode_s > 0 ? [words('speed', ((count - 1) / decode_s).toFixed(1)), ' · '] : [];
    return [
        paragraph('quiet', last.backend, ' · ', ...speed, words('tokens', count), ' · ',
                  words('firstToken', prefill_s.toFixed(2))),
        ...fallbackNotes(last.fallbacks),
        ...last.choices[0].finish_reason === 'length' ? [paragraph('quiet warning', words('cut'))] : [],
    ];
}

function addReply() {
    const thoughts = paragraph(''), text = paragraph('text');
    const folded = make('details', {hidden: true}, make('summary', {}, words('reasoning')), thoughts);
    const notes = make('footer', {}, paragraph('quiet', words('waiting')));
    // A screen reader waits for the whole reply.
    const node = turns.appendChild(make('article', {className: 'assistant', ariaBusy: 'true'}, folded, text, notes));
    turns.scrollTop = turns.scrollHeight;
    return {node, folded, thoughts, text, notes};
}

/** Text is drawn a frame at a time: laying out the page for each token would fall behind a fast model. */
async function receive(reply, request, signal) {
    let last, notes = [], thoughts = '', text = '', frame = 0;
    const draw = () => keepingPlace(() => {
        cancelAnimationFrame(frame);
        reply.folded.hidden &&= !thoughts;
        if (thoughts) reply.thoughts.append(thoughts);
        if (text) reply.text.append(text);
        reply.notes.replaceChildren(...notes);
        [thoughts, text, frame] = ['', '', 0];
    });
    try {
        for await (const chunk of stream('v1/chat/completions', request, signal)) {
            const {delta = {}, finish_reason} = chunk.choices[0] ?? {};
            thoughts += delta.reasoning_content ?? '';
            text += delta.content ?? '';
            if (finish_reason) last = chunk;
            if (chunk.usage) notes = summary(last, chunk.usage);
            frame ||= requestAnimationFrame(draw);
        }
    } finally {
        draw();
    }
}

/** @param {?AbortController} controller */
function setRunning(controller) {
    running = controller;
    if (document.activeElement.closest('#composer')) box.focus();
    byId('send').hidden = Boolean(running);
    byId('stop').hidden = !running;
}

/** @param {string} content */
async function ask(content) {
    const history = messages, question = {role: 'user', content}, controller = new AbortController();
    turns.append(make('article', {className: 'user'}, paragraph('text', content)));
    const reply = addReply();
    const request = {
        model: model.value,
        messages: [...history, question],
        enable_thinking: think.checked,
        stream: true,
        stream_options: {include_usage: true}
    };
    setRunning(controller);
    try {
        await receive(reply, request, controller.signal);
    } catch (error) {
        const note =
            controller.signal.aborted ? paragraph('quiet', words('stopped')) : paragraph('error', error.message);
        keepingPlace(() => reply.notes.replaceChildren(note));
        if (!controller.signal.aborted && !reply.text.textContent) box.value ||= content;
    }
    if (reply.text.textContent) history.push(question, {role: 'assistant', content: reply.text.textContent});
    reply.node.ariaBusy = 'false';
    setRunning(null);
}

byId('composer').onsubmit = event => {
    event.preventDefault();
    const content = box.value;
    if (running || !content.trim()) return;
    box.value = '';
    ask(content);
};
box.onkeydown = event => {
    // Enter also picks a candidate in a Chinese input method; Safari says so only by the code 229.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    byId('composer').requestSubmit();
};
byId('page-chat').onkeydown = event => {
    if (event.key === 'Escape') running?.abort();
};
byId('stop').onclick = () => running?.abort();
byId('reset').onclick = () => {
    running?.abort();
    messages = [];
    turns.replaceChildren();
    box.focus();
};
model.onchange = offerThinking;
