"""The same request gives the same tokens and the same bits, however the engine does the work."""

import random

import numpy as np
import pytest
from client import PAGE, PLAIN, Code, call, essence, letters, user

from support.folders import TOKENS, edit_tensors, write_tiny
from support.safetensors_file import decode, encode

FEW = [[token, 7] for token in b"abc"]  # a reply in three letters repeats itself, so drafts are both right and wrong
SETTINGS = [
    {},
    {"logit_bias": FEW},
    {"temperature": 0.3, "logit_bias": FEW, "top_k": 3},
    {"temperature": 0.9, "top_k": 20, "top_p": 0.9},
    {"temperature": 1.0, "top_p": 0.8, "min_p": 0.02},
    {"repetition_penalty": 1.3},
    {"logit_bias": [*FEW, [100, None]], "frequency_penalty": 0.1, "presence_penalty": 0.5},
    {"temperature": 0.4, "top_k": 5, "logit_bias": FEW, "repetition_penalty": 0.9, "frequency_penalty": -0.05},
]
LENGTHS = [1, 2, PAGE - 1, PAGE, PAGE + 1, 30, 2 * PAGE - 20, 600]
REQUESTS = [
    {"tokens": letters(length, length), "max_tokens": 70, "seed": length, "ignore_eos": True, **settings, **logprobs}
    for logprobs in ({"logprobs": 3}, {})
    for length, settings in zip(LENGTHS, SETTINGS, strict=True)
]


def results(api, requests):
    return [essence(api("generate", **request)) for request in requests]


@pytest.mark.parametrize(
    "change",
    [{"threads": 2}, {"threads": 5}, {"prefill_chunk": 1}, {"prefill_chunk": 37}, {"prefill_chunk": 2048}],
    ids=str,
)
def test_threads_and_chunks(api, tiny, change):
    assert api.alone(tiny, REQUESTS, **change) == api.alone(tiny, REQUESTS)


def test_the_sparse_head_chooses_as_the_dense_one(api, tiny):
    tokens = [result["tokens"] for result in api.alone(tiny, REQUESTS)]
    assert tokens[: len(SETTINGS)] == tokens[len(SETTINGS) :]


def test_drafting(api, tiny):
    expected = api.alone(tiny, REQUESTS)
    api("load", folder=tiny, **PLAIN | {"no_draft": False})
    drafted = [api("generate", **request) for request in REQUESTS]
    assert [essence(result) for result in drafted] == expected
    assert sum(result["drafted"] for result in drafted) > sum(result["accepted"] for result in drafted) > 100


def test_a_draft_stops_at_the_budget_and_at_a_stop_string(api, tiny):
    loop = {"tokens": [97] * 50, "logit_bias": [[97, 100]]}
    api("load", folder=tiny)
    for count in (1, 2, 3, 26, 27):
        assert api("generate", **loop, max_tokens=count)["text"] == "a" * count
    stopped = api("generate", **loop, stop=["a" * 7])
    assert (stopped["text"], stopped["tokens"], stopped["finish"]) == ("", [97] * 7, "stop")
    assert stopped["drafted"] > 7


@pytest.mark.parametrize("chunk", [0, 5])
def test_batch_neighbours(api, tiny, chunk):
    many = (REQUESTS * 5)[:70]  # more than a step has rows
    expected = (api.alone(tiny, REQUESTS) * 5)[:70]
    api("load", folder=tiny, prefill_chunk=chunk)
    assert [essence(result) for result in api.together(many)] == expected


def test_a_long_prompt_does_not_hold_up_a_reply(api, tiny):
    api("load", folder=tiny, no_draft=True)
    api("open", stream=0, tokens=[97], ignore_eos=True)
    api("read", stream=0, count=1)
    api("open", stream=1, tokens=letters(1024, 0), max_tokens=1)
    api.finish(1)
    assert len(api("close", stream=0)["tokens"]) == 1 + 1024 // 64


def test_cache_hits(api, tiny):
    base = letters(3 * PAGE, 0)
    cuts = [3 * PAGE, 3 * PAGE, 2 * PAGE + 1, 2 * PAGE, 2 * PAGE - 1, 1]
    requests = [
        {"tokens": [*base[:cut], 48 + i], "max_tokens": 10, "logprobs": 2, "ignore_eos": True}
        for i, cut in enumerate(cuts)
    ]
    expected = api.alone(tiny, requests)
    api("load", folder=tiny)
    for cached in ([0, *cuts[1:]], cuts):
        got = [api("generate", **request) for request in requests]
        assert [essence(result) for result in got] == expected
        assert [result["cached_tokens"] for result in got] == cached


