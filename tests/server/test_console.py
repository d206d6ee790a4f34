"""The web console in Chromium. It leaves its screenshots in the build folder, under screenshots."""

import json
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from support.folders import copy_folder, tiny_folder
from support.reciters import REASONING, TEXT, reciter
from support.serving import NOT_FOR_THE_ANE, Server, eventually

pytestmark = pytest.mark.heavy
KEY, SMOLLM = "secret", "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGES = ["chat", "mil", "status", "settings"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("console")
    (root / "thinker").symlink_to(reciter(calls=False))
    (root / "endless").symlink_to(tiny_folder(max_position_embeddings=2**18))
    (copy_folder(tiny, root / "broken") / "tokenizer.json").unlink()
    return root


@pytest.fixture(scope="module")
def server(anneal, smollm, folder):
    running = Server(
        anneal, SMOLLM, f"--model-dir={folder}", f"--settings={folder}/settings.json", f"--api-key={KEY}", "--threads=1"
    )
    running.session.headers["X-Api-Key"] = KEY
    yield running
    running.stop()


class Page:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def __getitem__(self, selector):
        return eventually(lambda: self.browser.find_elements("css selector", selector))[-1]

    def script(self, text, *values):
        return self.browser.execute_script(text, *values)

    def text(self, selector):
        return self.script("return [...document.querySelectorAll(arguments[0])].at(-1)?.innerText ?? ''", selector)

    def expect(self, selector, pattern):
        return eventually(lambda: re.search(pattern, self.text(selector)))

    def visit(self, name):
        self[f'nav a[href="#{name}"]'].click()
        eventually(self[f"#page-{name}"].is_displayed)

    def choose(self, selector, value):
        self[f'{selector} option[value="{value}"]']
        Select(self[selector]).select_by_value(value)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def emulate(self, scheme, width, height):
        self.browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        self.browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": width < 500},
        )

    def paste(self, text):
        self.script("program.value = arguments[0]; program.dispatchEvent(new Event('input'))", text)

    def ask(self, text):
        self["#message"].send_keys(text, Keys.ENTER)
        return self.expect("#turns .assistant footer", r"\d").string


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    for flag in ["headless", "no-proxy-server", "disable-background-networking", "disable-component-update", "lang=en"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    # Its sandbox does not start as root, in a chroot or in most containers. It opens only our own page.
    options.add_argument("--no-sandbox")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
            yield driver


@pytest.fixture
def page(browser, server):
    """Each test begins by giving the key, and ends with no script error and no request to another place."""
    server.call("PUT", "/v1/settings", {"model": SMOLLM})
    page = Page(browser, server.url)
    page.emulate("light", 900, 560)
    browser.get(server.url)
    eventually(page["#key"].is_displayed)
    page.press(KEY, Keys.ENTER)
    page["#chat-model option"]
    yield page
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
    assert all(
        name.startswith(server.url)
        for name in page.script("return performance.getEntriesByType('resource').map(e => e.name)")
    )
    page.script("sessionStorage.clear(); localStorage.clear()")
    browser.get("about:blank")


def test_reasoning_is_folded_output_is_text_and_a_fallback_is_shown(page, server, folder):
    page.visit("settings")
    eventually(lambda: page["#setting-model"].get_property("value") == SMOLLM)
    page.choose("#setting-backend", "ane"), page.choose("#setting-fallback", "cpu")
    for name, outcome in [("broken", "Not saved: .*tokenizer.json"), ("thinker", "Saved")]:
        assert json.loads((folder / "settings.json").read_text())["model"] == SMOLLM
        page["#setting-model"].clear()
        page["#setting-model"].send_keys(name, Keys.ENTER)
        page.expect("#saved", outcome)
    assert json.loads((folder / "settings.json").read_text()) == {
        "version": 1,
        "model": "thinker",
        "backend": "ane",
        "fallback": "cpu",
    }

    page.visit("chat")
    eventually(page["#think"].is_enabled)
    page["#think"].click()
    assert re.match(r"cpu · [\d.]+ tokens/s · 8 tokens .*Fell back from ane: ", page.ask("<i>Hi</i>"), re.DOTALL)
    assert (page.text(".user .text"), page.text(".assistant .text"), page.text(".assistant details")) == (
        "<i>Hi</i>",
        TEXT,
        "Reasoning",
    )
    page[".assistant summary"].click()
    assert page.text(".assistant details p") == REASONING
    assert page.script("return document.querySelectorAll('#turns :is(img, b, i)').length") == 0


def test_chat_streams_stops_and_resets_by_keyboard(page, server):
    def tab_to(name):
        for _ in range(20):
            if page.script("return document.activeElement.id") == name:
                return
            page.press(Keys.TAB)
        pytest.fail(f"Tab never reaches {name}")

    tab_to("chat-model")
    page.press("endless")
    tab_to("message")
    page.press("Hello", Keys.ENTER)
    page.expect(".assistant .text", ".{20}")
    assert server.figure("queue.pending") == 1
    page.press(Keys.ESCAPE)
    page.expect(".assistant footer", "Stopped")
    server.await_figure("queue.pending", 0)
    tab_to("reset")
    page.press(Keys.ENTER)
    assert page.text("#turns") == ""


def test_mil_is_linted_at_its_lines_run_compared_and_ported(page):
    page.visit("mil")
    page.paste(NOT_FOR_THE_ANE)
    page.expect("#diagnostics", r"Line 3\s+the Neural Engine has no cumsum")
    assert page.text("#gutter .error") == "3"
    page["#diagnostics li:has(.error) button"].click()
    assert "cumsum" in page.script("return program.value.slice(program.selectionStart, program.selectionEnd)")
    page["summary[data-text=inputs]"].click()
    page.script(
        "inputs.value = arguments[0]", json.dumps([{"dtype": "fp16", "shape": [1, 4, 1, 32], "values": [1] * 128}])
    )
    page["#run"].click()
    page.expect("#outcome", r"(?s)Ran on cpu.*1, 2, 3, 4, 5, 6, 7, 8, and 120 more")
    page["#compare"].click()
    page.expect("#outcome", "The backends agree")
    page["#port"].click()
    page["#use"].click()
    assert "main<ios16>" in page["#program"].get_property("value")
    page.paste("program(1.3) {\n  nonsense")
    page.expect("#diagnostics li", "Line 2")


def test_status_follows_the_server(page, server):
    server.post("/v1/models/unload", {"model": "thinker"})
    page.visit("status")
    page['#models button[name="thinker"]'].click()
    page.expect("#models", r"thinker\s+Loaded\s+cpu")
    with server.occupied():
        page.expect("#plot-queue strong", "1")
    points = page.script("return document.querySelector('#plot-queue polyline').getAttribute('points')")
    assert {point.split(",")[1] for point in points.split()} == {"0", "40"}


def test_every_page_in_both_languages_and_appearances_and_on_a_phone(page, build):
    (build / "screenshots").mkdir(exist_ok=True)
    page.ask("What is the capital of France?")
    assert "Paris" in page.text(".assistant .text")
    page.ask("And of Italy?")
    page.visit("mil"), page["#run"].click(), page.expect("#outcome", "Ran on")
    backgrounds = {"light": set(), "dark": set()}
    for language, scheme, size in [
        ("en", "light", (900, 560)),
        ("en", "dark", (360, 700)),
        ("zh-CN", "light", (360, 700)),
        ("zh-CN", "dark", (900, 560)),
    ]:
        page.emulate(scheme, *size)
        page.choose("#language", language)
        for name, ready in zip(PAGES, ["#turns footer", "#verdict", "#models", "#ane-notice"], strict=True):
            page.visit(name)
            page.expect(ready, r"[\u4e00-\u9fff]" if language == "zh-CN" else r"^[^\u4e00-\u9fff]+$")
            assert (
                page.script(
                    "return Math.max(...[document.body, document.querySelector('main')].map(e => e.scrollWidth))"
                )
                <= size[0]
            )
            colours = page.script(
                "return ['html', 'body', 'main', arguments[0]]"
                ".map(s => getComputedStyle(document.querySelector(s)).backgroundColor)",
                f"#page-{name}",
            )
            backgrounds[scheme] |= set(colours) - {"rgba(0, 0, 0, 0)"}
            page.browser.save_screenshot(build / f"screenshots/{name}-{language}-{scheme}.png")
    (light,), (dark,) = ([sum(map(int, re.findall(r"\d+", colour))) for colour in backgrounds[s]] for s in backgrounds)
    assert light > 700 and dark < 150
    assert "App Store" in page.text("#ane-notice")
