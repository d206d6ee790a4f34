"""Prints what users may rely on, a line for each. Usage: surface.py ANNEAL > tests/project/surface.txt"""

import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from manual import commands, options

INCLUDE = Path(__file__).resolve().parent.parent / "include"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def declarations() -> Iterator[tuple[str, Any]]:
    """The header's own, each under its typedef's name if it has none."""
    nodes = json.loads(output("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-x", "c", INCLUDE / "anneal.h"))
    for node, after in pairwise([*nodes["inner"], nodes]):
        if (name := node.get("name") or after.get("name", "")).startswith("anneal_"):
            yield name, node


def statements(name: str, node: Any) -> Iterator[str]:
    """C that prints a declaration's lines. A struct's size follows from its last field."""
    inner, kind = node.get("inner", []), node.get("type", {}).get("qualType", "")
    if node["kind"] == "FunctionDecl" or (node["kind"] == "TypedefDecl" and "(*)" in kind):
        yield f'puts("function {name}: {kind}");'
    for item in inner:
        if item["kind"] == "EnumConstantDecl":
            yield f'printf("constant {item["name"]} = %d\\n", {item["name"]});'
        if item["kind"] == "FieldDecl":
            line = f"field {name}.{item['name']}: {item['type']['qualType']} at %zu\\n"
            yield f'printf("{line}", offsetof({name}, {item["name"]}));'
    if node["kind"] == "RecordDecl" and inner:
        yield f'printf("size {name} = %zu\\n", sizeof({name}));'


def library() -> list[str]:
    body = "\n".join(line for name, node in declarations() for line in statements(name, node))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "surface.c"
        source.write_text(f"#include <anneal.h>\n#include <stdio.h>\nint main(void) {{ {body} }}")
        output("clang", f"-I{INCLUDE}", source, "-o", source.with_suffix(""))
        return output(source.with_suffix("")).replace("_Bool", "bool").splitlines()


def command_line(anneal: str) -> Iterator[str]:
    for command, text in commands(anneal):
        yield from (f"option {command} {name}" + " VALUE" * bool(value) for name, value, _ in options(text))


def fields(name: str, schema: Any) -> Iterator[str]:
    for key, part in schema.get("properties", {}).items():
        yield f"json {name}.{key}"
        yield from fields(f"{name}.{key}", part)
    for part in [*schema.get("anyOf", []), *schema.get("allOf", []), *schema.get("oneOf", []), schema.get("items")]:
        if part:
            yield from fields(name, part)


def server(anneal: str) -> Iterator[str]:
    with subprocess.Popen([anneal, "serve", "--port=0", "--json", "--quiet"], stdout=subprocess.PIPE) as child:
        assert child.stdout
        try:
            url, direct = json.loads(child.stdout.readline())["url"], urllib.request.ProxyHandler({})
            document, metrics = (
                urllib.request.build_opener(direct).open(url + path).read() for path in ("/openapi.json", "/metrics")
            )
        finally:
            child.terminate()
    for path, methods in json.loads(document)["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)
    for name, schema in json.loads(document)["components"]["schemas"].items():
        yield from fields(name, schema)
    yield from (f"metric {line}" for line in re.findall(r"^# TYPE (.*)", metrics.decode(), re.MULTILINE))


def surface(anneal: str) -> list[str]:
    return list(dict.fromkeys([*library(), *command_line(anneal), *server(anneal)]))


if __name__ == "__main__":
    print("\n".join(surface(sys.argv[1])))
