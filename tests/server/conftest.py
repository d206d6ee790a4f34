import pytest

from support.serving import Server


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
