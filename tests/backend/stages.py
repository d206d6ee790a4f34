"""Language models as MIL text, and the driver that shows what each stage makes of them."""

import subprocess

import numpy as np

from support.mil_text import Data, Program

T, R = "s0", "s1"


def drive(build, *arguments, status=0):
    command = [build / "tests/backend/drive_stages", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def steps(build, path, count, *outputs, backend="cpu", threads=1, chunk=None):
    """For each token, its logits and then the named outputs."""
    text = drive(build, "steps", path, backend, threads, chunk or count, count, *outputs)
    return np.array([[float.fromhex(word) for word in line.split()] for line in text.splitlines()], np.float32)


class Model:
    """A function with a language model's inputs. By default a value is fp32, with a row for each token."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.program = Program()
        self.main = self.program.function()
        self.tokens = self.main.input("tokens", "int32", [T])
        self.positions = self.main.input("positions", "int32", [T])
        self.rows = self.main.input("rows", "int32", [R])
        self.kinds = {}

    def op(self, name, shape, dtype="fp32", /, rows=T, **arguments):
        return self.main.op(name, (dtype, [rows, *shape]), **arguments)

    def like(self, name, value, /, **arguments):
        return self.main.op(name, (value.dtype, value.shape), **arguments)

    def weight(self, name, *shape, scale=None):
        array = self.random.normal(size=shape) * (scale or shape[-1] ** -0.5)
        return self.main.const(array.astype(np.float32), blob=True, name=name)

    def embed(self, table):
        constant = self.main.const(table, blob=True, name="table")
        return self.op("gather", table.shape[1:], x=constant, indices=self.tokens)

    def reshape(self, x, *shape):
        return self.op("reshape", shape, x.dtype, x.shape[0], x=x, shape=Data([-1, *shape]))

    def linear(self, name, x, outputs, named=None, bias=False):
        weight = self.weight(name, outputs, x.shape[-1])
        vector = self.weight(f"{name}_bias", outputs) if bias else None
        return self.op("linear", [outputs], rows=x.shape[0], x=x, weight=weight, bias=vector, named=named)

    def norm(self, name, x):
        return self.like("rms_norm", x, x=x, gamma=self.weight(name, x.shape[-1], scale=1), epsilon=1e-5)

    def rope(self, x):
        frequencies = np.float32(0.7) ** np.arange(x.shape[-1] // 2, dtype=np.float32)
        return self.like("rope", x, x=x, positions=self.positions, frequencies=frequencies, scale=1.25)

    def cache(self, name, kv_heads, size, kind="paged", length=512):
        self.kinds[name] = kind
        return self.main.input(name, "fp16", [length, 2, kv_heads, size], state=True)

    def attend(self, query, key, value, cache):
        arguments = {"query": query, "key": key, "value": value, "cache": cache, "positions": self.positions}
        return self.like("attention", query, **arguments, scale=0.3)

    def pick(self, x, named=None):
        return self.op("gather", x.shape[1:], x.dtype, R, x=x, indices=self.rows, named=named)

    def layer(self, x, branch_scale=None, kind="paged"):
        """Qwen3's, with four heads of 8 over two key-value heads."""

        def add(x, branch):
            scaled = self.like("mul", branch, x=branch, y=branch_scale) if branch_scale else branch
            return self.like("add", x, x=x, y=scaled)

        normed = self.norm("input_norm", x)
        flat = [
            self.linear(name, normed, 8 * heads, bias=name == "v") for name, heads in (("q", 4), ("k", 2), ("v", 2))
        ]
        query, key, value = (self.reshape(part, part.shape[1] // 8, 8) for part in flat)
        query, key = self.rope(self.norm("q_norm", query)), self.rope(self.norm("k_norm", key))
        mixed = self.attend(query, key, value, self.cache("cache", 2, 8, kind))
        x = add(x, self.linear("o", self.reshape(mixed, 32), x.shape[1]))
        normed = self.norm("mlp_norm", x)
        gate, up = self.linear("gate", normed, 40), self.linear("up", normed, 40)
        inner = self.like("mul", up, x=self.like("silu", gate, x=gate), y=up)
        return add(x, self.linear("down", inner, x.shape[1]))

    def write(self, folder, *outputs):
        self.main.outputs = list(outputs)
        path = self.program.write(folder)
        text = path.read_text()
        for name, kind in self.kinds.items():
            text = text.replace(f"]>> {name}", f"]>, {kind}> {name}")
        path.write_text(text)
        return path
