"""Steps on MLX, through the backend's own table: what it claims, what it computes, and the memory that it holds.

The precision `half` is the one that a GPU uses. Here it runs on whichever device MLX has.
"""

import random
from dataclasses import dataclass

import numpy as np
import pytest
from client import Client, Code, letters

from support.folders import tiny_folder

VOCABULARY, HIDDEN, HEADS, KV_HEADS, HEAD, LAYERS, GROUP = 50, 256, 4, 2, 64, 4, 32
PAGE = 256
LAYER_PAGE_BYTES = 2 * KV_HEADS * PAGE * HEAD * 2
SLACK = 8192  # MLX may serve an array from a freed buffer that is this much larger
TOLERANCES = {"full": 2e-3, "half": 1e-2}  # the errors are up to 6e-4, from rounding the cache, and 3e-3
TABLE = np.sin(np.arange(VOCABULARY * HIDDEN) ** 2 % 1009).reshape(VOCABULARY, HIDDEN)


@pytest.fixture
def driver(build, mlx):
    with Client(build / "tests/backend/drive_mlx_steps") as client:
        yield client


@pytest.fixture(params=TOLERANCES)
def precision(request, monkeypatch):
    """It must come before `driver` among a test's arguments."""
    monkeypatch.setenv("ANNEAL_MLX_PRECISION", request.param)
    return request.param


# ---- The driver's models, in double precision ----


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def rope(x, positions):
    angles = positions[:, None, None] * 0.5 ** np.arange(HEAD // 2)
    a, b = np.split(x, 2, -1)
    return 1.25 * np.concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1)