@pytest.mark.parametrize("seed", range(3))
def test_random_traffic_under_a_tight_limit(api, tiny, seed):
    """Requests that share prefixes come, go and are cancelled, with too few pages for all."""
    chance = random.Random(seed)
    stems = [letters(400, n) for n in range(2)]
    requests = [
        {
            "tokens": chance.choice(stems)[: chance.choice([1, 60, PAGE, PAGE + 9, 300])] + letters(n % 4, n % 3),
            "max_tokens": chance.choice([1, 9, 80]),
            "logprobs": 1,
            "logit_bias": FEW,
        }
        for n in range(20)
    ]
    expected = api.alone(tiny, requests)
    api("load", folder=tiny, threads=1, memory_limit=api.limit_for(tiny, pages=[3, 5, 9][seed]))
    active = {}
    for stream in range(120):
        active[stream] = chance.randrange(len(requests))
        api("open", stream=stream, **requests[active[stream]])
        api("read", stream=chance.choice(list(active)), count=chance.randrange(4))
        if chance.random() < 0.05:
            api("reset")
        while len(active) > chance.randrange(6) or (stream == 119 and active):
            leaving = chance.choice(list(active))
            wanted = expected[active.pop(leaving)]
            if chance.random() < 0.7:
                assert essence(api.finish(leaving)) == wanted
            else:
                logprobs = api("close", stream=leaving)["logprobs"]
                assert logprobs == wanted["logprobs"][: len(logprobs)]


@pytest.mark.threads
def test_requests_from_many_threads(api, tiny):
    expected = api.alone(tiny, REQUESTS)
    api("load", folder=tiny, threads=2)
    chores = [call(op, prompt="hello") for op in ("reset", "tokenize", "describe")] * 10
    answers = api.threads(*([call("generate", **request)] for request in REQUESTS), chores)
    assert [essence(answer) for (answer,) in answers[:-1]] == expected


@pytest.mark.threads
def test_after_a_step_was_interrupted(api, tiny):
    request = {"tokens": letters(700, 0), "max_tokens": 5, "logprobs": 2}
    expected = api.alone(tiny, [request])
    api("load", folder=tiny, threads=2)
    for delay in (0, 300, 1000, 3000, 10000):
        api("reset")
        api("open", **request)
        api.threads([call("read")], [call("sleep", microseconds=delay), call("cancel")])
        api("close")
        assert results(api, [request]) == expected


def test_logits_that_are_not_finite_fail_that_request_alone(api, tmp_path):
    poison = TOKENS.index("#")

    def spoil(tensors):
        table = decode(tensors["model.embed_tokens.weight"]).copy()
        table[poison] = np.nan
        tensors["model.embed_tokens.weight"] = encode(table)

    folder = write_tiny(tmp_path, tie_word_embeddings=False)
    edit_tensors(folder, spoil)
    good = [{"tokens": letters(n, 0), "max_tokens": 20, "logprobs": 1, "logit_bias": [[poison, None]]} for n in (9, 50)]
    expected = api.alone(folder, good)
    api("load", folder=folder)
    for settings in ({}, {"logprobs": 0}, {"temperature": 1, "top_k": 4}):
        api("reset")
        api.open_all([{"tokens": [*letters(30, 0), poison, *letters(60, 1)], **settings}, good[0]])
        assert api("read", stream=0)["events"] == []
        assert "not finite" in api.refusal(Code.BACKEND, "close", stream=0)
        assert essence(api.finish(1)) == expected[0]
        assert results(api, good) == expected  # in the pages that the failed request spoiled

    # The failure shows only at the prompt's end, when the chunk that holds the poison is already in the cache.
    api("load", folder=folder, prefill_chunk=32)
    api.refusal(Code.BACKEND, "generate", tokens=[*letters(50, 0)[:31], poison, *letters(60, 1)])
    after = api("generate", **good[1])
    assert (after["cached_tokens"], essence(after)) == (31, expected[1])


@pytest.mark.heavy
def test_real_weights(api, smollm):
    text = "The meeting on Tuesday has been moved to room 214, because the projector in the old room is broken."
    asked = [
        {"messages": user(f"Repeat this exactly: {text}"), "temperature": 0},
        {"messages": user(f"Repeat this exactly: {text} Thanks."), "temperature": 0.7, "top_k": 40},
        {"messages": user("Name three rivers."), "temperature": 0, "repetition_penalty": 1.2},
    ]
    requests = [{**request, "max_tokens": 24, "seed": 1, **more} for more in ({"logprobs": 5}, {}) for request in asked]
    expected = api.alone(smollm, requests[:3], prefill_chunk=19)
    api("load", folder=smollm, threads=2)
    got = api.together(requests) + [api("generate", **requests[0])]
    assert [essence(result) for result in got[:3] + got[6:]] == expected + expected[:1]
    assert [result["tokens"] for result in got[3:6]] == [result["tokens"] for result in expected]
    assert got[6]["accepted"] > 5
    assert got[6]["cached_tokens"] == got[6]["prompt_tokens"] - 1
