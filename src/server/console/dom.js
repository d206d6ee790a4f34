// Building the page. Strings always become text nodes: nothing here parses markup.

import {say} from './strings.js';

/** @param {string} id @return {HTMLElement} */
export const byId = id => document.getElementById(id);

/** @param {string} tag @param {object} properties @param {...(Node|string)} children @return {HTMLElement} */
export function make(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
}

/** Words that follow a change of language. @param {string} name @param {...(string|number)} values */
export function words(name, ...values) {
    const node = make('span', {}, say(name, ...values));
    Object.assign(node.dataset, {text: name, values: JSON.stringify(values)});
    return node;
}

/** @param {string} className @param {...(Node|string)} children */
export const paragraph = (className, ...children) => make('p', {className}, ...children);

/** @param {string[]} headings @param {(Node|string)[][]} rows */
export function table(headings, rows) {
    const head = make('tr', {}, ...headings.map(name => make('th', {scope: 'col'}, words(name))));
    const body = rows.map(cells => make('tr', {}, ...cells.map(cell => make('td', {}, cell))));
    return make('div', {className: 'scroll'}, make('table', {}, make('thead', {}, head), make('tbody', {}, ...body)));
}

/** Keeps the choice that was made if it is still there. @param {[string, string][]} options values and labels */
export function fill(select, options, otherwise) {
    const chosen = options.some(([value]) => value === select.value) ? select.value : otherwise;
    select.replaceChildren(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/** @param {{name: string, available: boolean}[]} backends @return {[string, string][]} */
export const backendOptions = backends => backends.map(b => [b.name, b.available ? b.name : say('absent', b.name)]);

/** @param {{from: string, reason: string}[]} fallbacks */
export const fallbackNotes = fallbacks =>
    fallbacks.map(f => paragraph('quiet warning', words('fellBack', f.from, f.reason)));