def attend(x, earlier):
    """`earlier` is the cache [positions, 2, KV_HEADS, HEAD]. Gives the result, and the cache with these tokens."""
    positions = len(earlier) + np.arange(len(x))
    fresh = x.reshape(-1, 2, KV_HEADS, HEAD).copy()
    fresh[:, 0] = rope(fresh[:, 0], positions)
    cache = np.concatenate([earlier, fresh.astype(np.float16)])
    keys, values = np.repeat(cache, HEADS // KV_HEADS, 2).transpose(1, 2, 0, 3)
    scores = rope(x.reshape(-1, HEADS, HEAD), positions).swapaxes(0, 1) @ keys.swapaxes(1, 2) / 16
    weights = softmax(np.where(np.arange(len(cache)) <= positions[:, None], scores, -np.inf))
    return x - (weights @ values).swapaxes(0, 1).reshape(x.shape), cache


EMPTY = np.zeros((0, 2, KV_HEADS, HEAD))


@dataclass
class Sequence:
    """The pages that one sequence has in the driver, and the reference's caches for the model `layers`."""

    pages: list
    caches: list

    def __len__(self):
        return len(self.caches[0])

    def cut(self, length):
        return Sequence(self.pages[: -(-length // PAGE)], [cache[:length] for cache in self.caches])

    def advance(self, tokens):
        x = TABLE[tokens]
        for layer in range(LAYERS):
            x, self.caches[layer] = attend(x, self.caches[layer])
        return x


def span(pages, position, tokens):
    return {"pages": list(pages), "position": position, "tokens": tokens}


# ---- What it claims ----


@pytest.mark.parametrize("op", ["measure", "compile"])
def test_what_a_step_cannot_run_is_refused_by_name(driver, op):
    for model, words in {
        "window": "keep no window state",
        "recurrent": "keep no recurrent state",
        "unused_recurrent": "cannot keep memory: its steps keep no recurrent state",
        "softmax_of_tokens": "cannot run softmax",
        "mean_of_tokens": "cannot run reduce_mean",
    }.items():
        assert words in driver.refusal(Code.UNSUPPORTED, op, model=model)
    assert "the folder's own weights" in driver.refusal(Code.UNSUPPORTED, op, model="layers", weights=1)


def test_an_unknown_precision_is_refused(build, mlx, monkeypatch):
    monkeypatch.setenv("ANNEAL_MLX_PRECISION", "double")
    with Client(build / "tests/backend/drive_mlx_steps") as driver:
        assert "is double, expected half or full" in driver.refusal(Code.INVALID, "compile", model="layers")


@pytest.mark.parametrize("model", ["layers", "quantized"])
def test_measuring_holds_nothing_and_tells_what_a_compile_holds(driver, model):
    measured = driver("measure", model=model)
    assert measured["peak"] == 0
    compiled = driver("compile", model=model)
    assert compiled["info"] == measured["info"]
    assert compiled["active"] == pytest.approx(measured["info"]["weight_bytes"], rel=0.01)


# ---- What it computes ----


def test_operations_on_rows(driver):
    driver("compile", model="row_operations")
    found = driver("step", spans=[span([], 0, [3, 9, 27]), span([], 5, [49])], rows=[3, 1])
    x = 3 * TABLE[[49, 9]]
    first, second = np.split(0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))), 2, 1)
    np.testing.assert_allclose(found["logits"], (softmax(first) + second)[:, [5, 0, -1, 77, 5]], atol=2e-6)
    assert driver("step", spans=[span([], 0, [1, 2])], rows=[])["logits"] == []
    assert "index 50 is outside" in driver.refusal(Code.INVALID, "step", spans=[span([], 0, [50])], rows=[0])


def test_an_output_is_found_by_its_name(driver):
    driver("compile", model="layers")
    step = {"spans": [span([0], 0, [3, 9, 27])], "rows": [2, 0]}
    np.testing.assert_allclose(driver("step", **step, output="embedding")["output"], TABLE[[27, 3]], atol=1e-7)
    assert "no output named pooled" in driver.refusal(Code.INVALID, "step", **step, output="pooled")


def test_a_quantised_matrix_serves_any_operation(driver):
    driver("compile", model="quantized")
    found = driver("step", spans=[span([], 0, [4, 44])], rows=[0, 1])
    codes = np.arange(VOCABULARY * HIDDEN) * 7 % 251
    scales = np.repeat(np.arange(VOCABULARY * HIDDEN // GROUP) % 5 + 1, GROUP) / 1024
    matrix = (codes * scales + scales).reshape(VOCABULARY, HIDDEN)
    np.testing.assert_allclose(found["logits"], TABLE[[4, 44]] @ matrix.T @ matrix, atol=2e-4)


def test_a_cache_belongs_to_its_state_and_not_to_an_operation(precision, driver):
    assert driver("compile", model="one_cache_twice")["info"]["page_bytes"] == LAYER_PAGE_BYTES
    cache = EMPTY
    for tokens in ([7, 1, 30], [12]):
        found = driver("step", spans=[span([0], len(cache), tokens)], rows=[len(tokens) - 1])
        x, cache = attend(attend(TABLE[tokens], cache)[0], cache)
        np.testing.assert_allclose(found["logits"][0], x[-1], atol=TOLERANCES[precision])


class Schedule:
    """Does at random what the engine may do with pages, and checks each step's logits and the memory held."""

    def __init__(self, driver, seed, tolerance):
        self.driver, self.random, self.tolerance = driver, random.Random(seed), tolerance
        self.weight_bytes = driver("compile", model="layers")["active"]
        self.sequences, self.spare, self.unused = [], [], list(range(256))
        self.held = set()

    def take_page(self):
        page = self.spare.pop() if self.spare else self.unused.pop()
        self.held.add(page)
        return page

    def call(self, op, **fields):
        answer = self.driver(op, **fields)
        assert answer["active"] - self.weight_bytes <= len(self.held) * LAYERS * (LAYER_PAGE_BYTES + SLACK)
        return answer

    def fork(self):
        """A new sequence shares the whole pages of a prefix, and copies the rest."""
        parent = self.random.choice(self.sequences)
        child = parent.cut(self.random.randint(len(parent) // 2, len(parent)))
        if len(child) % PAGE:
            source, child.pages[-1] = child.pages[-1], self.take_page()
            self.call("copy", source=source, target=child.pages[-1], count=len(child) % PAGE)
        self.sequences.append(child)

    def end(self):
        """Its own pages are freed, or are kept with what they hold to serve at any other place."""
        gone = self.sequences.pop(self.random.randrange(len(self.sequences)))
        for page in reversed(gone.pages):
            if any(page in other.pages for other in self.sequences):
                continue
            if self.random.random() < 0.6:
                self.spare.append(page)
            else:
                self.held.remove(page)
                self.unused.append(page)
                self.call("free", page=page)

    def step(self):
        spans, rows, expected = [], [], []
        for sequence in self.random.sample(self.sequences, self.random.randint(1, len(self.sequences))):
            rejected = min(len(sequence) % PAGE, self.random.choice([0, 0, 3]))  # as after a draft
            sequence.caches = sequence.cut(len(sequence) - rejected).caches
            count = self.random.choice([1, 1, 5, 120, PAGE]) if len(sequence) < 3 * PAGE else 1
            tokens = self.random.choices(range(VOCABULARY), k=count)
            while len(sequence.pages) * PAGE < len(sequence) + count:
                sequence.pages.append(self.take_page())
            spans.append(span(sequence.pages, len(sequence), tokens))
            x = sequence.advance(tokens)
            if self.random.random() < 0.8:
                row = self.random.randrange(count)
                rows.append(sum(len(each["tokens"]) for each in spans[:-1]) + row)
                expected.append(x[row])
        found = self.call("step", spans=spans, rows=rows)["logits"]
        np.testing.assert_allclose(found, expected, atol=self.tolerance)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_shared_copied_rewound_and_reused_pages(precision, driver, seed):
    schedule = Schedule(driver, seed, TOLERANCES[precision])
    for _ in range(30):
        chance = schedule.random.random()
        if not schedule.sequences or (len(schedule.sequences) < 4 and chance < 0.1):
            schedule.sequences.append(Sequence([], [EMPTY] * LAYERS))
        elif len(schedule.sequences) < 4 and chance < 0.4:
            schedule.fork()
        elif len(schedule.sequences) > 1 and chance > 0.8:
            schedule.end()
        schedule.step()


@pytest.mark.parametrize(("stored", "tolerance"), [("BF16", 0.1), ("F16", 0.02)])
def test_half_precision_agrees_with_the_cpu_under_the_engine(build, mlx, unrounded_cpu, monkeypatch, stored, tolerance):
    """Only the first token is compared, because logits in bf16 tie often enough to change a greedy reply."""
    monkeypatch.setenv("ANNEAL_MLX_PRECISION", "half")
    folder, stem = tiny_folder(stored=stored), letters(600, 1)
    requests = [{"tokens": stem[: 200 * i] + letters(7, i), "max_tokens": 1, "logprobs": 5} for i in range(4)]
    with Client(build / "tests/api/drive_api") as api:
        expected = api.alone(folder, requests, backend="cpu")
        api("load", folder=folder, backend="mlx")
        api("generate", tokens=stem, max_tokens=1)
        found = api.together(requests)
    assert found[3]["cached_tokens"] >= 599
    for ours, theirs in zip(found, expected, strict=True):
        best = [np.array(each["logprobs"])[0, 1:, 1] for each in (ours, theirs)]
        np.testing.assert_allclose(*best, atol=tolerance)


# ---- What it holds ----


def test_decoding_neither_copies_nor_widens_the_cache(precision, driver):
    """At 8 pages. Joining one layer's pages would take 8 of its pages more, and widening them another 16."""
    start = driver("compile", model="layers")
    page_bytes = start["info"]["page_bytes"]
    assert (start["info"]["page_tokens"], page_bytes) == (PAGE, LAYERS * LAYER_PAGE_BYTES)
    driver("step", spans=[span([0], 0, [1] * PAGE)], rows=[])
    for page in range(1, 8):
        driver("copy", source=0, target=page, count=PAGE - 1)

    def pages_held(answer):
        return pytest.approx((answer["active"] - start["active"]) / page_bytes, abs=0.2)

    def decode(*sequences, pages, most_extra):
        """`most_extra` bounds what the step holds only while it runs, in pages of one layer."""
        answer = driver("step", spans=[span(ids, position, [2]) for ids, position in sequences], rows=[0])
        assert answer["peak"] - answer["active"] < most_extra * LAYER_PAGE_BYTES
        assert pages_held(answer) == pages

    # In half precision a step that opens a page joins it to the rest, one layer at a time.
    usual, opening = {"full": (3, 3), "half": (1, 11)}[precision]
    decode((range(8), 8 * PAGE - 1), pages=8, most_extra=opening)
    decode((range(9), 8 * PAGE), pages=9, most_extra=opening)
    for position in range(8 * PAGE + 1, 8 * PAGE + 4):
        decode((range(9), position), pages=9, most_extra=usual)

    # A second sequence shares the first eight pages, which are still held once.
    driver("copy", source=8, target=9, count=4)
    first, second = range(9), [*range(8), 9]
    decode((first, 8 * PAGE + 4), (second, 8 * PAGE + 4), pages=10, most_extra=opening)
    decode((first, 8 * PAGE + 5), (second, 8 * PAGE + 5), pages=10, most_extra=usual)

    for page in range(10):
        assert pages_held(driver("free", page=page)) == 9 - page
