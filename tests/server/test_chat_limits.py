"""All that a caller can make large is counted before the work, and only its own request waits for it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.folders import copy_folder, tiny_folder
from support.hogs import head_of, large_output, large_schema, many_patterns, many_stops, unread, with_schema
from support.serving import CHAT, DOUBLE, HELLO, TOTAL, X, eventually, status_on, tensor

pytestmark = pytest.mark.threads
BRIEF = HELLO | {"max_tokens": 2, "temperature": 0}
ENDLESS = {"temperature": 0, "stream": True, "max_tokens": 4000}
PAGE_TOKENS = 128


def together(server, route, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.another().send("POST", route, request), requests))


@pytest.fixture
def crowded(serve, tiny):
    """A server whose budget for requests is taken up by an upload that has yet to end."""
    server = serve(tiny, "--body-memory=4M")
    with server.connect(head_of("/tensors?dtype=uint8", 5 << 20) + bytes(4 << 20)):
        eventually(lambda: server.figure("memory.body_bytes") >= 4 << 20)
        yield server


@pytest.mark.parametrize(
    "large, least",
    [
        (lambda: HELLO | {"stop": many_stops(1)}, 5 << 20),
        (
            lambda: with_schema(
                large_schema(1000) | {"required": ["more"], "additionalProperties": many_patterns(1)["anyOf"][0]}
            ),
            1 << 20,
        ),
    ],
    ids=["stops", "schema"],
)
def test_choices_hold_what_they_share_once(serve, large, least):
    server = serve(tiny_folder(max_position_embeddings=2**16), f"--context={2**16}")
    held = []
    for n in (1, 32):
        request = large() | ENDLESS | {"n": n, "max_tokens": 60_000, "logit_bias": {"97": 100}}
        with server.session.post(server.url + CHAT, json=request, stream=True) as reply:
            assert reply.status_code == 200, reply.text
            held.append(server.another().figure("memory.body_bytes"))
        server.await_figure("queue.pending", 0)
        server.await_figure("memory.body_bytes", 0)
    assert least < held[0] <= held[1] < held[0] + (1 << 20)


def test_what_would_be_large_is_refused_before_any_token_and_the_rest_is_served(crowded):
    costly = {"type": "array", "prefixItems": [{"type": "string", "pattern": f"^.{{200}}{i}$"} for i in range(40)]}
    for request in [
        HELLO | {"logprobs": True, "top_logprobs": 20, "max_tokens": 2000},
        HELLO | {"logprobs": True, "top_logprobs": 20, "stream": True},
        {"messages": [{"role": "user", "content": "z" * 3000}], "n": 16},
        with_schema(costly),
    ]:
        assert crowded.post(CHAT, request, status=429)["code"] == "busy"
    assert crowded.figure("chat.completion_tokens") == 0
    assert crowded.post(CHAT, HELLO | {"temperature": 0, "max_tokens": 300})["usage"]["completion_tokens"] == 300
    crowded.post(CHAT, with_schema({"type": "boolean"}))


def test_replies_with_log_probabilities_that_are_admitted_finish(serve, tiny):
    server = serve(tiny, "--body-memory=2M")
    request = HELLO | {"logprobs": True, "top_logprobs": 20, "max_tokens": 600, "temperature": 0}
    for reply in together(server, CHAT, [request] * 3):
        assert len(reply.json()["choices"][0]["logprobs"]["content"]) == 600
    error = serve(tiny, "--max-output=100K").post(CHAT, request, status=413)
    assert "fewer tokens" in error["message"]


def test_room_for_outputs_is_reserved_before_the_evaluation(serve):
    server = serve("--body-memory=48M")
    model = server.model("large", large_output(12))
    with ExitStack() as stack:
        connections = [stack.enter_context(unread(server, f"{model}/run", X)) for _ in range(10)]
        statuses = [int(connection.recv(12)[9:]) for connection in connections]
        assert set(statuses) == {200, 429} and statuses.count(200) <= 2
        assert server.figure("memory.body_bytes") <= 48 << 20
        assert server.get("/v2/models/large/stats")["model_stats"][0]["execution_count"] == statuses.count(200)
    server.await_figure("memory.body_bytes", 0)
    assert status_on(server.begin(f"{model}/run", X)) == 200


def test_a_pipeline_reserves_all_before_its_first_step(crowded):
    counter, large = crowded.kernel(TOTAL), crowded.kernel(large_output(1))
    steps = [
        {"kernel_id": kernel.rpartition("/")[2], "inputs": {"x": "x"}, "name": name}
        for name, kernel in [("count", counter), ("large", large)]
    ]
    crowded.post("/pipeline", {"inputs": [tensor([1, 2], "x")], "steps": steps}, status=429)
    assert crowded.run(counter, [0, 0]) == {"y": [0, 0]}


def test_a_stored_input_that_a_pipeline_gives_back_is_counted(serve):
    server = serve("--body-memory=16M")
    inputs = [
        tensor([1, 2], "x"),
        {"name": "big", "ref": server.post("/tensors?dtype=uint8", data=bytes(8 << 20))["id"]},
    ]
    body = {"inputs": inputs, "steps": [{"mil": DOUBLE, "inputs": {"x": "x"}}], "outputs": ["big"]}
    with unread(server, "/pipeline", body) as first:
        assert first.recv(12) == b"HTTP/1.1 200"
        server.post("/pipeline", body, status=429)


def test_a_request_that_is_alone_cannot_take_any_amount_by_its_choices(serve, tiny):
    assert "fewer of them" in serve(tiny).post(CHAT, with_schema(many_patterns(2000), n=48), status=413)["message"]


# ---- One limit for all models ----


@pytest.fixture
def two_models(serve, tiny, tmp_path):
    """Starts a server whose limit holds both models and so many pages."""
    for name in "ab":
        copy_folder(tiny, tmp_path / name)

    def needed(tokens):
        server = serve(f"--model-dir={tmp_path}", "--threads=1", f"--memory-limit={limit}")
        message = server.post("/v1/completions", {"model": "a", "prompt": "a", "max_tokens": tokens}, status=413)[
            "message"
        ]
        return [int(number) for number in re.search(r"needs (\d+) bytes \((\d+) for", message).groups()]

    probe = serve(f"--model-dir={tmp_path}", "--threads=1")
    limit = probe.post("/v1/models/load", {"model": "a"})["memory_bytes"] + (100 << 10)
    whole, model = needed(32 * PAGE_TOKENS - 1)
    page = (whole - model) // 32

    def start(pages, *more):
        server = serve(f"--model-dir={tmp_path}", "--threads=1", f"--memory-limit={2 * model + pages * page}", *more)
        server.limit = 2 * model + pages * page
        return server

    return start, probe


def completion(model, seed, prompt=100, **more):
    tokens = [97 + (seed + i * i) % 26 for i in range(prompt)]
    return {"model": model, "prompt": tokens, "temperature": 1, "seed": seed, "ignore_eos": True} | more


def texts(replies):
    return [reply.json().get("choices", [reply.text])[0]["text"] for reply in replies]


@pytest.mark.parametrize(
    "pages, tokens", [(8, 400), (3, 600)], ids=["they take turns with the pages", "each needs the other gone"]
)
def test_busy_models_keep_to_one_limit_and_every_reply_is_the_same(two_models, pages, tokens):
    start, roomy = two_models
    server, requests = start(pages), [completion("ab"[i % 2], i, max_tokens=tokens) for i in range(8)]
    with ThreadPoolExecutor(1) as pool:
        work, most = pool.submit(together, server, "/v1/completions", requests), 0
        while not work.done():
            most = max(most, server.figure("memory.model_bytes"))
    assert texts(work.result()) == texts(together(roomy, "/v1/completions", requests))
    assert 0 < most <= server.limit
    assert len(server.get("/v1/resources")["language_models"]) == (2 if pages == 8 else 1)


def test_an_idle_models_cache_gives_way_before_the_model_does(two_models):
    server = two_models[0](pages=6)
    for seed, model in enumerate("abab"):
        server.post("/v1/completions", completion(model, seed, prompt=5 * PAGE_TOKENS, max_tokens=1))
        assert server.figure("memory.model_bytes") <= server.limit
    assert server.figure("chat.loads") == 2


def test_a_stream_that_nobody_reads_does_not_keep_another_model_waiting(two_models):
    server = two_models[0](33, "--idle-timeout=600")
    torrent = HELLO | {"model": "a", "max_tokens": 4000, "temperature": 0, "stream": True, "logprobs": True}
    with unread(server, CHAT, torrent | {"top_logprobs": 20}) as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 200"
        server.post("/v1/completions", completion("b", 0, max_tokens=300))
        assert server.figure("queue.pending") == 1


def test_a_reply_with_no_budget_that_outgrows_the_room_has_the_other_model_unloaded(two_models):
    server = two_models[0](4, "--context=1024")
    server.post("/v1/models/load", {"model": "b"})
    reply = server.post("/v1/completions", completion("a", 0, max_tokens=-1))
    assert reply["usage"]["total_tokens"] == 1024
    assert [model["id"] for model in server.get("/v1/resources")["language_models"]] == ["a"]


def test_counting_shares_one_tokenizer_and_that_counts_against_the_limit(serve, tiny):
    server = serve(tiny, f"--memory-limit={4 * (tiny / 'tokenizer.json').stat().st_size}")
    replies = together(server, "/v1/messages/count_tokens", [HELLO] * 32)
    assert {reply.json()["input_tokens"] for reply in replies} == {9}
    assert server.figure("chat.loads") == 0
    serve(tiny, "--memory-limit=1K").post("/v1/messages/count_tokens", HELLO, status=413)


# ---- Time ----


@pytest.mark.heavy
def test_a_costly_schema_holds_up_only_its_own_request(serve, smollm):
    """In one batch the two would make a token each in every step."""
    server = serve(smollm)
    expected = server.post(CHAT, BRIEF | {"max_tokens": 40, "ignore_eos": True})["choices"]
    with server.begin(CHAT, with_schema(many_patterns(1000), max_tokens=2000)):
        eventually(lambda: server.figure("chat.completion_tokens") > 40)
        before = server.figure("chat.completion_tokens")
        assert server.post(CHAT, BRIEF | {"max_tokens": 40, "ignore_eos": True})["choices"] == expected
        assert server.figure("chat.completion_tokens") - before - 40 < 15
    server.await_figure("queue.pending", 0)


def test_a_schema_whose_tokens_are_found_apart_from_the_steps_gives_the_same_replies(serve, tiny):
    """Its readers do that work, and with so few rows in a step they also wait for each other."""
    alone, busy = serve(tiny, "--no-draft"), serve(tiny, "--prefill-chunk=2")
    schema = {"anyOf": [{"type": "string", "pattern": f"^[a-z]{{12}}{i}$", "maxLength": 20 + i} for i in range(600)]}
    requests = [with_schema(schema, n=3, seed=3 * i, max_tokens=40) for i in range(3)]
    expected = [alone.post(CHAT, request)["choices"] for request in requests]
    assert [reply.json()["choices"] for reply in together(busy, CHAT, requests)] == expected
    assert all(re.fullmatch(r"[a-z]{12}\d+", json.loads(each["message"]["content"])) for each in expected[0])
