"""`anneal worker --listen`, and the backend remote:HOST:PORT."""

import hashlib
import hmac
import json
import os
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.redis_server import free_port
from support.serving import (
    DOUBLE,
    ENDLESS,
    ILL_TYPED,
    NOT_FOR_THE_ANE,
    SQUARED,
    TOTAL,
    TWO_WAYS,
    ZEROS,
    X,
    eventually,
    tensor,
    weighted_fields,
)

pytestmark = pytest.mark.threads
LISTEN, SECRET = "--listen=127.0.0.1:0", "correct horse battery staple"


class Link:
    """A client written from docs/fleet.md."""

    def __init__(self, worker, secret=None):
        self.socket = socket.create_connection(("127.0.0.1", int(worker.backend.rpartition(":")[2])), timeout=60)
        self.file = self.socket.makefile("rb")
        self.greeting = self.hear()[0]
        if secret is not None:
            text = f"{self.greeting['challenge']} {'0' * 64}"
            client, worker = (
                hmac.new(secret.encode(), f"{role} {text}".encode(), hashlib.sha256) for role in ("client", "worker")
            )
            assert self.ask({"challenge": "0" * 64, "proof": client.hexdigest()})[0] == {"proof": worker.hexdigest()}

    def say(self, head, data=b"", version=1):
        packet = json.dumps(head).encode() + b"\0" + data
        self.socket.sendall(b"ANL" + struct.pack("<BI", version, len(packet)) + packet)

    def hear(self):
        """None once the worker has closed it."""
        try:
            start = self.file.read(8)
        except ConnectionResetError:
            return None
        if not start:
            return None
        assert start[:4] == b"ANL\1"
        head, _, data = self.file.read(struct.unpack("<I", start[4:])[0]).partition(b"\0")
        return self.hear() if b'"working"' in head else (json.loads(head), data)

    def ask(self, head, data=b""):
        self.say(head, data)
        return self.hear()

    def compile(self, text):
        return self.ask({"op": "compile", "mil": len(text)}, text.encode())[0]

    def begin(self, values, state=0):
        pair = {"op": "evaluate", "state": state, "tensors": [{"dtype": "fp32", "shape": [2]}]}
        self.say(pair, struct.pack("<2f", *values))

    def close(self):
        self.file.close(), self.socket.close()


def mil_run(anneal, folder, backend, **variables):
    (folder / "p.mil").write_text(DOUBLE)
    np.save(folder / "x.npy", np.float32([1, 2]))
    command = [anneal, "mil", "run", "p.mil", "--input=x=x.npy", "--output=out", f"--backend={backend}", "--json"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=os.environ | variables)


def test_the_command_line_uses_a_worker_and_the_secret_never_crosses(anneal, work, tmp_path):
    worker, seen = work(LISTEN, ANNEAL_WORKER_SECRET=SECRET), bytearray()

    def copy(source, sink):
        while data := source.recv(65536):
            seen.extend(data), sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    def tap(listener):
        with listener.accept()[0] as near, socket.create_connection(worker.announced["address"].split(":")) as far:
            back = threading.Thread(target=copy, args=[far, near])
            back.start(), copy(near, far), back.join()

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        name, tapping = f"remote:127.0.0.1:{listener.getsockname()[1]}", pool.submit(tap, listener)
        done = mil_run(anneal, tmp_path, name, ANNEAL_WORKER_SECRET=SECRET)
        tapping.result()
    assert json.loads(done.stdout)["backend"] == name and np.load(tmp_path / "out/y.npy").tolist() == [2, 4]
    assert b"func main" in seen and b"horse" not in seen and SECRET.encode().hex().encode() not in seen
    refused = mil_run(anneal, tmp_path, worker.backend, ANNEAL_WORKER_SECRET="another")
    assert refused.returncode == 1 and "different secrets" in refused.stderr


def test_an_absent_worker_is_an_error_or_an_announced_fallback(anneal, tmp_path):
    name = f"remote:127.0.0.1:{free_port()}"
    alone = mil_run(anneal, tmp_path, name)
    assert alone.returncode == 1 and f"{name}: cannot connect" in alone.stderr
    report = json.loads(mil_run(anneal, tmp_path, f"{name},cpu").stdout)
    assert report["backend"] == "cpu" and report["fallbacks"][0]["from"] == name
    assert "remote:HOST:PORT" in mil_run(anneal, tmp_path, "remote:nowhere").stderr


