"""Fronts and workers on a real Redis: what they offer, and the rules that hold across them."""

import json
import os
import subprocess

import numpy as np
import pytest
import requests

from support.cache import ROOT
from support.folders import tiny_folder
from support.reciters import TOOLS, reciter
from support.redis_server import Redis, free_port
from support.serving import (
    CHAT,
    DOUBLE,
    FLEXIBLE,
    HELLO,
    ILL_TYPED,
    NOT_FOR_THE_ANE,
    SQUARED,
    TOTAL,
    TWO_WAYS,
    Client,
    X,
    events_of,
    eventually,
    identity,
    lists_of,
    scale,
    tensor,
    weighted_fields,
)

pytestmark = pytest.mark.threads


def without(value, *names):
    if isinstance(value, dict):
        return {key: without(item, *names) for key, item in value.items() if key not in names}
    return [without(item, *names) for item in value] if isinstance(value, list) else value


def test_a_front_answers_as_a_lone_server_does(redis, work, serve):
    work(redis.option)
    lone, front = serve("--threads=1"), serve(redis.option)
    described = {"mil": TWO_WAYS, "output_descriptors": [{"name": "a", "dtype": "uint8", "shape": [8]}, {"name": "b"}]}
    both = {"inputs": [tensor([5, 6], "b"), tensor([1, 2], "a")]}
    steps = [{"model": "m", "inputs": ["x"]}, {"mil": DOUBLE, "inputs": ["0.y"]}]
    for method, path, body in [
        ("POST", "/models", {"name": "m", "mil": scale(3)}),
        ("POST", "/models", {"name": "two", **described}),
        ("POST", "/models", {"name": "m", "mil": DOUBLE}),
        ("POST", "/models", {"name": "f", "mil": FLEXIBLE}),
        ("POST", "/models", {"name": "bad", "mil": ILL_TYPED}),
        ("POST", "/models", {"name": "bad", "mil": DOUBLE, "backend": "tpu"}),
        ("POST", "/models", {"name": "bad", "mil": DOUBLE, "output_descriptors": [{"shape": [3]}]}),
        ("GET", "/models", None),
        ("POST", "/models/m/run", X),
        ("POST", "/models/m/run", {"inputs": [tensor([1, 2, 3])]}),
        ("POST", "/models/two/run", both),
        ("POST", "/models/f/run", {"inputs": [tensor([1, -2, 3])]}),
        ("POST", "/models/f/run", {"inputs": [tensor([1, 2, 3, 4])]}),
        ("POST", "/models/m/reset", {}),
        ("POST", "/pipeline", {"inputs": [tensor([1, 2], "x")], "steps": steps}),
        ("POST", "/mlx/diff", {"backends": ["cpu", "cpu"]}),
        ("POST", "/v2/models/m/infer", {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}]}),
        ("GET", "/v2/models/m/stats", None),
        ("DELETE", "/models/m", None),
        ("DELETE", "/models/m", None),
        ("GET", "/submissions/none", None),
    ]:
        replies = [each.send(method, path, body) for each in (lone, front)]
        seen = [(r.status_code, without(r.json(), "evaluation_s", "ns", "last_inference")) for r in replies]
        assert seen[1] == seen[0], path
    assert "no program that has a state" in front.post("/raw/kernels", {"mil": TOTAL}, status=422)["message"]
    assert redis.keys("job", "in", "out", "events") == [] and front.figure("queue.pending") == 0


def test_values_of_many_chunks(redis, work, serve):
    work(redis.option)
    front, vector = serve(redis.option), np.arange(700_000, dtype=np.float32)
    kernel = "/raw/kernels/" + front.post("/raw/kernels", weighted_fields(vector))["kernel_id"]
    assert front.run(kernel, vector) == {"y": (2 * vector).tolist()}
    assert redis.keys("out") == []
    assert lists_of(front.outcome(front.submit(kernel, {"inputs": [tensor(-vector)]}))) == {"y": [0] * len(vector)}


def test_models_and_submissions_are_every_fronts_and_outlive_one(redis, work, serve):
    first, second, worker = serve(redis.option), serve(redis.option), work(redis.option)
    model, kernel = first.model("m", DOUBLE), first.kernel(scale(5))
    with worker.paused():
        submission = first.submit(kernel)
        first.delete(kernel)
        first.kill()
        assert second.get(submission)["state"] == "queued"
    assert lists_of(second.outcome(submission)) == {"y": [5, 10]}
    worker.stop()
    assert "no worker of the fleet offers the backend cpu" in second.post(f"{model}/run", X, status=503)["message"]
    work(redis.option)
    assert second.run(model, [1, 2]) == {"y": [2, 4]}


