import socket

import pytest

from support.redis_server import Redis
from support.serving import Server, Worker


@pytest.fixture
def serve(anneal):
    started = []

    def start(*options, program=anneal, **variables):
        started.append(Server(program, *options, **variables))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def work(anneal, tmp_path):
    started = []

    def start(*options, program=anneal, **variables):
        started.append(Worker(program, *options, **{"HF_HUB_CACHE": str(tmp_path / "no-models")} | variables))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
    for each in started:
        each.stop()


@pytest.fixture
def redis(tmp_path):
    running = Redis(tmp_path / "redis")
    yield running
    running.kill()


@pytest.fixture
def dead_port():
    """It is held, so nothing else can listen there."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="module")
def common(anneal):
    """For tests that count nothing."""
    running = Server(anneal)
    yield running
    running.stop()


@pytest.fixture
def serve_mac(serve, double):
    return lambda settings="m4", *options: serve(*options, program=double.anneal, **double.variables(settings))