def test_a_language_model_is_refused(anneal, tiny):
    command = [anneal, "run", tiny, "hi", f"--backend=remote:127.0.0.1:{free_port()}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "it runs MIL programs" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "either --listen or --redis"),
        ([LISTEN, "--redis=redis://127.0.0.1:1"], "either --listen or --redis"),
        (["--listen=7000"], "expected HOST:PORT"),
        (["--listen=0.0.0.0:0"], "set ANNEAL_WORKER_SECRET"),
        ([LISTEN, "--backend=remote:127.0.0.1:1"], "only its own machine's"),
        (["--redis=rediss://127.0.0.1:1"], "through a tunnel"),
        (["--redis=redis://:hunter2@127.0.0.1:1/zero"], "a Redis address is"),
    ],
)
def test_wrong_usage(anneal, options, words):
    done = subprocess.run([anneal, "worker", *options], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and words in done.stderr and "hunter2" not in done.stderr


def test_kernels_pipelines_and_comparisons(work, serve):
    name = work(LISTEN).backend
    server = serve(f"--remotes={name}")
    vector = np.arange(100_000, dtype=np.float32)
    kernel = server.post("/raw/kernels", weighted_fields(vector) | {"backend": name})
    assert kernel["backend"] == name
    assert server.run(f"/raw/kernels/{kernel['kernel_id']}", vector) == {"y": (2 * vector).tolist()}
    assert server.run(server.kernel(TWO_WAYS, backend=f"{name}/cpu"), [5, 6], [1, 2]) == {"d": [4, 4], "p": [5, 12]}
    steps = [{"mil": DOUBLE, "backend": name, "inputs": ["x"]}, {"mil": DOUBLE, "inputs": ["0.y"]}]
    chained = server.post("/pipeline?format=values", {"inputs": [tensor([1, 2], "x")], "steps": steps})
    assert chained["outputs"][0]["values"] == [4, 8] and [s["backend"] for s in chained["steps"]] == [name, "cpu"]
    for route in ("/mlx/compare", "/mlx/diff"):
        assert server.post(route, {"backends": [name, "cpu"]})["agree"]
    stranger = server.post("/raw/kernels", {"mil": DOUBLE, "backend": f"remote:127.0.0.1:{free_port()}"}, status=400)
    assert "not started with" in stranger["message"]


def test_the_neural_engine_there_and_its_gate(work, serve, double):
    name = work(LISTEN, "--backend=ane,cpu", program=double.anneal, **double.variables("m4")).backend
    server = serve(f"--remotes={name}")
    assert server.post("/mlx/compare", {"mil": SQUARED, "backends": [f"{name}/ane", "cpu"]})["agree"]
    refused = server.post("/raw/kernels", {"mil": NOT_FOR_THE_ANE, "backend": f"{name}/ane"}, status=422)
    assert "cumsum" in refused["message"]
    (warning,) = server.post("/raw/kernels", {"mil": NOT_FOR_THE_ANE, "backend": name})["warnings"]
    assert warning["rule"] == "remote-fallback" and "on cpu, not ane" in warning["message"]


def test_each_kernel_has_its_own_state_there(work, serve):
    server = serve(f"--backend={work(LISTEN).backend}")
    first, second = server.kernel(TOTAL), server.kernel(TOTAL)
    assert [server.run(each, [1, 2])["y"] for each in (first, first, second)] == [[1, 2], [2, 4], [1, 2]]
    server.post(f"{first}/reset")
    assert [server.run(each, [1, 2])["y"] for each in (first, second)] == [[1, 2], [2, 4]]


def test_a_worker_that_dies_in_a_call_and_comes_back(work, serve):
    listen = f"--listen=127.0.0.1:{free_port()}"
    worker = work(listen)
    server = serve(f"--backend={worker.backend}")
    plain, total = server.kernel(DOUBLE), server.kernel(TOTAL)
    server.run(total, [1, 2])
    submission = server.occupy()
    worker.kill()
    error = server.outcome(submission)["error"]
    assert error["code"] == "device_failed" and f"{worker.backend}: the connection was lost" in error["message"]
    assert "cannot connect" in server.post(f"{plain}/eval", X, status=503)["message"]
    work(listen)
    assert server.run(plain, [1, 2]) == {"y": [2, 4]}
    assert "state was lost" in server.post(f"{total}/eval", X, status=502)["message"]
    server.post(f"{total}/reset")
    assert server.run(total, [1, 2]) == {"y": [1, 2]}


def test_a_deadline_stops_the_work_there_and_a_silent_worker_times_out(work, serve):
    worker = work(LISTEN)
    server, hasty = (serve(f"--backend={worker.backend}", ANNEAL_REMOTE_TIMEOUT_MS=ms) for ms in ("60000", "1500"))
    server.post(f"{server.kernel(ENDLESS)}/eval", ZEROS, headers={"X-Deadline-Ms": "200"}, status=504)
    kernel = hasty.kernel(DOUBLE)
    assert hasty.run(kernel, [1, 2]) == {"y": [2, 4]}
    with worker.paused():
        assert "no answer for 1.5 s" in hasty.post(f"{kernel}/eval", X, status=502)["message"]
    assert hasty.run(kernel, [1, 2]) == {"y": [2, 4]}


def test_the_worker_has_its_own_gate_and_admission_and_frees_what_a_lost_client_held(work):
    worker = work(LISTEN, "--max-pending=1", "--max-kernels=2", ANNEAL_WORKER_SECRET=SECRET)
    busy, other, third = (Link(worker, SECRET) for _ in range(3))
    assert "tensor<fp32, [3]>" in other.compile(ILL_TYPED)["message"]
    assert busy.compile(ENDLESS) == other.compile(DOUBLE) == {"backend": "cpu"}
    assert "which is its limit" in third.compile(DOUBLE)["message"]
    busy.begin([0, 0])
    assert b"working" in busy.file.peek()
    other.begin([1, 2])
    assert "queue is full" in other.hear()[0]["message"]
    busy.close()
    eventually(lambda: third.compile(DOUBLE) == {"backend": "cpu"})
    other.begin([1, 2])
    assert other.hear()[1] == struct.pack("<2f", 2, 4)
    other.close(), third.close()
    eventually(lambda: "kernels_left=0" in worker.said())


def test_a_state_changes_only_when_the_outputs_were_taken(work):
    link = Link(work(LISTEN), "")
    link.compile(TOTAL)
    for verdict, expected in [("commit", 1), ("cancel", 2), ("commit", 2), ("commit", 3)]:
        link.begin([1, 1], state=7)
        assert link.hear()[1] == struct.pack("<2f", expected, expected)
        link.say({"op": verdict})
    link.close()


def test_bad_frames(work):
    worker = work(LISTEN, "--max-frame=8K", "--max-connections=8", ANNEAL_WORKER_SECRET=SECRET)
    assert "different secrets" in Link(worker).ask({"op": "compile", "mil": len(DOUBLE)}, DOUBLE.encode())[0]["message"]
    for start in [b"GET / HTTP/1.1\r\n\r\n", b"ANL\2\0\0\0\0", b"ANL\1\xff\xff\xff\xff", b"ANL\1\3\0\0\0abc"]:
        link = Link(worker)
        link.socket.sendall(start)
        assert link.hear() is None
    link = Link(worker, SECRET)
    for head, words in [
        ({"op": "dance"}, "does not know"),
        ({"op": "evaluate"}, "no program"),
        ({"op": "compile", "mil": 5}, "longer than its bytes"),
        ({"op": "compile", "mil": -1}, "longer than its bytes"),
        (
            {"op": "compile", "mil": 0, "weights": [{"name": "w", "dtype": "uint8", "shape": [2**31 - 1] * 3}]},
            "malformed",
        ),
        ({"op": "compile", "mil": 0, "backend": worker.backend}, "not started with"),
    ]:
        assert words in link.ask(head)[0]["message"]
    assert "past the limit of" in link.ask({"op": "compile"}, bytes(100_000))[0]["message"] and link.hear() is None
    links = [Link(worker) for _ in range(9)]
    assert "as many connections" in links[-1].greeting["message"]


def test_a_greeting_that_trickles_is_dropped(work):
    host, port = work(LISTEN).announced["address"].split(":")
    with socket.create_connection((host, int(port)), timeout=60) as stranger, pytest.raises(ConnectionError):
        stranger.sendall(b"ANL\x01" + (1000).to_bytes(4, "little"))
        for _ in range(300):
            stranger.sendall(b" ")
            time.sleep(0.1)
