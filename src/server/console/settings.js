// The settings page.

import {call} from './api.js';
import {backendOptions, byId, fill, words} from './dom.js';
import {isChinese, say} from './strings.js';

const model = byId('setting-model'), backend = byId('setting-backend'), fallback = byId('setting-fallback');

/** The command line may have set a list, which is then one more choice. */
function offer(select, options, value) {
    select.replaceChildren();
    fill(select, options.some(([each]) => each === value) ? options : [...options, [value, value]], value);
}

/** @param {string} className @param {Node|string} text */
function report(className, text) {
    byId('saved').className = className;
    byId('saved').replaceChildren(text);
}

export async function show() {
    report('', '');
    try {
        const [settings, {backends}, {data}] =
            await Promise.all(['settings', 'resources', 'models'].map(name => call('GET', `v1/${name}`)));
        model.value = settings.model ?? '';
        byId('known-models').replaceChildren(...data.map(each => new Option('', each.id)));
        offer(backend, [['auto', 'auto'], ...backendOptions(backends)], settings.backend);
        offer(fallback, [['', say('none')], ...backendOptions(backends)], settings.fallback ?? '');
        byId('ane-notice').textContent = settings.ane_notice[isChinese() ? 'zh' : 'en'];
    } catch (error) {
        report('error', error.message);
    }
}

byId('preferences').onsubmit = async event => {
    event.preventDefault();
    report('quiet', words('working'));
    const wanted = {model: model.value || null, backend: backend.value, fallback: fallback.value || null};
    await call('PUT', 'v1/settings', wanted)
        .then(() => report('', words('saved')), error => report('error', words('notSaved', error.message)));
};
