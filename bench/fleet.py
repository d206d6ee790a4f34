"""What a fleet and telemetry cost. Every process, and the load, shares this machine's cores."""

import http.client
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench.process import ROOT, run
from bench.race import Bench
from bench.results import Figure, Row
from bench.serving import INPUTS, PRODUCT, TINY, Server, daemon, program, scaling, started

SQUARE = "tensor<fp32, [512, 512]>"
HEAVY = program(
    "tensor<fp32, [1, 4]> row = reshape(x = x, shape = tensor<int32, [2]>([1, 4]));"
    f"{SQUARE} m0 = tile(x = row, reps = tensor<int32, [2]>([512, 128]));"
    + "".join(f"{SQUARE} m{i + 1} = matmul(x = m{i}, y = m0);" for i in range(8))
    + "fp32 y = reduce_sum(x = m8);"
)


@contextmanager
def redis() -> Iterator[int]:
    """Its port. It keeps an append-only file, as the documentation advises."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([ROOT / "build/tools/redis-server", *options], cwd=folder, stdout=subprocess.PIPE) as child,
    ):
        assert child.stdout
        try:
            next(line for line in child.stdout if b"Ready to accept" in line)
            yield port
        finally:
            child.terminate()


def redis_seconds(port: int) -> float:
    figures = run("redis-cli", "-p", port, "info", "cpu")
    return sum(float(figures.find(rf"used_cpu_{kind}:(\S+)")[1]) for kind in ("sys", "user"))


def worker(port: int) -> AbstractContextManager[object]:
    return daemon("worker", f"--redis=redis://127.0.0.1:{port}", "--threads=1")


def round_trip_ms(server: Server, path: str, count: int) -> float:
    connection, times = http.client.HTTPConnection(server.url.removeprefix("http://")), []
    for _ in range(count):
        began = time.perf_counter()
        connection.request("POST", path, INPUTS.encode())
        with connection.getresponse() as reply:
            assert reply.read() and reply.status == 200
        times.append(time.perf_counter() - began)
    connection.close()
    return statistics.median(times) * 1000


def added_time(bench: Bench, front: Server) -> Row:
    with started(bench) as lone:
        kernels = [(server, server.kernel(scaling(2))) for server in (front, lone)]
        rounds = [[round_trip_ms(*each, bench.size(1000, 10)) for each in kernels] for _ in range(5)]
    through, alone = (statistics.median(times) for times in zip(*rounds, strict=True))
    figures = {"anneal": Figure(through - alone), "the target": Figure(2)}
    return Row("time that a fleet adds", TINY, "ms", figures, 1, f"{through:.3f} through it, {alone:.3f} without")


def redis_cost(bench: Bench, front: Server, port: int) -> Row:
    kernel, before = front.kernel(scaling(2)), redis_seconds(port)
    counts, seconds = front.load(kernel, bench.size(5, 1))
    ceiling = counts["200"] / (redis_seconds(port) - before)
    figures = {"anneal": Figure(counts["200"] / seconds), "one core of Redis": Figure(ceiling)}
    return Row(
        "evaluating through a fleet", TINY, "requests/s", figures, None, f"Redis takes {1e6 / ceiling:.0f} µs a job"
    )


def second_worker(bench: Bench, front: Server, port: int) -> Row:
    kernel, seconds = front.kernel(HEAVY), bench.size(4, 1)
    one, two = [], []
    for _ in range(bench.size(3, 1)):
        one.append(front.rate(kernel, seconds))
        with worker(port):
            two.append(front.rate(kernel, seconds))
    figures = {"anneal": Figure(max(two), runs=two), "one worker": Figure(max(one), runs=one)}
    return Row("two one-thread workers", "eight products of 512 by 512", "requests/s", figures, 1.7)


def fleet(bench: Bench) -> Iterator[Row]:
    with redis() as port, worker(port), started(bench, f"--redis=redis://127.0.0.1:{port}") as front:
        yield added_time(bench, front)
        yield redis_cost(bench, front, port)
        yield second_worker(bench, front, port)


class Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


def telemetry(bench: Bench) -> Iterator[Row]:
    """The machine's noise is larger than the cost, so the two take many short turns, and the median ratio counts."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        sinks = [f"--telemetry-dir={folder}", f"--otlp=http://127.0.0.1:{collector.server_port}"]
        for name, mil in [("a product of 256 by 256", PRODUCT), (TINY, scaling(2))]:
            with started(bench, *sinks) as loud, started(bench, "--quiet") as quiet:
                pair = [(server, server.kernel(mil)) for server in (loud, quiet)]
                rounds = [
                    [server.rate(kernel, 1) for server, kernel in pair[::order]][::order]
                    for order in [1, -1] * bench.size(15, 1)
                ]
                dropped = loud.ask("/v1/telemetry/flush", {"finish": False})["dropped"]
            low, ratio, high = statistics.quantiles([on / off for on, off in rounds], n=4)
            base = statistics.median(off for _, off in rounds)
            figures = {"anneal": Figure(base * ratio, runs=[on for on, _ in rounds]), "with none": Figure(base)}
            note = f"the middle half of the ratios is {low:.3f} to {high:.3f}; {dropped} records dropped"
            yield Row("with the log, JSON Lines and OTLP", name, "requests/s", figures, 0.98, note)
        collector.shutdown()
