"""The context, the memory limit and what the prefix cache keeps."""

import pytest
from client import PAGE, Client, Code, essence, letters, user

from support.folders import tiny_folder


def test_a_prompt_past_2048_tokens_is_read_from_its_first_token(api, tiny):
    api("load", folder=tiny)
    prompt = letters(3000, 0)
    whole, other = (api("generate", tokens=[first, *prompt], max_tokens=4, logprobs=0) for first in (65, 66))
    assert (whole["prompt_tokens"], whole["completion_tokens"], whole["finish"]) == (3001, 4, "length")
    assert whole["logprobs"] != other["logprobs"]


@pytest.mark.parametrize(("budget", "room"), [(0, 256), (100, 100)])
def test_a_prompt_must_leave_room_to_answer(api, tiny, budget, room):
    api("load", folder=tiny, context=2500)
    fits = 2500 - room
    for op in ("generate", "open"):
        message = api.refusal(Code.TOO_LONG, op, prompt="#" * (fits + 1), max_tokens=budget)
        assert "maximum context length is 2500 tokens" in message
        assert f"{fits + 1} for the prompt and {room} for the answer" in message
    full = api("generate", prompt="#" * fits, max_tokens=budget, ignore_eos=True)
    assert (full["finish"], full["prompt_tokens"], full["completion_tokens"]) == ("length", fits, room)


def test_a_full_context_ends_with_length(api, tiny):
    api("load", folder=tiny, context=3 * PAGE + 1)
    result = api("generate", tokens=[97], logit_bias=[[97, 100]])
    assert (result["finish"], result["text"]) == ("length", "a" * 3 * PAGE)


def test_hopeless_prompts_and_budgets(api, tiny):
    api("load", folder=tiny)
    assert "at least" in api.refusal(Code.TOO_LONG, "generate", prompt="#" * 1_000_000)
    assert "at least" in api.refusal(Code.TOO_LONG, "chat", messages=user("#" * 1_000_000))
    assert "2147483648" in api.refusal(Code.TOO_LONG, "generate", prompt="#", max_tokens=2**31 - 1)
    assert len(api("tokenize", prompt="#" * 100_000)["tokens"]) == 100_000


def test_the_context_is_the_models_up_to_32768(api, tiny):
    long = tiny_folder(max_position_embeddings=40960)
    for folder, asked, context in [(tiny, 0, 4096), (long, 0, 32768), (long, 40960, 40960)]:
        api("load", folder=folder, context=asked)
        assert api("describe")["context"] == context
    assert "4096" in api.refusal(Code.INVALID, "load", folder=tiny, context=4097)


@pytest.mark.parametrize("options", [{}, {"weights": 1}, {"weights": 2, "context": 300, "prefill_chunk": 16}])
def test_an_estimate_says_what_a_load_will_hold(api, tiny, options):
    estimate = api("measure", folder=tiny, **options)
    api("load", folder=tiny, **options)
    info = api("describe")
    assert info["held_bytes"] <= estimate["model_bytes"] <= 1.01 * info["held_bytes"]
    assert estimate["page_bytes"] == PAGE * info["cache_bytes_per_token"]
    assert (estimate["architecture"], estimate["context"]) == (info["architecture"], info["context"])
    assert api("measure", folder=tiny, memory_limit=1, **options) == estimate
    assert api("measure", folder=tiny, text_only=True, **options)["model_bytes"] == 0


def test_an_estimate_for_a_list_is_the_most_that_fits(double, tiny):
    with Client(double.driver, double.environment("")) as api:

        def estimate(backend, **options):
            return api("measure", folder=tiny, backend=backend, **options)["model_bytes"]

        small, large = estimate("cpu"), estimate("ane-prefill")
        text = api("measure", folder=tiny)["text_bytes"]
        assert small < large
        for backend in ("cpu,ane-prefill", "ane-prefill,cpu"):
            limits = (text + large, text + large - 1, 1)
            assert [estimate(backend, memory_limit=limit) for limit in limits] == [large, small, small]


@pytest.mark.heavy
def test_an_estimate_covers_a_real_tokenizer(api, smollm):
    before = api("resident")["bytes"]
    api("load", folder=smollm, text_only=True)
    held = api("resident")["bytes"] - before
    assert held < api("measure", folder=smollm, text_only=True)["text_bytes"] < 4 * held


def test_an_estimate_is_refused_as_the_load_is(api, tiny, tmp_path):
    for options in ({"folder": tmp_path}, {"folder": tiny, "context": 4097}, {"folder": tiny, "backend": "none"}):
        refusal = api.attempt("measure", **options)
        assert refusal["code"] != Code.OK
        assert api.refusal(refusal["code"], "load", **options) == refusal["message"]


def test_a_request_past_the_memory_limit_is_refused_with_the_bytes_needed(api, tiny):
    limit, needed = (api.limit_for(tiny, pages) for pages in (3, 4))
    api("load", folder=tiny, threads=1, memory_limit=limit)
    assert api("generate", tokens=letters(3 * PAGE - 5, 0), max_tokens=5)["finish"] == "length"
    for request in ({"tokens": letters(3 * PAGE - 5, 0), "max_tokens": 6}, {"tokens": letters(PAGE + 1, 0)}):
        message = api.refusal(Code.NO_MEMORY, "open", **request)
        assert f"needs {needed} bytes" in message
        assert f"limit is {limit} bytes" in message
    assert f"needs {needed} bytes" in api.refusal(Code.NO_MEMORY, "generate", tokens=[97], ignore_eos=True)


