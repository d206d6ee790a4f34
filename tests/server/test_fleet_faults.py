"""A fleet whose workers, fronts and Redis die, hang and come back."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from support.folders import tiny_folder
from support.redis_server import Redis, free_port
from support.serving import CHAT, DOUBLE, HELLO, PAIR, X, eventually, identity, lists_of, tensor, text_of

pytestmark = pytest.mark.threads
QUICKLY = "--takeover=1"
ENDLESS_CHAT = HELLO | {"temperature": 0, "max_tokens": 200_000}


@pytest.fixture
def chatter(redis, work):
    model = tiny_folder(max_position_embeddings=2**18)
    return lambda: work(redis.option, model, f"--context={2**18}", QUICKLY)


def runner_of(redis, workers):
    """The one of them that has the only job, once one has."""

    def find():
        owners = [redis.client.hget(key, "worker") for key in redis.keys("job")]
        return next((worker for worker in workers if worker.id.encode() in owners), None)

    return eventually(find)


def test_a_job_that_keeps_killing_workers_fails_with_that_reason(redis, work, serve):
    front, workers = serve(redis.option), [work(redis.option, QUICKLY) for _ in range(4)]
    submission = front.occupy()
    for _ in range(3):
        workers.remove(victim := runner_of(redis, workers))
        victim.kill()
    assert "3 workers died while they ran this job" in front.outcome(submission)["error"]["message"]
    assert front.run(front.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]} and front.figure("queue.pending") == 0


def test_a_live_worker_keeps_its_job_and_a_paused_one_loses_it(redis, work, serve):
    front, workers = serve(redis.option), [work(redis.option, "--takeover=1.5") for _ in range(2)]
    submission = front.occupy()
    workers.remove(first := runner_of(redis, workers))
    time.sleep(2.5)
    assert "takeover" not in workers[0].said()
    with first.paused():
        runner_of(redis, workers)
    eventually(lambda: "job evaluate" in first.said() and "takeover" in workers[0].said())
    assert front.get(submission)["state"] == "executing"
    workers[0].stop()  # which hands the job back
    runner_of(redis, [first])
    assert "takeover" not in first.said() and front.delete(submission)["state"] == "cancelled"


@pytest.mark.parametrize("fault", ["worker killed", "worker stopped", "redis killed"])
def test_a_stream_that_cannot_go_on_ends_with_an_error(redis, serve, chatter, fault):
    front, workers = serve(redis.option), [chatter(), chatter()]
    with front.session.post(front.url + CHAT, json=ENDLESS_CHAT | {"stream": True}, stream=True) as reply:
        lines = reply.iter_lines()
        next(lines)
        worker = runner_of(redis, workers)
        {"worker killed": worker.kill, "worker stopped": worker.stop, "redis killed": redis.kill}[fault]()
        last = [line for line in lines if line][-1]
    words = "Redis at" if fault == "redis killed" else "in the middle of the reply"
    assert words in json.loads(last.removeprefix(b"data: "))["error"]["message"]


def test_a_reply_that_is_not_streamed_is_begun_again(redis, serve, chatter):
    front, workers = serve(redis.option), [chatter(), chatter()]
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(front.another().post, CHAT, ENDLESS_CHAT, status=503)
        for _ in range(2):
            workers.remove(victim := runner_of(redis, workers))
            victim.kill()
        assert "every worker that could take this has gone" in asked.result()["message"]


def test_with_redis_down_a_front_answers_503_and_recovers(redis, work, serve):
    redis.kill()
    front, _ = serve(redis.option), work(redis.option, QUICKLY)
    for _ in range(2):
        for method, path, body in [
            ("GET", "/health", None),
            ("GET", "/models", None),
            ("POST", CHAT, HELLO),
            ("GET", "/submissions/a", None),
        ]:
            front.call(method, path, body, status=503)
        assert not front.figure("fleet.reachable") and "anneal_redis_up 0" in front.send("GET", "/metrics").text
        redis.start()  # with nothing in it
        eventually(lambda: front.get("/v1/resources")["workers"])
        assert front.run(kernel := front.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}
        redis.kill()
    redis.start()
    with redis.paused():
        assert "does not answer" in front.post(f"{kernel}/eval", X, status=503)["message"]
    assert front.get("/health") and "redis_lost" in front.said()


@pytest.mark.parametrize("code", ["OOM", "READONLY", "NOREPLICAS", "MISCONF", "NOPERM", "BUSY"])
def test_health_fails_while_redis_refuses_work_and_recovers(redis, work, serve, dead_port, tmp_path, code):
    front, _ = serve(redis.option), work(redis.option, QUICKLY)
    kernel, run = front.kernel(DOUBLE), redis.client.execute_command
    snapshot, script = tmp_path / "redis/dump.rdb", redis.client.connection_pool.make_connection()
    begin, end = {
        "OOM": (["CONFIG SET maxmemory 1"], ["CONFIG SET maxmemory 0"]),
        "READONLY": ([f"REPLICAOF 127.0.0.1 {dead_port}"], ["REPLICAOF NO ONE"]),
        "NOREPLICAS": (["CONFIG SET min-replicas-to-write 1"], ["CONFIG SET min-replicas-to-write 0"]),
        "MISCONF": ([("CONFIG", "SET", "save", "3600 1"), "BGSAVE"], ["SAVE"]),
        "NOPERM": (["ACL SETUSER default -@scripting"], ["ACL SETUSER default +@all"]),
        "BUSY": (["CONFIG SET busy-reply-threshold 100"], ["SCRIPT KILL"]),
    }[code]
    if code == "MISCONF":
        snapshot.mkdir()  # which no save can replace
    for command in begin:
        run(*command) if isinstance(command, tuple) else run(command)
    if code == "BUSY":
        script.send_command("EVAL", "while true do end", 0)
    eventually(lambda: front.send("GET", "/health").status_code == 503)
    front.post(f"{kernel}/eval", X, status=503)
    for path in ("/health", "/v2/health/ready"):
        refused = front.send("GET", path)
        assert refused.status_code == 503 and f"refuses work ({code})" in refused.text
        assert str(redis.port) not in refused.text
    if code == "MISCONF":
        snapshot.rmdir()
    for command in end:
        run(command)
    eventually(lambda: front.send("GET", "/health").ok and front.get("/v1/resources")["workers"])
    assert front.run(kernel, [1, 2]) == {"y": [2, 4]}
    script.disconnect()


def test_health_writes_nothing(redis, serve):
    front = serve(redis.option)
    before = redis.client.info("persistence")["rdb_changes_since_last_save"]
    front.get("/health")
    assert redis.client.info("persistence")["rdb_changes_since_last_save"] == before


def test_a_value_too_large_for_redis_fails_once_and_leaves_it_usable(redis, work, serve):
    worker, front = work(redis.option, QUICKLY), serve(redis.option)
    wide = "tensor<fp32, [4000000]>"
    large = front.kernel(text_of(f"{PAIR} x", f"{wide} y = tile(x = x, reps = tensor<int32, [1]>([2000000]));"))
    echo, small = front.kernel(identity("fp32", 4_000_000)), front.kernel(DOUBLE)
    redis.client.config_set("maxmemory", redis.client.info("memory")["used_memory"] + (8 << 20))
    assert "does not fit in Redis's maxmemory" in front.post(f"{large}/eval", X, status=503)["message"]
    front.post(f"{echo}/eval", {"inputs": [tensor(np.zeros(4_000_000, np.float32))]}, status=503)
    assert redis.keys("in", "out") == [] and "takeover" not in worker.said()
    assert front.run(small, [1, 2]) == {"y": [2, 4]}


def test_1000_submissions_end_once_each_whatever_fails(work, serve, tmp_path):
    redis = Redis(tmp_path / "lasting", "--appendonly", "yes", "--appendfsync", "always")
    options = [redis.option, "--max-pending=4096", "--keep-submissions=4096", "--submission-ttl=3600", "--quiet"]
    own_port = f"--port={free_port()}"
    fronts, workers = (
        [serve(*options, own_port), serve(*options)],
        [work(redis.option, QUICKLY, "--quiet") for _ in range(3)],
    )
    model, accepted = fronts[0].model("m", DOUBLE), {}
    kernel = fronts[0].kernel(DOUBLE)
    urls = [f"{front.url}{kernel}/eval-async" for front in fronts]

    def submit_all(share):
        with requests.Session() as session:
            session.trust_env = False
            for i in range(share, 1000, 4):
                eventually(lambda i=i: try_one(session, urls[i % 2], i))
                time.sleep(0.01)

    def try_one(session, url, i):
        try:
            reply = session.post(url, json={"inputs": [tensor([i, -i])]}, timeout=60)
        except requests.RequestException:
            return False
        assert reply.status_code in (202, 503), reply.text
        return reply.ok and accepted.setdefault(i, reply.json()["submission_id"])

    def after(count):
        eventually(lambda: len(accepted) >= count)

    try:
        with ThreadPoolExecutor(4) as pool:
            submitting = [pool.submit(submit_all, share) for share in range(4)]
            for count in (100, 700):
                with workers[1].paused():
                    after(count)
                    workers.pop(0).kill()
                    workers.append(work(redis.option, QUICKLY, "--quiet"))
                    if count == 100:
                        after(250)
                        fronts[0].kill()
                        fronts[0] = serve(*options, own_port)
                        after(450)
                        with workers[1].paused(), workers[2].paused():  # so that there are jobs to lose
                            after(470)
                            redis.kill(), redis.start()
            [each.result() for each in submitting]
        fronts[1].await_figure("queue.pending", 0)
        with requests.Session() as session:
            session.trust_env = False
            for i, name in accepted.items():
                assert lists_of(session.get(f"{fronts[i % 2].url}/submissions/{name}").json()) == {"y": [2 * i, -2 * i]}
        # One whose acceptance was cut off on its way back also ran, once.
        ended = redis.client.lrange("anneal:1:finished", 0, -1)
        evaluations = fronts[0].figure("queue.admitted") - 2  # the kernel and the model were compiled
        assert len(set(accepted.values())) == 1000 <= len(ended) == len(set(ended)) == evaluations
        assert int(redis.client.hget(f"anneal:1:kernels:{kernel.rpartition('/')[2]}", "completed")) == len(ended)
        assert fronts[0].run(model, [1, 2]) == {"y": [2, 4]} and redis.keys("in") == []
    finally:
        redis.kill()