def test_workers_take_only_what_they_offer(redis, work, serve, double, tiny):
    front, plain = serve(redis.option), work(redis.option, tiny)
    front.post("/raw/kernels", {"mil": SQUARED, "backend": "ane"}, status=503)
    assert front.post("/raw/kernels", {"mil": SQUARED, "backend": "ane,cpu"})["fallbacks"][0]["from"] == "ane"
    mac = work(redis.option, "--backend=ane", program=double.anneal, **double.variables("m4"))
    listed = [
        (w["id"], w["pid"], "ane" in w["backends"], "cpu" in w["backends"], w["models"])
        for w in front.get("/v1/resources")["workers"]
    ]
    assert listed == [
        (plain.id, plain.process.pid, False, True, [str(tiny)]),
        (mac.id, mac.process.pid, True, False, []),
    ]
    assert front.post("/mlx/compare", {"mil": SQUARED, "backends": ["ane", "cpu"], "iterations": 4})["agree"]
    assert front.post("/raw/kernels", {"mil": NOT_FOR_THE_ANE, "backend": "ane"}, status=422)["diagnostics"]
    for _ in range(3):
        front.post(CHAT, HELLO | {"max_tokens": 1})
    plain.stop(), mac.stop()
    assert [each.said().count("job evaluate") for each in (plain, mac)] == [5, 5]
    assert [each.said().count("job generate") for each in (plain, mac)] == [3, 0]
    left = front.get("/v1/resources")
    assert left["workers"] == [] and not any(backend["available"] for backend in left["backends"])


def test_admission_deadlines_and_cancelling_hold_across_fronts(redis, work, serve):
    work(redis.option)
    first, second = (serve(redis.option, "--max-pending=3") for _ in range(2))
    kernel, soon = first.kernel(DOUBLE), {"X-Deadline-Ms": "100"}
    running = first.occupy()
    assert second.post(f"{kernel}/eval", X, headers=soon, status=504)["code"] == "deadline_passed"
    assert first.outcome(second.submit(kernel, headers={"X-Deadline-Ms": "500"}))["error"]["code"] == "deadline_passed"
    with second.begin(f"{kernel}/eval", X):
        first.await_figure("queue.pending", 2)
    first.await_figure("queue.pending", 1)
    cancelled, kept = first.submit(kernel), second.submit(kernel)
    for front in (first, second):
        assert front.send("POST", f"{kernel}/eval", X).headers["Retry-After"] == "1"
    assert second.delete(cancelled)["state"] == second.delete(running)["state"] == "cancelled"
    assert lists_of(first.outcome(kept)) == {"y": [2, 4]}
    assert first.delete(kept)["state"] == "completed" and first.get(cancelled)["state"] == "cancelled"
    assert (first.figure("queue.pending"), first.figure("queue.refused")) == (0, 2)


def test_retention_and_limits_hold_across_fronts(redis, work, serve):
    work(redis.option, "--max-kernels=1")
    limits = ["--keep-submissions=2", "--max-kernels=2", "--max-output=1K"]
    first, second, brief = (
        serve(redis.option, *limits),
        serve(redis.option, *limits),
        serve(redis.option, "--submission-ttl=1"),
    )
    kernel, large = first.kernel(DOUBLE), second.kernel(identity("fp32", 1000))
    assert "the fleet holds 2" in first.post("/raw/kernels", {"mil": scale(7)}, status=413)["message"]
    first.post(f"{large}/eval", {"inputs": [tensor(np.zeros(1000, np.float32))]}, status=413)
    done = []
    for front in (first, second, first):
        done.append(front.submit(kernel))
        assert lists_of(front.outcome(done[-1])) == {"y": [2, 4]}
    assert [second.send("GET", each).status_code for each in done] == [404, 200, 200]
    last = brief.submit(kernel)
    eventually(lambda: first.send("GET", last).status_code == 404)
    assert redis.keys("job", "in", "out") == [] and len(redis.keys("source")) == 2