@pytest.mark.parametrize("no_prefix_cache", [False, True])
def test_requests_that_outgrow_the_limit_together_take_turns(api, tiny, no_prefix_cache):
    requests = [
        {"tokens": letters(20, n), "ignore_eos": True, "logprobs": 0, "temperature": 1, "seed": n} for n in range(3)
    ]
    expected = api.alone(tiny, requests, context=5 * PAGE)
    limit = api.limit_for(tiny, pages=6, context=5 * PAGE)
    api("load", folder=tiny, threads=1, context=5 * PAGE, memory_limit=limit, no_prefix_cache=no_prefix_cache)
    assert [essence(result) for result in api.together(requests)] == expected


def cached(api, *prompts):
    return [api("generate", tokens=prompt, max_tokens=1)["cached_tokens"] for prompt in prompts]


A, B, C = ([first, *letters(99, first)] for first in b"ABC")


def test_the_least_recently_used_prompt_leaves_first(api, tiny):
    api("load", folder=tiny)
    api("load", folder=tiny, prefix_cache_bytes=2 * PAGE * api("describe")["cache_bytes_per_token"])
    assert cached(api, A, B, A, A, A, C, A, B) == [0, 0, 99, 99, 99, 0, 99, 0]


def test_a_prompt_larger_than_the_cache_keeps_its_start(api, tiny):
    api("load", folder=tiny)
    api("load", folder=tiny, prefix_cache_bytes=2 * PAGE * api("describe")["cache_bytes_per_token"])
    assert cached(api, letters(600, 0), letters(600, 0)) == [0, 2 * PAGE]


def test_the_cache_gives_way_to_a_live_request(api, tiny):
    api("load", folder=tiny, threads=1, memory_limit=api.limit_for(tiny, pages=3))
    assert cached(api, A, B, C, letters(2 * PAGE, 0), C, A) == [0, 0, 0, 0, 99, 0]


def test_the_only_page_is_taken_over(api, tiny):
    api("load", folder=tiny, threads=1, memory_limit=api.limit_for(tiny, pages=1))
    assert cached(api, A, A[:40] + B[:40], A) == [0, 40, 40]


def test_the_reply_is_cached_too(api, tiny):
    api("load", folder=tiny)
    reply = api("generate", tokens=A, max_tokens=50)["tokens"]
    assert cached(api, A + reply + B) == [len(A) + 49]  # the last token was never fed back


def test_a_running_request_shares_its_prompt(api, tiny):
    api("load", folder=tiny)
    api("open", tokens=A + B, ignore_eos=True)
    api("read", count=1)
    assert cached(api, A + B + C) == [200]
    api("close")


def test_reset_and_no_prefix_cache(api, tiny):
    api("load", folder=tiny)
    cached(api, A)
    api("open", tokens=B, ignore_eos=True)
    api("read", count=1)
    api("reset")
    api("close")
    assert cached(api, A, B, A) == [0, 0, 99]
    api("load", folder=tiny, no_prefix_cache=True)
    assert cached(api, A, A) == [0, 0]


def test_only_requests_with_equal_salts_share_a_prefix(api, tiny):
    api("load", folder=tiny)
    prompt = letters(300, 0)
    found = [api("generate", tokens=prompt, max_tokens=1, cache_salt=s)["cached_tokens"] for s in ("a", "b", None) * 2]
    assert found == [0, 0, 0, 299, 299, 299]
    assert api("generate", tokens=prompt, max_tokens=1, cache_salt="")["cached_tokens"] == 299
    api("reset")
    together = api.together([{"tokens": prompt, "max_tokens": 1, "cache_salt": salt} for salt in "aba"])
    assert [result["cached_tokens"] for result in together] == [0, 0, 299]
    assert "255 bytes" in api.refusal(Code.LIMIT, "generate", tokens=prompt, cache_salt="s" * 256)


def computed_by_now(api, stream, prompt):
    """Ends the stream, and finds how far its prompt had got by what it left in the cache."""
    api("close", stream=stream)
    return cached(api, prompt)[0]


def test_a_short_prompt_behind_a_long_one_waits_for_no_more_than_its_own_step(api, tiny):
    api("load", folder=tiny)
    long = letters(3000, 0)
    cached(api, A)
    api("open", tokens=long, max_tokens=1)
    assert cached(api, A) == [99]
    assert 0 < computed_by_now(api, 0, long) <= 64


def test_a_long_prompt_is_not_starved_by_short_ones(api, tiny):
    api("load", folder=tiny)
    long = letters(3000, 0)
    api("open", tokens=long, max_tokens=1)
    for seed in range(1, 6):
        cached(api, letters(500, seed))
    assert computed_by_now(api, 0, long) >= 5 * 32


def test_prompts_that_begin_alike_compute_that_part_once(api, tiny):
    api("load", folder=tiny)
    start = letters(1500, 0)
    results = api.together([{"tokens": start + end, "max_tokens": 1} for end in (A, B[:50], C)])
    assert sum(result["prompt_tokens"] - result["cached_tokens"] for result in results) == 1500 + 100 + 50 + 100
