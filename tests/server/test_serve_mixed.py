"""Every kind of request that asks for too much, in a seeded mix on one server with small limits."""

import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from support import hogs
from support.folders import copy_folder, tiny_folder
from support.serving import CHAT, DOUBLE, HELLO, X, text_of

MIB, CONTEXT, PENDING, CONNECTIONS, HOGS = 1 << 20, 8192, 48, 40, 5
LIMITS = {"memory-limit": 44, "body-memory": 48, "kernel-memory": 96, "store-memory": 8, "max-output": 16}  # MiB
# As docs/limits.md states it. The submissions have --max-output twice, and a pending reply here is on a small model.
OVERHEAD = 48 * MIB + CONNECTIONS * MIB // 2 + PENDING * 2 * MIB
BOUND = (sum(LIMITS.values()) + LIMITS["max-output"]) * MIB + OVERHEAD
REFUSALS = {413, 429, 504}
PLANE = "tensor<fp32, [1, 1, 2048, 2048]>"
FILLED = f"{PLANE} plane = fill(shape = tensor<int32, [4]>([1, 1, 2048, 2048]), value = VALUE);"
WINDOW = (
    'kernel_sizes = tensor<int32, [2]>([1024, 1024]), strides = tensor<int32, [2]>([1, 1]), pad_type = string("valid")'
)
POOLED = "tensor<fp32, [1, 1, 1025, 1025]> y = {}(x = plane, " + WINDOW + ");"
SLOW_POOL = text_of(
    "tensor<fp32, [2]> x", "fp32 sum = reduce_sum(x = x);" + FILLED.replace("VALUE", "sum") + POOLED.format("avg_pool")
)
FOLDED_POOL = text_of("tensor<fp32, [2]> x", FILLED.replace("VALUE", "fp32(1)") + POOLED.format("max_pool"))


class Hog:
    """Each method is one misdeed. Whatever is answered must be a result or a refusal."""

    def __init__(self, server, seed, kernels):
        self.client, self.random, self.kernels = server.another(), random.Random(seed), kernels

    def post(self, path, body, deadline_ms=1500):
        self.client.session.close()  # a connection that is kept alive may be displaced just as it is used
        reply = self.client.session.post(
            self.client.url + path, json=body, headers={"X-Deadline-Ms": str(deadline_ms)}, timeout=120
        )
        assert reply.status_code in {200, *REFUSALS}, reply.text[:500]
        return reply

    def chat(self, body):
        return self.post(CHAT, {"model": self.random.choice("ab"), "temperature": 0} | body)

    def stops(self):
        self.chat(HELLO | {"stop": hogs.many_stops(3), "n": 8, "max_tokens": 50})

    def schema(self):
        self.chat(hogs.with_schema(hogs.large_schema(1500), n=8, max_tokens=50))

    def patterns(self):
        self.chat(hogs.with_schema(hogs.many_patterns(self.random.choice([100, 1000])), n=2, max_tokens=200))

    def logprobs(self):
        self.chat(HELLO | {"logprobs": True, "top_logprobs": 20, "n": 4, "max_tokens": 800})

    def long_prompt(self):
        self.chat({"messages": [{"role": "user", "content": f"{self.random.random()}{'z' * 3000}"}], "max_tokens": 9})

    def counting(self):
        self.post("/v1/messages/count_tokens", {"model": "c", "messages": [{"role": "user", "content": "z" * 400_000}]})

    def slow_operation(self):
        self.post(self.kernels["slow"], X, deadline_ms=200)

    def folding(self):
        reply = self.post("/raw/kernels", {"mil": FOLDED_POOL + " " * self.random.randrange(999)})
        if reply.ok:
            self.client.delete("/raw/kernels/" + reply.json()["kernel_id"])

    def small_kernels(self):
        for spaces in range(10):
            reply = self.post("/raw/kernels", {"mil": DOUBLE + " " * (1 + spaces)})
            if reply.ok:
                self.client.delete("/raw/kernels/" + reply.json()["kernel_id"])

    def unread_outputs(self):
        with ExitStack() as stack, suppress(ConnectionError):
            for _ in range(6):
                stack.enter_context(hogs.unread(self.client, self.kernels["large"], X, X_Deadline_Ms=1000))
            time.sleep(0.5)

    def unread_stream(self):
        request = HELLO | {"model": "a", "temperature": 0, "stream": True, "logprobs": True, "top_logprobs": 20}
        with hogs.unread(self.client, CHAT, request | {"max_tokens": 3000}, X_Deadline_Ms=700):
            time.sleep(1)


MISDEEDS = [name for name in vars(Hog) if name not in ("post", "chat") and not name.startswith("_")]


def misbehave(server, seed, kernels, rounds):
    hog = Hog(server, seed, kernels)
    for name in hog.random.sample(MISDEEDS * rounds, len(MISDEEDS) * rounds):
        getattr(hog, name)()


def behave(server, kernel, done):
    """Gives the rounds in which all of its small requests were answered rightly."""
    request, rounds = HELLO | {"model": "a", "max_tokens": 8, "temperature": 0}, 0
    expected = server.post(CHAT, request)["choices"]
    while not done.is_set():
        server.get("/health")
        assert server.post(CHAT, request)["choices"] == expected
        assert server.run(kernel, [1, 2]) == {"y": [2, 4]}
        rounds += 1
    return rounds


def mix(serve, folder, rounds):
    for name in "abc":
        copy_folder(tiny_folder(max_position_embeddings=CONTEXT), folder / name)
    limits = [f"--{name}={size}M" for name, size in LIMITS.items()]
    server = serve(
        f"--model-dir={folder}",
        *limits,
        f"--max-pending={PENDING}",
        f"--max-connections={CONNECTIONS}",
        "--max-body=4M",
    )
    kernels = {"slow": server.kernel(SLOW_POOL) + "/eval", "large": server.kernel(hogs.large_output(12)) + "/eval"}
    small, done = server.kernel(DOUBLE), threading.Event()
    with (
        hogs.trickling(server, 200, hogs.head_of("/tensors?dtype=uint8", 10**6)) as uploads,
        ThreadPoolExecutor(HOGS + 1) as pool,
    ):
        hogs.await_displaced(uploads, kept=CONNECTIONS)
        served = pool.submit(behave, server.another(), small, done)
        try:
            list(pool.map(lambda seed: misbehave(server, seed, kernels, rounds), range(HOGS)))
        finally:
            done.set()
        assert served.result() > 1
    server.session.close()
    server.await_figure("queue.pending", 0)
    server.await_figure("memory.body_bytes", 0)
    return server


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_memory_stays_within_the_limits_and_a_well_behaved_client_is_served(serve, tmp_path):
    peak = hogs.peak_bytes(mix(serve, tmp_path, rounds=2))
    print(f"{peak / MIB:.0f} MiB of {BOUND / MIB:.0f}")
    assert peak <= BOUND


@pytest.mark.threads
def test_the_mix_leaves_nothing_behind(serve, tmp_path):
    """For the sanitizers, under which memory means nothing."""
    assert mix(serve, tmp_path, rounds=1).figure("queue.executing") == 0