def test_chat_is_what_a_lone_server_gives(redis, work, serve):
    model = reciter(calls=True)
    work(redis.option, model)
    lone, front = serve(model), serve(redis.option)
    think = HELLO | {"model": str(model), "max_tokens": 60, "temperature": 0, "seed": 1}
    for path, body in [
        (CHAT, think | {"tools": TOOLS, "reasoning_effort": "high"}),
        (CHAT, think | {"n": 2, "logprobs": True, "top_logprobs": 3, "stop": ["onerror"], "logit_bias": {"5": -100}}),
        (CHAT, think | {"model": None, "temperature": 2, "response_format": {"type": "json_object"}}),
        (CHAT, think | {"max_tokens": 10**6}),
        ("/v1/completions", {"prompt": [5, 6, 7], "max_tokens": 5, "temperature": 0, "logprobs": 1}),
        ("/v1/messages", HELLO | {"max_tokens": 60, "temperature": 0}),
        ("/api/chat", HELLO | {"think": True, "options": {"temperature": 0}}),
    ]:
        for stream in (False, True):
            replies = [each.send("POST", path, body | {"stream": stream}) for each in (lone, front)]
            seen = [events_of(r) if stream and r.ok else r.json() for r in replies]
            varying = [
                "id",
                "created",
                "created_at",
                "timings",
                "total_duration",
                "load_duration",
                "prompt_eval_duration",
                "eval_duration",
            ]
            assert without(seen[1], *varying) == without(seen[0], *varying), (path, body)
    for path, body in [("/v1/messages/count_tokens", HELLO), ("/api/show", {"model": str(model)})]:
        assert front.post(path, body) == lone.post(path, body)
    assert front.post("/v1/models/load", {"model": "default"})["state"] == "loaded"
    assert [(m["id"], m["default"]) for m in front.get("/v1/models")["data"]] == [(str(model), True)]
    eventually(lambda: front.get("/api/ps")["models"])
    assert front.post(CHAT, HELLO | {"model": "other"}, status=404)["code"] == "model_not_found"
    for path in ("/v1/models/unload", "/v1/models/switch"):
        assert "each worker's own" in front.post(path, {"model": str(model)}, status=422)["message"]


def test_chat_streams_as_it_is_made_and_stops_with_its_client(redis, work, serve):
    worker = work(redis.option, tiny_folder(max_position_embeddings=2**18), f"--context={2**18}")
    front = serve(redis.option)
    endless = HELLO | {"temperature": 0, "max_tokens": 200_000}
    with front.session.post(front.url + CHAT, json=endless | {"stream": True}, stream=True) as reply:
        assert next(reply.iter_lines()).startswith(b"data: ") and front.figure("queue.executing") == 1
    front.await_figure("queue.pending", 0)
    front.post(CHAT, endless, headers={"X-Deadline-Ms": "300"}, status=504)
    eventually(lambda: worker.said().count("job generate") == 2)


def test_chat_prefers_the_worker_that_holds_its_prefix(redis, work, serve, tiny):
    workers, front = [work(redis.option, tiny) for _ in range(3)], serve(redis.option)
    messages, before = [{"role": "user", "content": "the quick brown fox " * 20}], 0
    for turn in range(6):
        reply = front.post(CHAT, {"messages": messages, "max_tokens": 2})
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= before - 32
        before = reply["usage"]["prompt_tokens"]
        messages += [{"role": "assistant", "content": "yes"}, {"role": "user", "content": f"and {turn} " * 15}]
    (holder,) = {name.decode().split(":")[4] for name in redis.client.pubsub_channels("anneal:1:prefix:*:*")}
    with next(worker for worker in workers if worker.id == holder).paused():
        assert front.post(CHAT, {"messages": messages, "max_tokens": 2})["choices"]


def test_a_password_and_a_database(anneal, work, serve, tmp_path):
    redis = Redis(tmp_path / "locked", password="p@ss word")
    try:
        option = f"--redis=redis://:p%40ss%20word@127.0.0.1:{redis.port}/3"
        worker, front = work(option), serve(option)
        assert front.run(front.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]} and redis.client.dbsize() == 0
        assert "word" not in json.dumps(front.get("/v1/resources")) + front.said() + worker.said()
        for url in (redis.url, f"redis://:wrong@127.0.0.1:{redis.port}"):
            done = subprocess.run(
                [anneal, "serve", "--port=0", f"--redis={url}"], capture_output=True, text=True, timeout=60
            )
            assert done.returncode == 1 and f"Redis at 127.0.0.1:{redis.port}" in done.stderr
    finally:
        redis.kill()


@pytest.mark.heavy
def test_the_script_behind_make_fleet(build, tiny, tmp_path):
    port = free_port()
    variables = {"ANNEAL_FLEET_DIR": str(tmp_path), "ANNEAL_BUILD": str(build), "HF_HUB_CACHE": str(tmp_path / "none")}

    def connect():
        try:
            return Client(f"http://127.0.0.1:{port}")
        except requests.ConnectionError:
            return None

    with subprocess.Popen([ROOT / "scripts/fleet.sh", str(port), tiny], env=os.environ | variables) as script:
        try:
            front = eventually(connect)
            eventually(lambda: len(front.get("/v1/resources")["workers"]) == 2)
            assert front.run(front.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}
            assert front.post(CHAT, HELLO | {"max_tokens": 2})["model"] == str(tiny)
        finally:
            script.terminate()
    assert script.returncode == 0 and not connect()
