"""Mixed work on a server, with cancellations and disconnects. Fails if memory, threads or descriptors grow.

Usage: python -m bench.soak [MINUTES]. It reads /proc, so it needs Linux.
"""

import http.client
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ANNEAL = Path(__file__).resolve().parent.parent / "build/anneal"
MODEL, CLIENTS, ROUNDS = "HuggingFaceTB/SmolLM2-135M-Instruct", 4, 15
X = {"name": "x", "dtype": "fp32", "shape": [4], "values": [1, 2, 3, 4]}
SQUARE = "tensor<fp32, [256, 256]>"


def program(products: int, factor: int) -> str:
    return (
        "program(1.3) { func main<ios18>(tensor<fp32, [4]> x) {"
        f"tensor<fp32, [1, 4]> r = mul(x = x, y = tensor<fp32, [1, 1]>([[{factor}]]));"
        f"{SQUARE} m0 = tile(x = r, reps = tensor<int32, [2]>([256, 64]));"
        + "".join(f"{SQUARE} m{i + 1} = matmul(x = m{i}, y = m0);" for i in range(products))
        + f"fp32 y = reduce_sum(x = m{products}); }} -> (y); }}"
    )


class Client:
    def __init__(self, address: str, seed: int):
        self.address, self.random, self.outcomes = address, random.Random(seed), Counter[str]()

    def ask(self, method: str, path: str, body: object = None, rough: bool = False) -> Any:
        """A rough request may be given a short deadline, or be left at any moment."""
        way = self.random.choice(["plain", "late", "left"]) if rough else "plain"
        connection = http.client.HTTPConnection(self.address)
        headers = {"X-Deadline-Ms": str(self.random.randint(1, 300))} if way == "late" else {}
        try:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            if way == "left":
                time.sleep(self.random.random() * 0.3)
                self.outcomes["left"] += 1
                return None
            with connection.getresponse() as reply:
                self.outcomes[str(reply.status)] += 1
                text = reply.read()
            return None if rough else json.loads(text)
        finally:
            connection.close()

    def chat(self) -> None:
        pick = self.random.choice
        body = {
            "messages": [{"role": "user", "content": f"Count to {self.random.randint(1, 10**6)}."}],
            "max_tokens": 8,
        }
        body |= {"stream": pick([False, True]), "options": {"num_predict": 8}}
        path = pick(["/v1/chat/completions", "/v1/messages", "/api/chat"])
        extra: list[dict[str, Any]] = [{}, {"n": 2, "logprobs": True}, {"response_format": {"type": "json_object"}}]
        self.ask("POST", path, body | (pick(extra) if "completions" in path else {}), rough=True)

    def kernel(self) -> None:
        mil = program(self.random.choice([0, 3, 60]), self.random.randint(1, 10**6))
        path = "/raw/kernels/" + self.ask("POST", "/raw/kernels", {"mil": mil})["kernel_id"]
        self.ask("POST", f"{path}/eval", {"inputs": [X]}, rough=True)
        self.ask("POST", f"{path}/batch-eval", {"inputs": [X] * 2, "inputs_per_item": 1}, rough=True)
        submission = self.ask("POST", f"{path}/eval-async", {"inputs": [X]})["submission_id"]
        self.ask("DELETE", path)
        self.ask(self.random.choice(["GET", "DELETE"]), f"/submissions/{submission}")

    def others(self) -> None:
        self.ask("POST", "/models", {"name": "m", "mil": program(1, self.random.randint(1, 10**6))}, rough=True)
        tensor = self.ask("POST", "/tensors", X)["id"]
        steps = [{"mil": program(1, 2), "inputs": ["x"]}]
        self.ask("POST", "/pipeline", {"inputs": [{"name": "x", "ref": tensor}], "steps": steps}, rough=True)
        self.ask("DELETE", f"/tensors/{tensor}")
        self.ask("POST", "/raw/kernels", {"mil": "program("})
        self.ask("GET", "/metrics", rough=True)

    def work(self, until: float) -> None:
        while time.monotonic() < until:
            self.random.choice([self.chat, self.chat, self.kernel, self.others])()


def at_rest(client: Client, pid: int) -> tuple[float, int, int]:
    """MiB, threads and descriptors, once the same things are held each time."""
    while client.ask("GET", "/v1/resources")["queue"]["pending"]:
        time.sleep(0.1)
    client.ask("POST", "/models", {"name": "m", "mil": program(1, 1)})
    resident = client.ask("GET", "/v1/resources")["memory"]["resident_bytes"]
    time.sleep(1.5)
    threads, files = (len(list(Path(f"/proc/{pid}/{kind}").iterdir())) for kind in ("task", "fd"))
    return resident / 2**20, threads, files


def main() -> None:
    seconds = 60 * float(sys.argv[1] if len(sys.argv) > 1 else 30)
    options = ["--port=0", "--json", "--quiet", "--threads=1", "--backend=cpu", "--no-prefix-cache"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [ANNEAL, "serve", MODEL, *options, f"--telemetry-dir={folder}"], stdout=subprocess.PIPE
        ) as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        assert server.stdout
        try:
            address = json.loads(server.stdout.readline())["url"].removeprefix("http://")
            clients, samples = [Client(address, seed) for seed in range(CLIENTS)], []
            for _ in range(ROUNDS):
                list(pool.map(Client.work, clients, [time.monotonic() + seconds / ROUNDS] * CLIENTS))
                samples.append(at_rest(clients[0], server.pid))
                print("{:.1f} MiB, {} threads, {} descriptors".format(*samples[-1]), flush=True)
        finally:
            server.terminate()
    outcomes = sum((client.outcomes for client in clients), Counter[str]())
    print(dict(outcomes))
    # The first third is for warming up.
    middle, last = ([max(figures) for figures in zip(*part, strict=True)] for part in (samples[5:10], samples[10:]))
    if last[0] > middle[0] * 1.02 or last[1] > middle[1] or last[2] > middle[2]:
        sys.exit("soak: the server has grown")
    if server.returncode or outcomes.keys() - {"200", "202", "422", "504", "left"}:
        sys.exit("soak: the server failed")


if __name__ == "__main__":
    main()
