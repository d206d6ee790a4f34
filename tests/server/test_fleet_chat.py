"""A fleet's chat goes through Pub/Sub: none of it reaches Redis's disk, and none is lost on the way."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support.folders import tiny_folder
from support.reciters import reciter
from support.redis_server import Redis
from support.serving import CHAT, HELLO, events_of, eventually

SEEDED = HELLO | {"temperature": 1, "seed": 7, "ignore_eos": True}
WITH_LOGPROBS = SEEDED | {"logprobs": True, "top_logprobs": 20}


@pytest.fixture
def roomy():
    return tiny_folder(max_position_embeddings=2**18), "--context=8192"


def choices_in(reply):
    """As the bytes that were sent, since there can be too many to parse."""
    assert reply.status_code == 200, reply.text[:1000]
    if reply.headers["Content-Type"] == "application/json":
        return reply.content[reply.content.index(b'"choices":') : reply.content.rindex(b'"usage":')]
    events = events_of(reply)
    assert events[-1] == "[DONE]", events[-1]
    return [event["choices"] for event in events[:-1]]


def ask(server, body, **more):
    return server.session.post(server.url + CHAT, json=body, timeout=300, **more)


def worker_of(redis, workers):
    def find():
        owners = [redis.client.hget(key, "worker") for key in redis.keys("job")]
        return next((worker for worker in workers if worker.id.encode() in owners), None)

    return eventually(find)


def published(redis):
    return redis.client.info("commandstats").get("cmdstat_publish", {}).get("calls", 0)


# ---- Redis's disk ----


def words_logged(folder):
    """Every argument of every command in the append-only file."""
    (log,) = folder.rglob("*.incr.aof")
    data, at, words = log.read_bytes(), 0, set()
    while head := re.compile(rb"(?:\*\d+\r\n)?\$(\d+)\r\n").match(data, at):
        at = head.end() + int(head[1]) + 2
        words.add(data[head.end() : at - 2].decode("latin-1"))
    assert at == len(data)
    return words


@pytest.mark.threads
def test_nothing_of_a_chat_reaches_the_disk(work, serve, tiny, tmp_path):
    folder = tmp_path / "lasting"
    redis = Redis(folder, "--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no")
    try:
        talker = reciter(calls=True)
        worker, front = work(redis.option, tiny, talker), serve(redis.option)
        front.session.headers["traceparent"] = f"00-{'5ec2e7' * 5}ab-{'cd' * 8}-01"
        front.session.headers["Tailscale-User-Login"] = "secret caller"
        said = {"messages": [{"role": "user", "content": "secret prompt " * 20}], "max_tokens": 30}
        said["cache_salt"] = "secret salt"
        schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": ["secret answer"]}}}
        tools = [{"type": "function", "function": {"name": "secret_tool", "parameters": {"type": "object"}}}]
        for stream in (False, True):
            reply = ask(front, said | {"response_format": schema, "stream": stream})
            assert reply.ok and (stream or "secret answer" in reply.text)
            assert ask(front, said | {"stop": ["secret stop"], "logprobs": True, "stream": stream}).ok
            assert ask(front, said | {"model": str(talker), "tools": tools, "stream": stream}).ok
        front.post("/v1/completions", {"prompt": [101, 102, 103] * 20})
        front.post("/v1/messages/count_tokens", {"messages": said["messages"]})
        broken = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"$ref": "#/secret"}}}
        assert "secret" in front.post(CHAT, said | {"response_format": broken}, status=400)["message"]
        with ThreadPoolExecutor() as pool, worker.paused():  # a snapshot, while a job waits
            waiting = pool.submit(ask, front, said)
            eventually(lambda: redis.keys("in"))
            redis.client.save()
        assert waiting.result().ok
        claimed = {name.split(b":")[3] for name in redis.client.pubsub_channels("anneal:1:prefix:*")}
        stored = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
        assert b"secret" not in stored and b"5ec2e7" not in stored
        assert claimed and not any(name in stored for name in claimed)
        # Whatever its spelling: the log holds only commands, fields, numbers, ids and the workers' announcements.
        plain = re.compile(
            r"[A-Za-z_]{0,15}|[\d.+-]+|\*|[0-9a-f]{32}\d*|\{\"op\":\"pipe-1\"\}\0|\{\"id\":\"[0-9a-f]{32}\",\"host\":.*"
            r"|(anneal:1:)?(queue:|serves:)?(chat:/.*|(compile|evaluate):\w+|(worker|job|in|out|events):[0-9a-f]{32})"
            r"|anneal:1:(workers|pending|executing|totals)"
        )
        assert [word for word in words_logged(folder) if not plain.fullmatch(word)] == []
    finally:
        redis.kill()


@pytest.mark.threads
def test_only_its_own_caller_and_salt_lead_to_the_worker_that_holds_a_prompt(redis, work, serve, tiny):
    worker, front = work(redis.option, tiny), serve(redis.option)
    body = {"messages": [{"role": "user", "content": "The door code is 4711. " * 10}], "max_tokens": 1}

    def shares(address, salt):
        def sent_to_it():
            return redis.client.xinfo_stream(f"anneal:1:queue:worker:{worker.id}")["entries-added"]

        before = sent_to_it()
        usage = front.post(CHAT, body | {"cache_salt": salt}, headers={"X-Forwarded-For": address})["usage"]
        return sent_to_it() > before, usage["prompt_tokens_details"]["cached_tokens"] > 0

    callers = [("10.0.0.1", None), ("10.0.0.2", None), ("10.0.0.1", "a"), ("10.0.0.1", "b"), ("10.0.0.2", "a")]
    assert [shares(*caller) for caller in callers] == [(False, False)] * len(callers)
    assert [shares(*caller) for caller in callers] == [(True, True)] * len(callers)


# ---- Size ----


@pytest.mark.heavy
def test_64_long_choices_with_logprobs_are_what_a_lone_server_gives(redis, work, serve, roomy):
    work(redis.option, *roomy)
    lone, front = serve(*roomy, "--threads=1"), serve(redis.option)
    body = WITH_LOGPROBS | {"n": 64, "max_tokens": 1000}  # as one JSON message, they would pass a packet's 64 MiB
    with ThreadPoolExecutor() as pool:
        alone, through = pool.map(lambda server: choices_in(ask(server, body)), (lone, front))
    assert through.count(b'"top_logprobs"') == 64 * 1000
    assert hash(through) == hash(alone)  # a failure need not show the difference


def test_large_fields_travel_once_for_all_choices(redis, work, serve, roomy):
    work(redis.option, *roomy)
    lone, front = serve(*roomy), serve(redis.option)
    stops = [f"{i:04}" * 250 for i in range(200)]
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"description": "d" * 200_000}}}
    for path, body, size in [
        (CHAT, HELLO | {"stop": stops}, 200_000),
        (CHAT, HELLO | {"response_format": schema}, 200_000),
        ("/v1/completions", {"prompt": [[5] * 1500, [6] * 1500], "n": 8}, 12_000),
    ]:
        body = {"n": 16, "max_tokens": 1, "seed": 1, "temperature": 1} | body
        redis.client.config_resetstat()
        before = time.monotonic()
        choices = front.post(path, body)["choices"]
        signs_of_life = 10_000 * (time.monotonic() - before)
        assert size < redis.client.info("stats")["total_net_input_bytes"] < 2 * size + 30_000 + signs_of_life
        assert choices == lone.post(path, body)["choices"]


def test_a_front_reserves_room_for_a_reply_before_the_work(redis, work, serve, roomy):
    work(redis.option, *roomy)
    front = serve(redis.option, "--body-memory=256M")
    with front.begin(CHAT, WITH_LOGPROBS | {"n": 16, "max_tokens": 8000}):
        # The front's records take 40 bytes for each, and the worker's messages at least 12.
        eventually(lambda: front.figure("memory.body_bytes") > 16 * 8000 * 21 * (40 + 12))
    front.await_figure("memory.body_bytes", 0)


# ---- Faults ----


@contextmanager
def subscriptions_being_cut(redis):
    """After each few frames, so that the reply always gets a little further. Gives a list of how many were cut."""
    cut, done = [], threading.Event()

    def keep_cutting():
        last = published(redis)
        while not done.wait(0.002):
            if published(redis) >= last + 6:
                cut.append(redis.client.client_kill_filter(_type="pubsub"))
                last = published(redis)

    with ThreadPoolExecutor() as pool:
        cutting = pool.submit(keep_cutting)
        try:
            yield cut
        finally:
            done.set()
        cutting.result()


@pytest.mark.threads
@pytest.mark.parametrize("stream", [False, True])
def test_lost_subscriptions_lose_nothing(redis, work, serve, roomy, stream):
    work(redis.option, *roomy)
    lone, front = serve(*roomy), serve(redis.option)
    body = WITH_LOGPROBS | {"n": 4, "max_tokens": 100 if stream else 500, "stream": stream}
    body["stop"] = [f"{i:04}" * 250 for i in range(700)]
    with subscriptions_being_cut(redis) as cut:
        reply = ask(front, body)
    assert choices_in(reply) == choices_in(ask(lone, body)) and sum(cut) >= 2


def test_a_stream_that_is_not_read_stays_within_the_window_and_keeps_its_lease(redis, work, serve, roomy):
    redis.client.config_set("client-output-buffer-limit", "pubsub 2mb 0 0")
    work(redis.option, *roomy)
    front = serve(redis.option)
    with ask(front, WITH_LOGPROBS | {"n": 16, "max_tokens": 500, "stream": True}, stream=True) as reply:

        def stands_still():
            before = published(redis)
            time.sleep(0.5)
            return published(redis) < before + 3

        eventually(stands_still)
        (job,) = redis.keys("job")
        redis.client.pexpire(job, 15_000)
        eventually(lambda: redis.client.pttl(job) not in range(15_001))
        assert redis.client.pttl(job) > 15_000
        text = reply.content
    assert text.count(b'"top_logprobs"') == 16 * 500 and text.endswith(b"data: [DONE]\n\n")


def test_a_buffer_limit_that_no_frame_fits_is_named(redis, work, serve, roomy):
    redis.client.config_set("client-output-buffer-limit", "pubsub 20kb 0 0")
    work(redis.option, *roomy)
    front = serve(redis.option)
    bodies = [HELLO | {"stop": [f"{i:04}" * 250 for i in range(100)]}, WITH_LOGPROBS | {"max_tokens": 500}]
    with ThreadPoolExecutor() as pool:
        for error in pool.map(lambda body: front.another().post(CHAT, body, status=503), bodies):
            assert "client-output-buffer-limit" in error["message"]
    assert front.post(CHAT, HELLO | {"max_tokens": 2})["choices"]


def test_a_user_without_channels_is_told_so(redis, work, serve, tiny):
    work(redis.option, tiny)
    redis.client.execute_command("ACL SETUSER front on >word ~anneal:* +@all resetchannels")
    front = serve(f"--redis=redis://front:word@127.0.0.1:{redis.port}")
    assert "NOPERM" in front.post(CHAT, HELLO, status=503)["message"]
    assert "NOPERM" in front.get("/health", status=503)["message"]
    redis.client.execute_command("ACL SETUSER front &anneal:*")
    front.get("/health")
    assert front.post(CHAT, HELLO | {"max_tokens": 2})["choices"]


@pytest.mark.parametrize("fault", ["killed", "paused"])
def test_a_reply_that_is_taken_over_half_way_is_whole(redis, work, serve, roomy, fault):
    workers = [work(redis.option, *roomy, "--takeover=1") for _ in range(2)]
    lone, front = serve(*roomy), serve(redis.option)
    body = WITH_LOGPROBS | {"n": 8, "max_tokens": 700}
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, front, body)
        workers.remove(first := worker_of(redis, workers))
        eventually(lambda: published(redis) >= 6)  # the front has some of its tokens
        with first.paused():
            worker_of(redis, workers)
            if fault == "killed":
                first.kill()
        assert choices_in(asked.result()) == choices_in(ask(lone, body))
    assert eventually(lambda: "takeover" in workers[0].said()) and front.figure("queue.pending") == 0


@pytest.mark.threads
def test_a_job_whose_front_has_died_frees_its_worker_before_its_lease_ends(redis, work, serve, tiny):
    worker, front = work(redis.option, tiny), serve(redis.option)
    with worker.paused(), front.begin(CHAT, HELLO):
        (job,) = eventually(lambda: redis.keys("job"))
        front.kill()
        redis.client.persist(job)
    (word,) = eventually(lambda: redis.client.lrange(job.replace("job", "events"), 0, -1))
    assert "the front had stopped listening" in json.loads(word[1:-1])["message"]


def test_a_reply_under_way_ends_well_in_a_full_redis(redis, work, serve, roomy):
    worker, front = work(redis.option, *roomy), serve(redis.option)
    with ask(front, SEEDED | {"max_tokens": 3000, "stream": True}, stream=True) as reply:
        with worker.paused():
            redis.client.config_set("maxmemory", 1)
            time.sleep(1)  # in which the front renews the job
            assert redis.keys("job")
        assert reply.content.endswith(b"data: [DONE]\n\n")
