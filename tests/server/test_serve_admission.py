"""The queue, deadlines, submissions, batches and shutting down."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.serving import (
    DOUBLE,
    ENDLESS,
    HELLO,
    TOTAL,
    TWO_WAYS,
    ZEROS,
    X,
    eventually,
    lists_of,
    scale,
    status_on,
    tensor,
)

pytestmark = pytest.mark.threads
INFER = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}]}
COMPARE = {"mil": DOUBLE, "backends": ["cpu", "cpu"]}
BODIES = {
    "createKernel": {"mil": DOUBLE},
    "registerModel": {"name": "other", "mil": DOUBLE},
    "evaluateBatch": X | {"inputs_per_item": 1},
    "runPipeline": {"inputs": [tensor([1, 2], "x")], "steps": [{"model": "m", "inputs": ["x"]}]},
    "putTensor": tensor([1]),
    **dict.fromkeys(["evaluate", "submit", "runModel"], X),
    **dict.fromkeys(["compare", "diff"], COMPARE),
    **dict.fromkeys(["v2Infer", "v2VersionInfer"], INFER),
    **dict.fromkeys(["chatCompletion", "messages", "countTokens"], HELLO | {"max_tokens": 1}),
    **dict.fromkeys(
        ["completion", "ollamaChat", "ollamaGenerate"], HELLO | {"prompt": "a", "options": {"num_predict": 1}}
    ),
    **dict.fromkeys(["loadLanguageModel", "switchLanguageModel", "unloadLanguageModel", "putSettings"], {"model": "m"}),
    **dict.fromkeys(["lint", "port"], {"mil": DOUBLE}),
}


def test_every_route_that_evaluates_is_refused_when_the_queue_is_full(serve, tiny, tmp_path):
    """/openapi.json is written from the route table. A new route that needs a body fails here until it has one."""
    (tmp_path / "m").symlink_to(tiny)
    server = serve(
        tiny,
        "--max-pending=1",
        f"--model-dir={tmp_path}",
        f"--settings={tmp_path}/settings",
        HF_HUB_CACHE=str(tmp_path),
    )
    routes = [(m.upper(), p, o["operationId"]) for p, all in server.document["paths"].items() for m, o in all.items()]

    def ids():
        server.model("m", DOUBLE)
        return {
            "raw": server.kernel(DOUBLE),
            "tensors": server.post("/tensors", tensor([1]))["id"],
            "submissions": done,
        }

    def visit(method, path, name):
        own = ids().get(path.split("/")[1], "").rpartition("/")[2]
        return server.send(method, path.format(id=own, name="m", version=1, file="main.js"), BODIES.get(name))

    done, evaluating = server.submit(server.kernel(DOUBLE)), set()
    for route in routes:
        server.await_figure("queue.pending", 0)
        before = server.figure("queue.admitted")
        assert visit(*route).ok, route
        if server.figure("queue.admitted") > before:
            evaluating.add(route[2])
    assert evaluating == set(BODIES) - {
        "createKernel",
        "registerModel",
        "putTensor",
        "unloadLanguageModel",
        "putSettings",
    }
    with server.occupied():
        for route in routes:
            reply = visit(*route)
            expected = (429, "1") if route[2] in evaluating else (200, None)
            assert (reply.status_code, reply.headers.get("Retry-After")) == expected, route


def test_each_compile_item_step_and_iteration_is_admitted(server):
    kernel, _ = server.kernel(DOUBLE), server.model("m", DOUBLE)  # they share a compile
    server.post(f"{kernel}/batch-eval", {"inputs": X["inputs"] * 3, "inputs_per_item": 1})
    assert server.figure("queue.admitted") == 1 + 3
    server.post("/pipeline", BODIES["runPipeline"] | {"steps": BODIES["runPipeline"]["steps"] * 4})
    assert server.figure("queue.admitted") == 1 + 3 + 4
    server.post("/mlx/compare", COMPARE | {"iterations": 5})
    assert server.figure("queue.admitted") == 1 + 3 + 4 + 2 * (1 + 5)


def test_work_that_never_had_its_turn_returns_its_slot_and_never_runs(serve):
    server = serve("--max-pending=2")
    kernel, soon = server.kernel(TOTAL), {"X-Deadline-Ms": "100"}
    with server.occupied():
        assert server.post(f"{kernel}/eval", X, headers=soon, status=504)["code"] == "deadline_passed"
        late = server.outcome(server.submit(kernel, headers={"X-Deadline-Ms": "500"}))
        assert (late["state"], late["error"]["code"]) == ("failed", "deadline_passed")
        with server.begin(f"{kernel}/eval", X):
            server.await_figure("queue.pending", 2)
        server.await_figure("queue.pending", 1)
        cancelled = server.submit(kernel)
        assert server.get(cancelled)["state"] == "queued"
        server.post(f"{kernel}/eval-async", X, status=429)
        assert server.delete(cancelled)["state"] == "cancelled"
        kept = server.submit(kernel)
    assert lists_of(server.outcome(kept)) == {"y": [1, 2]}
    assert server.get(cancelled)["state"] == "cancelled"
    assert server.delete(kept)["state"] == "completed"


def test_running_work_stops_between_operations(server):
    kernel = server.kernel(ENDLESS)
    server.post(f"{kernel}/eval", ZEROS, headers={"X-Deadline-Ms": "200"}, status=504)
    with server.begin(f"{kernel}/eval", ZEROS):
        server.await_figure("queue.executing", 1)
    server.await_figure("queue.pending", 0)
    server.model("m", ENDLESS)
    assert "deadline" in server.post("/v2/models/m/infer", INFER | {"parameters": {"timeout": 200_000}}, status=504)


def test_work_runs_in_order_of_arrival(server):
    kernel = server.kernel(TOTAL)
    with server.occupied():
        submissions = [server.submit(kernel) for _ in range(5)]
    assert [lists_of(server.outcome(each))["y"][0] for each in submissions] == [1, 2, 3, 4, 5]


def test_finished_submissions_are_kept_by_count_and_by_age(serve):
    server = serve("--keep-submissions=2")
    kernel = server.kernel(DOUBLE)
    with server.occupied():
        submissions = [server.submit(kernel) for _ in range(4)]
        assert [server.get(each)["state"] for each in submissions] == ["queued"] * 4
    server.await_figure("queue.submissions", 2)
    for _ in range(3):
        submissions.append(server.submit(kernel))
        server.outcome(submissions[-1])
    assert [server.send("GET", each).status_code for each in submissions] == [404] * 5 + [200] * 2

    brief = serve("--submission-ttl=1")
    submission = brief.submit(brief.kernel(DOUBLE))
    brief.await_figure("queue.submissions", 0)
    brief.get(submission, status=404)


def test_unfinished_submissions_hold_a_bounded_size_of_inputs(serve):
    server = serve("--max-output=20")
    kernel = server.kernel(DOUBLE)
    with server.occupied():
        second = server.submit(kernel)
        server.post(f"{kernel}/eval-async", X, status=429)
        assert server.figure("queue.pending") == 2
    server.outcome(second)
    server.submit(kernel)


def test_a_batch_is_serial_and_a_bad_item_fails_alone(common):
    inputs = [tensor([1, 2]), tensor([1, 2, 3]), tensor([10, 20])]
    items = common.post(f"{common.kernel(TOTAL)}/batch-eval", {"inputs": inputs, "inputs_per_item": 1})["items"]
    assert (lists_of(items[0]), items[1]["error"]["code"], lists_of(items[2])) == (
        {"y": [1, 2]},
        "malformed",
        {"y": [11, 22]},
    )
    pairs = {"inputs": [tensor([n, n]) for n in (5, 1, 9, 2)], "inputs_per_item": 2}
    assert [
        lists_of(item)["d"][0] for item in common.post(f"{common.kernel(TWO_WAYS)}/batch-eval", pairs)["items"]
    ] == [4, 7]


@pytest.mark.parametrize("each", [0, -1, 2, 4, 1.5, "1", None, 1e30])
def test_a_batch_drops_no_tensor(common, each):
    body = {"inputs": X["inputs"] * 3, "inputs_per_item": each}
    assert common.post(f"{common.kernel(TWO_WAYS)}/batch-eval", body, status=400)["param"] == "inputs_per_item"


def test_cancel_replace_and_unregister_race_against_evaluation(serve):
    server = serve("--max-pending=6", "--keep-submissions=10000")
    counter = server.kernel(TOTAL)

    def evaluate(client, chance):
        reply = client.send("POST", "/models/m/run", X)
        assert reply.status_code in (404, 429) or lists_of(reply.json())["y"] in ([2, 4], [3, 6], [4, 8])

    def replace(client, chance):
        client.model("m", scale(chance.randrange(2, 5)))

    def unregister(client, chance):
        assert client.send("DELETE", "/models/m").status_code in (200, 404)

    def cancel(client, chance):
        reply = client.send("POST", f"{counter}/eval-async", X)
        if reply.status_code == 429:
            return None
        submission = f"/submissions/{reply.json()['submission_id']}"
        said = client.delete(submission)["state"]
        assert client.outcome(submission)["state"] == ("cancelled" if said == "cancelled" else "completed")
        return said != "cancelled"

    def race(seed):
        client, chance = server.another(), random.Random(seed)
        return sum(
            bool(chance.choice([evaluate, replace, unregister, cancel] + [evaluate, cancel])(client, chance))
            for _ in range(100)
        )

    with ThreadPoolExecutor(8) as pool:
        completed = sum(pool.map(race, range(8)))
    assert server.run(counter, [0, 0])["y"][0] == completed
    server.send("DELETE", "/models/m")
    server.await_figure("leases.total", 1)
    server.await_figure("queue.pending", 0)


def test_sigterm_finishes_what_was_accepted_and_refuses_the_rest(server):
    kernel, blocker = server.kernel(DOUBLE), server.occupy()
    waiting = server.begin(f"{kernel}/eval", X)
    server.await_figure("queue.pending", 2)
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: server.send("GET", "/health").status_code == 503)
    server.get("/v2/health/live")
    server.post(f"{kernel}/eval", X, status=503)
    server.begin("/tensors", {}).close()
    server.connect(b"DELETE %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % blocker.encode()).recv(1)
    assert status_on(waiting) == 200
    assert server.process.wait(60) == 0


@pytest.mark.parametrize("timeout", [0, 3600])
def test_the_drain_ends_at_its_timeout_or_a_second_signal(serve, timeout):
    server = serve(f"--drain-timeout={timeout}")
    running = server.begin(f"{server.kernel(ENDLESS)}/eval", ZEROS)
    server.await_figure("queue.executing", 1)
    server.process.send_signal(signal.SIGTERM)
    if timeout:
        eventually(lambda: server.send("GET", "/health").status_code == 503)
        server.process.send_signal(signal.SIGINT)
    assert status_on(running) == 503
    assert server.process.wait(60) == 0
