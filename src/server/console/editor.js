// The MIL editor: line numbers, and lint's findings at their lines.

import {call} from './api.js';
import {byId, make, paragraph, words} from './dom.js';

const PAUSE_MS = 300;
const program = byId('program'), gutter = byId('gutter');
let timer, latest = 0;

/** Lines with nothing to say share a node, so a long program stays quick. @param {object[]} diagnostics */
function drawGutter(diagnostics) {
    const count = program.value.split('\n').length, nodes = [];
    const marks = new Map();
    for (const d of diagnostics) marks.set(d.line, [...marks.get(d.line) ?? [], d]);
    for (let line = 1, plain = []; line <= count; line++) {
        const here = marks.get(line);
        if (!here) plain.push(line);
        if (plain.length && (here || line === count)) nodes.push(make('div', {}, plain.splice(0).join('\n')));
        if (!here) continue;
        const className = here.some(d => d.severity === 'error') ? 'error' : 'warning';
        nodes.push(make('div', {className, title: here.map(d => d.message).join('\n')}, String(line)));
    }
    gutter.replaceChildren(...nodes);
    gutter.scrollTop = program.scrollTop;
}

/** @param {number} line */
function select(line) {
    const lines = program.value.split('\n');
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    program.focus();
    program.setSelectionRange(start, start + (lines[line - 1] ?? '').length);
    program.scrollTop = (line - 3) * parseFloat(getComputedStyle(program).lineHeight);
}

/** @param {object} d a diagnostic */
function finding(d) {
    const advice = [d.consequence, d.cure].filter(Boolean).map(text => paragraph('quiet', text));
    const place = d.line ? [make('button', {onclick: () => select(d.line)}, words('line', d.line))] : [];
    return make('li', {}, ...place,
                make('div', {className: 'grow'}, paragraph(d.severity, `${d.message} [${d.rule}]`), ...advice));
}

/** @param {object} report */
function verdict(report) {
    if (!report.errors && !report.warnings) return [words('clean')];
    return [
        words('problems', report.errors, report.warnings),
        ...report.valid && report.errors ? [' ', words('aneOnly')] : []
    ];
}

export async function lint() {
    const mine = ++latest;
    const report = await call('POST', 'mil/lint', {mil: program.value, chip: byId('chip').value || null})
                       .catch(error => ({error}));
    if (mine !== latest) return;
    drawGutter(report.diagnostics ?? []);
    byId('diagnostics').replaceChildren(...(report.diagnostics ?? []).map(finding));
    byId('verdict').replaceChildren(...report.error ? [report.error.message] : verdict(report));
}

program.oninput = () => {
    latest++;
    drawGutter([]);
    clearTimeout(timer);
    timer = setTimeout(lint, PAUSE_MS);
};
program.onscroll = () => gutter.scrollTop = program.scrollTop;
byId('chip').onchange = lint;
