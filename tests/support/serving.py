"""A running `anneal serve`, and small programs for it. Every JSON reply is checked against /openapi.json."""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import jsonschema
import numpy as np
import requests

from support.mil_text import NUMPY, WEIGHTS, Program, dtype_of


def text_of(signature, body, outputs="y"):
    """Its statements begin on line 3."""
    return f"program(1.3) {{\nfunc main<ios18>({signature}) {{\n{body}\n}} -> ({outputs});\n}}\n"


PAIR, BLOCK, SQUARE = "tensor<fp32, [2]>", "tensor<fp16, [1, 4, 1, 32]>", "tensor<fp32, [512, 512]>"


def scale(factor):
    return text_of(f"{PAIR} x", f"{PAIR} y = mul(x = x, y = fp32({factor}));")


def identity(dtype, shape):
    kind = f"tensor<{dtype}, [{shape}]>"
    return text_of(f"{kind} x", f"{kind} y = identity(x = x);")


DOUBLE = scale(2)
TWO_WAYS = text_of(f"{PAIR} a, {PAIR} b", f"{PAIR} d = sub(x = a, y = b); {PAIR} p = mul(x = a, y = b);", "d, p")
SQUARED = text_of(f"{BLOCK} x", f"{BLOCK} y = mul(x = x, y = x);")  # every backend takes it
TOTAL = text_of(
    f"state<{PAIR}> s, {PAIR} x",
    f"{PAIR} old = read_state(input = s); {PAIR} y = add(x = old, y = x); write_state(input = s, data = y);",
)
FLEXIBLE = text_of("tensor<fp32, [?]> x", "tensor<fp32, [?]> y = relu(x = x);").replace(
    " x) {",
    " x) [FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, "
    "tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>"
    '((("DefaultShapes", {{"x", [2]}}), ("RangeDims", {{"x", [[1, 3]]}})))] {',
)
ILL_TYPED = text_of(f"{PAIR} x", "tensor<fp32, [3]> y = relu(x = x);")
NOT_FOR_THE_ANE = text_of(f"{BLOCK} x", f"{BLOCK} y = cumsum(x = x, axis = int32(3));")
# It takes far longer than any test waits, yet can stop after each product.
ENDLESS = text_of(
    f"{PAIR} x",
    f"tensor<fp32, [1, 2]> row = reshape(x = x, shape = tensor<int32, [2]>([1, 2]));\n"
    f"{SQUARE} m0 = tile(x = row, reps = tensor<int32, [2]>([512, 256]));\n"
    + "".join(f"{SQUARE} m{i + 1} = matmul(x = m{i}, y = m0);\n" for i in range(10000))
    + "fp32 y = reduce_sum(x = m10000);",
)


def weighted(vector):
    """y = x + vector, from a weight file: the text, and the file's bytes."""
    program, kind = Program(), f"tensor<fp32, [{len(vector)}]>"
    blob = program.blob(np.asarray(vector, np.float32), "fp32")
    text = text_of(f"{kind} x", f"{kind} w = const()[val = {kind}({blob})]; {kind} y = add(x = x, y = w);")
    return text, np.array([1, 2], "<u4").tobytes() + bytes(program.weights[8:])


def weighted_fields(vector):
    text, file = weighted(vector)
    return {"mil": text, "weights": {WEIGHTS: encoded(file)}}


def encoded(data):
    return base64.b64encode(data).decode()


def tensor(array, name=None):
    array = array if isinstance(array, np.ndarray) else np.array(array, np.float32)
    return {"name": name, "dtype": dtype_of(array), "shape": array.shape, "data": encoded(array.tobytes())}


def array_of(item):
    data = base64.b64decode(item["data"], validate=True)
    assert len(data) == item["byte_length"]
    return np.frombuffer(data, NUMPY[item["dtype"]]).reshape(item["shape"])


def lists_of(reply):
    return {item["name"]: array_of(item).tolist() for item in reply["outputs"]}


X = {"inputs": [tensor([1, 2])]}
ZEROS = {"inputs": [tensor([0, 0])]}


CHAT, HELLO = "/v1/chat/completions", {"messages": [{"role": "user", "content": "Hello"}]}


def events_of(reply):
    """The data of a stream's events, or its lines. An event's name must be its type."""
    assert reply.status_code == 200, reply.text
    text = reply.content.decode()
    if reply.headers["Content-Type"] == "application/x-ndjson":
        return [json.loads(line) for line in text.split("\n")[:-1]]
    assert reply.headers["Content-Type"] == "text/event-stream" and text.endswith("\n\n")
    parts = [re.fullmatch(r"(?:event: (\w+)\n)?data: (.*)", event).groups() for event in text.split("\n\n")[:-1]]
    events = [data if data == "[DONE]" else json.loads(data) for _, data in parts]
    assert all(event["type"] == name for (name, _), event in zip(parts, events, strict=True) if name)
    return events


