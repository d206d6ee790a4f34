"""Past each limit on size or nesting in docs/limits.md, the refusal comes under a memory cap."""

import json
import os
import resource
import struct
import subprocess
import sys

import pytest

from support.folders import copy_folder, editing_json
from support.serving import DOUBLE, PAIR, text_of

# A sanitizer reserves far more address space than the cap.
pytestmark = [pytest.mark.heavy, pytest.mark.skipif(sys.platform != "linux", reason="macOS ignores the cap")]
CAP, MIB = 256 << 20, 1 << 20
VALIDATE, CHAT, LINT = "validate .", "run . hi --max-tokens=1", "mil lint p.mil"
SCHEMA = f"{CHAT} --json-schema=s.json"


def sparse(name, size, start=b""):
    def write(folder):
        (folder / name).write_bytes(start)
        os.truncate(folder / name, size)

    return write


def text(name, content):
    return lambda folder: (folder / name).write_text(content)


def edited(name, **fields):
    def write(folder):
        with editing_json(folder / name) as content:
            content.update(fields)

    return write


def template(source):
    return text("chat_template.jinja", source)


def branching(schema):
    """A string's schema, which comes after each of a million combinations of branches."""
    forks = [{"anyOf": [{}, {}]}] * 20
    return text("s.json", json.dumps({"type": "string", "allOf": [*forks, schema]}))


def package(folder):
    (folder / "p.mlpackage").mkdir()
    sparse("p.mlpackage/Manifest.json", 1 << 30)(folder)


def array(folder):
    text("p.mil", DOUBLE)(folder)
    sparse("x.npy", 1 << 32, b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 31))(folder)


CASES = {
    "config's size": (sparse("config.json", 1 << 32), VALIDATE, "16777216"),
    "config's nesting": (text("config.json", "[" * MIB), VALIDATE, "depth"),
    "layers": (edited("config.json", num_hidden_layers=10**9), VALIDATE, "1024"),
    "hidden size": (edited("config.json", hidden_size=2**30), VALIDATE, "262144"),
    "vocabulary": (edited("config.json", vocab_size=2**30), VALIDATE, "16777216"),
    "safetensors header": (sparse("model.safetensors", 1 << 32, struct.pack("<Q", 1 << 31)), VALIDATE, "100000000"),
    "tokenizer's size": (sparse("tokenizer.json", 1 << 32), VALIDATE, "134217728"),
    "tokenizer's nesting": (text("tokenizer.json", '{"a":' + "[" * MIB), VALIDATE, "32"),
    "template's size": (template("a" * 2 * MIB), CHAT, "1048576"),
    "template's nesting": (template("{{" + "(" * 100_000), CHAT, "200"),
    "template's recursion": (template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), CHAT, "200"),
    "template's string": (template("{{ 'ab' * 10**10 }}"), CHAT, "16 MiB"),
    "template's range": (template("{{ range(10**10) | list }}"), CHAT, "100000"),
    "schema's size": (sparse("s.json", 1 << 32), SCHEMA, "4194304"),
    "schema's nesting": (text("s.json", '{"items":' * 100_000), SCHEMA, "depth"),
    "schema's values": (text("s.json", '{"x":[' + "{}," * MIB + "{}]}"), SCHEMA, "131072"),
    "a pattern in many branches": (branching({"pattern": f"^{'a' * 4000}$"}), SCHEMA, "too large"),
    "a constant in many branches": (branching({"const": {"a" * MIB: 1}}), SCHEMA, "too large"),
    "pattern's size": (text("s.json", json.dumps({"pattern": "a" * 5000})), SCHEMA, "4096"),
    "pattern's states": (text("s.json", json.dumps({"pattern": "^((a{1000}){1000}){1000}$"})), SCHEMA, "pattern"),
    "standard input": (sparse("input", 1 << 32), "tokenize .", "64 MiB"),
    "MIL's size": (sparse("p.mil", 1 << 32), LINT, "268435456"),
    "functions": (
        text(
            "p.mil", "program(1.3) {" + "".join(f"func f{i}<ios18>({PAIR} x) {{}} -> (x);" for i in range(2000)) + "}"
        ),
        LINT,
        "1024",
    ),
    "inputs": (text("p.mil", text_of(", ".join(f"{PAIR} x{i}" for i in range(5000)), "", "x0")), LINT, "4096"),
    "axes": (text("p.mil", text_of(f"tensor<fp32, {[1] * 9}> y", "")), LINT, "8"),
    "a tensor's bytes": (text("p.mil", text_of(f"tensor<fp32, {[2**17] * 2}> y", "")), LINT, str(16 << 30)),
    "a name": (text("p.mil", text_of(f"{PAIR} {'y' * MIB}", "")), LINT, "1024"),
    "a manifest": (package, "mil lint p.mlpackage", "1048576"),
    "an array's header": (array, "mil run p.mil --input=x=x.npy", "header"),
}


@pytest.mark.parametrize(("prepare", "command", "words"), CASES.values(), ids=CASES)
def test_it_is_refused_by_name(anneal, tiny, tmp_path, prepare, command, words):
    folder = copy_folder(tiny, tmp_path / "model")
    (folder / "input").touch()
    prepare(folder)
    with (folder / "input").open("rb") as given:
        done = subprocess.run(
            [anneal, *command.split()],
            cwd=folder,
            stdin=given,
            capture_output=True,
            text=True,
            timeout=60,
            env=os.environ | {"MALLOC_ARENA_MAX": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        )
    said = (done.stdout + done.stderr).replace(",", "")
    assert done.returncode == 1 and words in said and "out of memory" not in said, said[:1000]
