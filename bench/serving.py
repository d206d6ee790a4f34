"""The compute server under load from wrk, which shares the machine's cores with it."""

import http.client
import json
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bench.engines import ANNEAL
from bench.process import ROOT, BenchError, run
from bench.race import Bench
from bench.results import Figure, Row

TINY = "a kernel of one operation"
INPUTS = json.dumps({"inputs": [{"dtype": "fp32", "shape": [4], "values": [1, 2, 3, 4]}]})


def program(body: str) -> str:
    return f"program(1.3) {{ func main<ios18>(tensor<fp32, [4]> x) {{ {body} }} -> (y); }}"


def scaling(factor: int) -> str:
    return program(f"tensor<fp32, [4]> y = mul(x = x, y = fp32({factor}));")


# Slow enough for requests to pile up.
PRODUCT = program("""tensor<fp32, [1, 4]> row = reshape(x = x, shape = tensor<int32, [2]>([1, 4]));
    tensor<fp32, [256, 256]> m = tile(x = row, reps = tensor<int32, [2]>([256, 64]));
    tensor<fp32, [256, 256]> p = matmul(x = m, y = m);
    fp32 y = reduce_sum(x = p);""")


@dataclass(frozen=True)
class Server:
    url: str

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        with connection.getresponse() as reply:
            answer = json.load(reply)
        connection.close()
        if reply.status != 200:
            raise BenchError(f"{path} gave {reply.status}: {answer}")
        return answer

    def kernel(self, mil: str) -> str:
        return f"/raw/kernels/{self.ask('/raw/kernels', {'mil': mil})['kernel_id']}/eval"

    def load(self, path: str, seconds: int, connections: int = 8) -> tuple[dict[str, int], float]:
        """The count of each outcome, and the time taken."""
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout=30", "-s", str(ROOT / "bench/statuses.lua")]
        body = [INPUTS] if path.endswith("/eval") else []
        counts = json.loads(run("wrk", *options, self.url + path, "--", *body).output.splitlines()[-1])
        return counts, counts.pop("seconds")

    def rate(self, path: str, seconds: int) -> float:
        counts, taken = self.load(path, seconds)
        if counts["200"] != sum(counts.values()):
            raise BenchError(f"{path} gave more than 200s: {counts}")
        return counts["200"] / taken

    def mebibytes(self) -> float:
        return float(self.ask("/v1/resources")["memory"]["resident_bytes"]) / 2**20


@contextmanager
def daemon(*arguments: str) -> Iterator[Any]:
    """What it prints once it is ready."""
    command = [str(ANNEAL), *arguments, "--json", "--backend=cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        try:
            yield json.loads(child.stdout.readline())
        finally:
            child.terminate()


@contextmanager
def started(bench: Bench, *options: str) -> Iterator[Server]:
    with daemon("serve", "--port=0", f"--threads={bench.anneal.threads}", *options) as ready:
        yield Server(ready["url"])


def speed(bench: Bench, server: Server) -> Row:
    kernel, seconds = server.kernel(scaling(2)), bench.size(3, 1)
    rounds = [(server.rate(kernel, seconds), server.rate("/health", seconds)) for _ in range(bench.size(3, 1))]
    ours, health = ([each[i] for each in rounds] for i in (0, 1))
    figures = {
        "anneal": Figure(max(ours), runs=ours),
        "/health": Figure(max(health), runs=health),
        "the target": Figure(min(10_000, max(health) / 2)),
    }
    return Row("evaluating over HTTP", TINY, "requests/s", figures, 1, rivals=("the target",))


def flatness(work: str, before: float, after: float) -> Row:
    return Row(f"memory after {work}", TINY, "MiB", {"anneal": Figure(after), "before": Figure(before)}, 0.95)


def requests(bench: Bench, server: Server) -> Row:
    kernel, count = server.kernel(scaling(2)), 0
    server.load(kernel, 1)
    before = server.mebibytes()
    while count < bench.size(100_000, 1):
        count += server.load(kernel, 1)[0]["200"]
    return flatness(f"{count:,} requests", before, server.mebibytes())


def replacements(bench: Bench, server: Server) -> Row:
    """Each program differs, so each is compiled."""

    def after(factors: range) -> float:
        for factor in factors:
            server.ask("/models", {"name": "m", "mil": scaling(factor)})
        return server.mebibytes()

    count = bench.size(1000, 10)
    return flatness(f"{count:,} replacements", after(range(-20, 0)), after(range(count)))


def overload(bench: Bench, server: Server) -> Row:
    connections = 10 * server.ask("/v1/resources")["limits"]["max_pending"]
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, connections + 64), most))
    counts, seconds = server.load(server.kernel(PRODUCT), bench.size(10, 2), connections)
    if not counts.get("429"):
        raise BenchError(f"{connections} connections did not fill the queue: {counts}")
    figures = {
        "anneal": Figure((counts.get("200", 0) + counts["429"]) / seconds),
        "all outcomes": Figure(sum(counts.values()) / seconds),
    }
    return Row(
        f"200s and 429s for {connections} connections",
        "a product of 256 by 256",
        "replies/s",
        figures,
        1,
        json.dumps(counts),
    )


def serving(bench: Bench) -> Iterator[Row]:
    for measure in (speed, requests, replacements, overload):
        with started(bench) as server:
            yield measure(bench, server)