def eventually(condition):
    until = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < until, "it did not happen in a minute"
        time.sleep(0.005)
    return found


class Client:
    def __init__(self, url, document=None):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False  # no proxy
        self.port = int(url.rpartition(":")[2])
        self.document = document or self.session.get(f"{url}/openapi.json").json()

    def another(self):
        """For another thread."""
        return Client(self.url, self.document)

    def send(self, method, path, body=None, **more):
        reply = self.session.request(method, self.url + path, json=body, timeout=120, **more)
        if reply.headers["Content-Type"] == "application/json" and method != "HEAD":
            self.check(method.lower(), path.partition("?")[0], reply)
        return reply

    def check(self, method, path, reply):
        for pattern, operations in self.document["paths"].items():
            if method in operations and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path):
                schema = operations[method]["responses"][str(reply.status_code)]["content"]["application/json"][
                    "schema"
                ]
                jsonschema.Draft202012Validator(schema | {"components": self.document["components"]}).validate(
                    reply.json()
                )
                return

    def call(self, method, path, body=None, status=200, **more):
        reply = self.send(method, path, body, **more)
        assert reply.status_code == status, reply.text[:2000]
        return reply.json()["error"] if status >= 400 else reply.json()

    def get(self, path, **more):
        return self.call("GET", path, **more)

    def post(self, path, body=None, **more):
        return self.call("POST", path, body, **more)

    def delete(self, path, **more):
        return self.call("DELETE", path, **more)

    def kernel(self, mil, **fields):
        return "/raw/kernels/" + self.post("/raw/kernels", {"mil": mil, **fields})["kernel_id"]

    def model(self, name, mil, **fields):
        return "/models/" + self.post("/models", {"name": name, "mil": mil, **fields})["name"]

    def run(self, kernel, *inputs):
        route = "/run" if kernel.startswith("/models") else "/eval"
        return lists_of(self.post(kernel + route, {"inputs": [tensor(each) for each in inputs]}))

    def submit(self, kernel, body=X, **more):
        return "/submissions/" + self.post(f"{kernel}/eval-async", body, status=202, **more)["submission_id"]

    def outcome(self, submission):
        eventually(lambda: self.get(submission)["state"] not in ("queued", "executing"))
        return self.get(submission)

    def figure(self, name):
        group, _, key = name.partition(".")
        return self.get("/v1/resources")[group][key]

    def await_figure(self, name, value):
        eventually(lambda: self.figure(name) == value)

    def occupy(self):
        """Starts an evaluation that holds the CPU until its submission is cancelled."""
        kernel = self.kernel(ENDLESS)
        submission = self.submit(kernel, ZEROS)
        self.delete(kernel)
        eventually(lambda: self.get(submission)["state"] == "executing")
        return submission

    @contextmanager
    def occupied(self):
        submission = self.occupy()
        try:
            yield
        finally:
            assert self.delete(submission)["state"] == "cancelled"

    def connect(self, first=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(first)
        return connection

    def begin(self, path, body):
        """Sends a request, and gives its socket without waiting."""
        text = json.dumps(body).encode()
        return self.connect(
            b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(text), text)
        )


def status_on(connection):
    with connection, connection.makefile("rb") as lines:
        return int(lines.readline().split()[1])


class Process:
    killed = False

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)  # its other threads run on until one has taken the signal
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Daemon(Process):
    def __init__(self, command, variables):
        self.errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self.errors,
        )
        with self.process.stdout as output:
            line = output.readline()
        assert line, self.said()
        self.announced = json.loads(line)

    def said(self):
        self.errors.seek(0)
        return self.errors.read()

    def stop(self):
        """A sanitizer or the test double fails the exit if anything was left behind."""
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(120) == 0 or self.killed, self.said()[-8000:]
        finally:
            self.process.kill()


class Server(Client, Daemon):
    def __init__(self, program, *options, **variables):
        Daemon.__init__(self, [program, "serve", "--json", *options], {"ANNEAL_PORT": "0"} | variables)
        Client.__init__(self, self.announced["url"].replace("0.0.0.0", "127.0.0.1"))


class Worker(Daemon):
    def __init__(self, program, *options, **variables):
        super().__init__([program, "worker", "--json", "--threads=1", "--drain-timeout=0", *options], variables)
        self.id, self.backend = self.announced.get("id"), f"remote:{self.announced.get('address')}"
