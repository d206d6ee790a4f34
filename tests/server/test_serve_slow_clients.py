"""Clients that send or read too slowly hold nothing for long, and shut nobody out."""

import time

import pytest

from support.folders import tiny_folder
from support.hogs import await_displaced, head_of, large_output, last_words, trickling, unread
from support.serving import CHAT, DOUBLE, HELLO, X, eventually, status_on

pytestmark = pytest.mark.threads
UPLOAD = "/tensors?dtype=uint8"
TORRENT = HELLO | {"temperature": 0, "stream": True, "logprobs": True, "top_logprobs": 20, "n": 2}


@pytest.mark.parametrize(
    "options, headers", [(["--idle-timeout=600"], {"X_Deadline_Ms": 3000}), (["--idle-timeout=1"], {})]
)
def test_a_stream_that_is_not_read_gives_its_slots_back(serve, options, headers):
    server = serve(tiny_folder(max_position_embeddings=2**16), f"--context={2**16}", *options)
    with unread(server, CHAT, TORRENT, **headers):
        eventually(lambda: server.another().figure("queue.pending") == 2)
        eventually(lambda: server.another().figure("queue.pending") == 0)
        eventually(lambda: server.another().figure("memory.body_bytes") == 0)


def test_a_reply_that_is_not_read_is_dropped_at_its_deadline(serve):
    server = serve("--idle-timeout=600")
    with unread(server, server.kernel(large_output(16)) + "/eval", X, X_Deadline_Ms=3000):
        eventually(lambda: server.figure("memory.body_bytes") > 16 << 20)
        server.await_figure("memory.body_bytes", 0)


def test_an_upload_ends_at_its_deadline(serve):
    server = serve("--idle-timeout=600")
    with trickling(server, 1, head_of(UPLOAD, 10**6, X_Deadline_Ms=300)) as (connection,):
        assert status_on(connection) == 504


@pytest.mark.parametrize(
    "first",
    [head_of(UPLOAD, 10**6), head_of(UPLOAD, 10**7) + bytes(10**6), b"GET /health HTTP/1.1\r\nX: "],
    ids=["body", "after a quick start", "head"],
)
def test_a_trickle_does_not_keep_a_connection_open(serve, first):
    with trickling(serve("--idle-timeout=1"), 1, first) as (connection,):
        assert last_words(connection)[:12] == (b"HTTP/1.1 408" if first.startswith(b"POST") else b"")


def test_an_upload_that_keeps_up_may_outlast_the_idle_timeout(serve):
    with serve("--idle-timeout=2").connect(head_of(UPLOAD, 30 << 14)) as connection:
        for _ in range(30):
            connection.sendall(bytes(1 << 14))
            time.sleep(0.1)
        assert status_on(connection) == 200


@pytest.mark.parametrize("first", [head_of(UPLOAD, 10**6), b"P"], ids=["body", "head"])
def test_slow_clients_give_way_at_the_limit_on_connections(serve, first):
    server = serve("--max-connections=20", "--idle-timeout=600")
    kernel = server.kernel(DOUBLE)
    with trickling(server, 200, first) as connections:
        await_displaced(connections, kept=20)
        assert server.another().get("/health")
        assert server.another().run(kernel, [1, 2]) == {"y": [2, 4]}


def test_health_answers_while_work_holds_every_connection(serve):
    server = serve("--max-connections=2")
    kernel = server.kernel(DOUBLE)
    submission = server.occupy()
    first = server.begin(f"{kernel}/eval", X)
    server.await_figure("queue.pending", 2)
    second = server.begin(f"{kernel}/eval", X)
    eventually(lambda: server.another().send("GET", "/models").status_code == 429)
    assert server.another().get("/health")
    second.close()
    eventually(lambda: server.another().send("DELETE", submission).status_code == 200)
    assert status_on(first) == 200
