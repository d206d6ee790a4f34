// The MIL page: running, comparing and porting what is in the editor.

import {call} from './api.js';
import {backendOptions, byId, fallbackNotes, fill, make, paragraph, table, words} from './dom.js';
import {lint} from './editor.js';
import {say} from './strings.js';

const SHOWN_VALUES = 8, MOST_MADE_UP = 1 << 20;
const program = byId('program'), outcome = byId('outcome');

program.value ||= `program(1.3) {
    func main<ios18>(tensor<fp16, [1, 256, 1, 128]> x) {
        tensor<fp16, [1, 256, 1, 128]> positive = relu(x = x);
        tensor<fp16, [1, 256, 1, 128]> y = mul(x = x, y = positive);
    } -> (y);
}
`;

export async function show() {
    fill(byId('chip'), [['', say('everyChip')], ...[1, 2, 3, 4, 5].map(n => [`m${n}`, `M${n}`])], '');
    lint();
    const {backends = []} = await call('GET', 'v1/resources').catch(() => ({}));
    fill(byId('run-backend'), [['', say('usualBackend')], ...backendOptions(backends)], '');
    fill(byId('first'), backendOptions(backends),
         backends.findLast(b => b.available && b.name !== 'ane-prefill')?.name);
    fill(byId('second'), backendOptions(backends), 'cpu');
}

const givenInputs = () => byId('inputs').value.trim() ? JSON.parse(byId('inputs').value) : null;
const milliseconds = seconds => (seconds * 1000).toFixed(3);
const brief = value => typeof value === 'number' ? String(Number(value.toPrecision(5))) : String(value ?? '–');

/** Floats are a wave within -1 and 1, and the rest are ones, which suit both ids and masks. */
function makeUp({name, dtype, shape}) {
    const length = shape.reduce((product, size) => product * size, 1);
    if (shape.includes(null) || length > MOST_MADE_UP) throw new Error(say('needsInputs', name));
    return {name, dtype, shape, values: Array.from({length}, (_, i) => dtype.startsWith('fp') ? Math.sin(i + 1) : 1)};
}

function outputRow({name, dtype, shape, values}) {
    const rest = values.length > SHOWN_VALUES ? [', ', words('more', values.length - SHOWN_VALUES)] : [];
    return [
        name, `${dtype} [${shape.join(', ')}]`,
        make('span', {}, values.slice(0, SHOWN_VALUES).map(brief).join(', '), ...rest)
    ];
}

async function run() {
    const given = givenInputs();
    const kernel = await call('POST', 'raw/kernels', {mil: program.value, backend: byId('run-backend').value || null});
    const path = `raw/kernels/${kernel.kernel_id}`;
    try {
        const result = await call('POST', `${path}/eval?format=values`, {inputs: given ?? kernel.inputs.map(makeUp)});
        return [
            paragraph('', words('ranOn', result.backend, milliseconds(result.evaluation_s)), ' ',
                      given ? '' : words('madeUp')),
            ...fallbackNotes(kernel.fallbacks),
            table(['output', 'type', 'values'], result.outputs.map(outputRow)),
        ];
    } finally {
        await call('DELETE', path);
    }
}

async function compare() {
    const backends = [byId('first').value, byId('second').value];
    const report = await call('POST', 'mlx/compare', {mil: program.value, backends, inputs: givenInputs()});
    return [
        paragraph(report.agree ? '' : 'error', words(report.agree ? 'agree' : 'disagree')),
        table(['backend', 'compileMs', 'medianMs'],
              report.timings.map(t => [t.backend, milliseconds(t.compile_s), milliseconds(t.median_s)])),
        table(['output', 'largestError', 'cosine'],
              report.outputs.map(o => [o.name, brief(o.max_abs_error), brief(o.cosine)])),
    ];
}

/** The editor keeps its text until the user takes the new one. */
async function port() {
    const {mil, notes} = await call('POST', 'mil/port', {mil: program.value, to: byId('opset').value});
    const use = () => {
        program.value = mil;
        program.focus();
        outcome.replaceChildren();
        lint();
    };
    return [
        make('pre', {tabIndex: 0}, mil), ...notes.map(note => paragraph('quiet', note)),
        make('div', {}, make('button', {id: 'use', onclick: use}, words('useIt')))
    ];
}

let latest = 0;
for (const action of [run, compare, port]) {
    byId(action.name).onclick = async () => {
        const mine = ++latest;
        outcome.replaceChildren(paragraph('quiet', words('working')));
        const nodes = await action().catch(error => [paragraph('error', error.message)]);
        if (mine === latest) outcome.replaceChildren(...nodes);
    };
}
