"""Small requests that ask for much memory or time, and clients that keep a server waiting."""

import json
import random
import select
import socket
import string
import threading
from contextlib import ExitStack, contextmanager, suppress

from support.serving import HELLO, PAIR, eventually, text_of


def many_stops(megabytes):
    letters = random.Random(0)
    return ["".join(letters.choices(string.ascii_uppercase, k=64)) * 16 * megabytes for _ in range(1024)]


def large_schema(properties):
    return {"type": "object", "properties": {f"{i}-{'x' * 40}": {"enum": [f"{i}" * 100]} for i in range(properties)}}


def many_patterns(count):
    """Every branch stays open for every letter. Their lengths keep them from being merged into one."""
    return {
        "anyOf": [{"type": "string", "pattern": f"^[a-z ]{{20,}}{i}$", "maxLength": 9000 + i} for i in range(count)]
    }


def with_schema(schema, **more):
    return HELLO | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}} | more


def large_output(megabytes):
    """A program that makes so much from two numbers."""
    pairs = megabytes << 17
    body = f"tensor<fp32, [{2 * pairs}]> y = tile(x = x, reps = tensor<int32, [1]>([{pairs}]));"
    return text_of(f"{PAIR} x", body)


def head_of(path, length, **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{lines}\r\n".encode()


def unread(server, path, body, **headers):
    """Sends a request on a socket that has room for little of the reply."""
    connection, text = socket.socket(), json.dumps(body).encode()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(head_of(path, len(text), **headers) + text)
    return connection


@contextmanager
def trickling(server, count, first):
    """Connections that send `first`, and then a byte now and then."""
    done = threading.Event()

    def trickle():
        while not done.wait(0.2):
            for connection in connections:
                with suppress(OSError):
                    connection.send(b"a")

    with ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(count)]
        for connection in connections:
            with suppress(OSError):
                connection.sendall(first)
        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            yield connections
        finally:
            done.set()
            thread.join()


def await_displaced(connections, kept):
    """Until the server has closed all but so many. While they are still pouring in, it may turn anybody away."""
    watcher = select.poll()
    for connection in connections:
        watcher.register(connection, select.POLLIN)
    eventually(lambda: len(watcher.poll(0)) >= len(connections) - kept)


def last_words(connection):
    """Waits until the server closes it."""
    heard = b""
    with suppress(ConnectionResetError):
        while part := connection.recv(1 << 16):
            heard += part
    return heard


def peak_bytes(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
