// The language, and which page shows. A page's module has show(), which runs on each visit and change of language.

import * as chat from './chat.js';
import {byId} from './dom.js';
import * as mil from './mil.js';
import * as settings from './settings.js';
import * as status from './status.js';
import {translate} from './strings.js';

const PAGES = new Map(Object.entries({chat, mil, status, settings}));

function showPage() {
    const current = PAGES.has(location.hash.slice(1)) ? location.hash.slice(1) : 'chat';
    for (const name of PAGES.keys()) {
        byId(`page-${name}`).hidden = name !== current;
        document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === current ? 'page' : null;
    }
    PAGES.get(current).show();
}

/** @param {string} language */
function speak(language) {
    document.documentElement.lang = byId('language').value = language.startsWith('zh') ? 'zh-CN' : 'en';
    translate();
    showPage();
}

byId('language').onchange = event => {
    localStorage.setItem('language', event.target.value);
    speak(event.target.value);
};
addEventListener('hashchange', showPage);
speak(localStorage.getItem('language') ?? navigator.language);
