"""One long operation, or one long compile, ends with its deadline, its client or the drain."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from support.long_programs import ENDLESS_POOL, LONG_PRODUCT, expanding, f32, ints, pools_of_constants, slow_to_compile
from support.serving import DOUBLE, SQUARED, ZEROS, X, eventually, scale, status_on, text_of

pytestmark = pytest.mark.threads
SOON = {"X-Deadline-Ms": "300"}
ROOMY = "--kernel-memory=3G"


@contextmanager
def promptly():
    """The bound is for a busy machine with a sanitizer. The work itself would take far longer."""
    began = time.monotonic()
    yield
    assert time.monotonic() - began < 10


def is_idle(process):
    def ticks():
        with open(f"/proc/{process.pid}/stat") as stat:
            return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

    before = ticks()
    time.sleep(0.2)
    return ticks() - before <= 1


@pytest.fixture(params=["lone", "remote", "fleet"])
def place(request, serve, work):
    """A server, and the process that does its work."""
    if not os.path.exists("/proc/self/stat"):
        pytest.skip("it reads /proc")
    if request.param == "lone":
        server = serve("--threads=2", ROOMY)
        return server, server.process
    if request.param == "remote":
        worker = work("--listen=127.0.0.1:0", ROOMY)
        return serve(f"--backend={worker.backend}"), worker.process
    redis = request.getfixturevalue("redis")
    worker = work(redis.option, ROOMY)
    return serve(redis.option), worker.process


def test_a_deadline_a_cancel_and_a_lost_client_end_one_operation(place):
    server, process = place
    pool, product, double = map(server.kernel, [ENDLESS_POOL, LONG_PRODUCT, DOUBLE])
    for kernel in (pool, product):
        with promptly():
            assert server.post(f"{kernel}/eval", X, headers=SOON, status=504)["code"] == "deadline_passed"
            eventually(lambda: is_idle(process))
    with promptly():
        with server.begin(f"{pool}/eval", X):
            eventually(lambda: not is_idle(process))
        eventually(lambda: is_idle(process))
    with promptly():
        submission = server.submit(pool)
        eventually(lambda: not is_idle(process))
        assert server.delete(submission)["state"] == "cancelled"
        eventually(lambda: is_idle(process))
    assert server.run(double, [1, 2]) == {"y": [2, 4]}


def test_a_deadline_and_a_lost_client_end_a_compile(place):
    server, process = place
    assert (
        server.post("/raw/kernels", {"mil": slow_to_compile()}, headers=SOON, status=504)["code"] == "deadline_passed"
    )
    with server.begin("/raw/kernels", {"mil": slow_to_compile()}):
        eventually(lambda: server.figure("queue.pending") == server.figure("queue.executing") == 1)
    server.await_figure("queue.pending", 0)
    eventually(lambda: is_idle(process))
    assert server.run(server.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}


def test_a_large_pool_of_a_constant_is_left_to_run_time(server):
    with promptly():
        kernel = server.kernel(pools_of_constants(700, 350))
        server.post(f"{kernel}/eval", X, headers=SOON, status=504)


def test_folds_that_would_take_too_much_memory_still_run(serve):
    """A constant operand is kept in panels, and that of a dot product is mostly padding."""
    n, lines = 200_000, ["fp32 s0 = reduce_sum(x = x);"]
    for i in range(1, 25):
        lines += [
            f"{f32(n)} a{i} = fill(shape = {ints(n)}, value = fp32({i}));",
            f"fp32 d{i} = matmul(x = a{i}, y = a{i}); fp32 s{i} = add(x = s{i - 1}, y = d{i});",
        ]
    server = serve("--kernel-memory=64M", "--threads=1")
    kernel = server.kernel(text_of(f"{f32(2)} x", "\n".join(lines), "s24"))
    assert server.run(kernel, [0, 0])["s24"] == pytest.approx(n * sum(i * i for i in range(25)), rel=0.01)


def test_long_compiles_show_in_the_queue_and_hold_up_no_short_one(serve):
    server = serve("--max-pending=3", ROOMY)
    with (
        server.begin("/raw/kernels", {"mil": slow_to_compile(1)}),
        server.begin("/models", {"name": "m", "mil": slow_to_compile(2)}),
    ):
        server.await_figure("queue.pending", 2)
        assert server.run(server.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}
        assert server.post("/mil/lint", {"mil": DOUBLE})["valid"]
        assert (server.figure("queue.pending"), server.figure("leases.compiles")) == (2, 1)
        with server.begin("/mil/port", {"mil": slow_to_compile(3)}):
            server.await_figure("queue.pending", 3)
            assert server.post("/raw/kernels", {"mil": scale(5)}, status=429)["code"] == "busy"
            server.kernel(DOUBLE)  # it is compiled already
    server.await_figure("queue.pending", 0)
    assert (server.figure("leases.total"), server.figure("leases.compiles")) == (2, 1)


def test_a_compile_that_gave_way_begins_again(serve):
    server = serve(ROOMY)
    medium = text_of(f"{f32(2)} x", f"{expanding(4096, 4096)} fp32 y = reduce_mean(x = w);")
    with server.begin("/raw/kernels", {"mil": slow_to_compile()}):
        server.await_figure("queue.executing", 1)
        waiting = server.begin("/models", {"name": "m", "mil": medium})
        server.await_figure("queue.pending", 2)
        server.kernel(DOUBLE)  # it is behind the other, which has thus had its moment
    assert status_on(waiting) == 200
    assert server.run("/models/m", [0, 0]) == {"y": 1.5}


@pytest.mark.parametrize("route", ["/mil/port", "/mlx/compare", "/mlx/diff"])
def test_the_other_routes_that_work_on_a_program_have_its_bounds(serve, route):
    body = {"mil": slow_to_compile()} | ({} if "mil" in route else {"backends": ["cpu", "cpu"]})
    assert serve(ROOMY).post(route, body, headers=SOON, status=504)["code"] == "deadline_passed"
    assert "the limit is" in serve("--kernel-memory=100M").post(route, body, status=413)["message"]


def test_ten_kernels_and_a_language_model_share_one_pool(serve, tiny):
    if not os.path.exists("/proc/self/task"):
        pytest.skip("it reads /proc")
    server = serve(tiny, "--threads=4")

    def threads():
        return len(os.listdir(f"/proc/{server.process.pid}/task"))

    server.post("/v1/completions", {"prompt": "a", "max_tokens": 1})
    before = threads()
    for i in range(10):
        server.kernel(text_of(f"{f32(i + 1)} x", f"{f32(i + 1)} y = relu(x = x);"))
    assert threads() <= before


# ---- Ending ----


@pytest.mark.parametrize("route", ["eval", "compile"])
def test_the_drain_ends_one_long_operation_or_compile(serve, route):
    server = serve("--drain-timeout=0", ROOMY)
    if route == "eval":
        running = server.begin(f"{server.kernel(ENDLESS_POOL)}/eval", X)
    else:
        running = server.begin("/raw/kernels", {"mil": slow_to_compile()})
    server.await_figure("queue.executing", 1)
    with promptly():
        server.process.terminate()
        assert status_on(running) == 503
        assert server.process.wait(60) == 0


def test_a_worker_ends_within_an_operation(serve, work):
    worker = work("--listen=127.0.0.1:0")
    server = serve(f"--backend={worker.backend}")
    with server.begin(f"{server.kernel(ENDLESS_POOL)}/eval", ZEROS), promptly():
        server.await_figure("queue.executing", 1)
        worker.process.terminate()
        assert worker.process.wait(60) == 0


def hung_server(serve, double, *options):
    """Its Neural Engine never answers a compile, which anneal would wait minutes for."""
    variables = double.variables("m4,on=compile,hang=1")
    server = serve(*options, program=double.anneal, ANNEAL_ANE_DEADLINE_MS="600000", **variables)
    running = server.begin("/raw/kernels", {"mil": SQUARED, "backend": "ane"})
    server.await_figure("queue.executing", 1)
    time.sleep(0.5)
    return server, running


def test_the_process_exits_after_its_drain_even_if_a_device_hangs(serve, double, tmp_path):
    server, running = hung_server(serve, double, "--drain-timeout=1", f"--telemetry-dir={tmp_path}/telemetry")
    with running, promptly():
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert "did not stop in time" in server.said()
    assert any('"started"' in file.read_text() for file in (tmp_path / "telemetry").iterdir())


def test_the_third_signal_ends_the_process_at_once(serve, double):
    server, running = hung_server(serve, double, "--drain-timeout=3600")
    with running:
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "a second signal" in server.said())
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.1)
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: "ending the work" in server.said())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
    assert "did not stop in time" not in server.said()
