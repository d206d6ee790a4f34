// Calls to the server. Paths are relative, so the console also works behind a proxy's prefix.

import {byId} from './dom.js';
import {say} from './strings.js';

let keyGiven = null;

/** Every call that was refused waits on the one dialog. @return {Promise<void>} */
function askForKey() {
    keyGiven ??= new Promise((resolve, reject) => {
        const dialog = byId('key-dialog');
        byId('key-help').textContent = say(sessionStorage.getItem('key') ? 'keyWrong' : 'keyNeeded');
        byId('key-form').onsubmit = event => {
            event.preventDefault();
            sessionStorage.setItem('key', byId('key').value);
            byId('key').value = '';
            dialog.close('given');
        };
        dialog.onclose = () => {
            keyGiven = null;
            dialog.returnValue === 'given' ? resolve() : reject(new Error(say('keyNeeded')));
        };
        dialog.returnValue = '';
        dialog.showModal();
    });
    return keyGiven;
}

/** @param {string} method @param {string} path @param {object=} body @param {AbortSignal=} signal */
async function send(method, path, body, signal) {
    const key = sessionStorage.getItem('key');
    const headers = key ? {Authorization: `Bearer ${key}`} : {};
    const reply = await fetch(path, {method, headers, signal, body: body && JSON.stringify(body)}).catch(error => {
        throw signal?.aborted ? error : new Error(say('unreachable'));
    });
    if (reply.ok) return reply;
    if (reply.status !== 401) {
        const failure = await reply.json().catch(() => null);
        throw new Error(failure?.error?.message ?? `HTTP ${reply.status}`);
    }
    if (key === sessionStorage.getItem('key')) await askForKey();
    return send(method, path, body, signal);
}

/** @param {string} method @param {string} path @param {object=} body @return {Promise<object>} */
export const call = async (method, path, body) => (await send(method, path, body)).json();

/** The chunks of a streamed reply. It throws unless the stream ends properly. */
export async function* stream(path, body, signal) {
    const reader = (await send('POST', path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '';;) {
        const {value, done} = await reader.read().catch(() => ({done: true}));
        if (done) throw new Error(say('broken'));
        const events = (rest + value).split('\n\n');
        rest = events.pop();
        for (const data of events.map(event => event.slice('data: '.length))) {
            if (data === '[DONE]') return;
            const chunk = JSON.parse(data);
            if (chunk.error) throw new Error(chunk.error.message);
            yield chunk;
        }
    }
}
