"""Checks of how src/ is put together. Each yields one line for each violation, with paths relative to src/."""

import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path

SUFFIXES = (".c", ".h", ".inc", ".inl", ".cpp", ".hpp")
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# These are compiled once for each instruction set, and each set gives the same names its own meaning.
PER_INSTRUCTION_SET = ("kernels/simd/", "kernels/body/")


def sources(src, suffixes=SUFFIXES):
    return {str(path.relative_to(src)): path for path in sorted(src.rglob("*")) if path.suffix in suffixes}


# ---- Reading C ----

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
TOKEN = re.compile(r"\w+|\S")


def blank(pattern, text):
    return pattern.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


def tokens(path):
    """The file's (token, line) pairs, without comments, literals and the preprocessor's lines."""
    lines = blank(DIRECTIVE, blank(NOT_CODE, path.read_text())).split("\n")
    return [(token, number) for number, line in enumerate(lines, 1) for token in TOKEN.findall(line)]


# ---- Circles ----


def shortest_circle(edges, start):
    paths, seen = [[start]], set()
    for path in paths:
        for target in sorted(edges.get(path[-1], ())):
            if target == start:
                return [*path, start]
            if target not in seen:
                seen.add(target)
                paths.append([*path, target])
    return None


def circles(edges):
    """Enough circles to show every node that lies on one."""
    shown = set()
    for start in sorted(edges):
        circle = None if start in shown else shortest_circle(edges, start)
        if circle:
            shown.update(circle)
            yield circle


def include_circles(src):
    edges = {name: INCLUDE.findall(path.read_text()) for name, path in sources(src).items()}
    for circle in circles(edges):
        yield "a circle of includes: " + " -> ".join(circle)


# ---- What the objects define and use ----


def compile_commands(src, build):
    """The arguments and the working directory with which the build compiles each source under src/."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        if path.is_relative_to(src):
            arguments = entry.get("arguments") or shlex.split(entry["command"])
            commands.setdefault(str(path.relative_to(src)), (arguments, Path(entry["directory"])))
    return commands


@dataclass
class Symbols:
    """What one source's object exports, and which names its code and its tables refer to."""

    functions: set = field(default_factory=set)
    data: set = field(default_factory=set)
    in_code: set = field(default_factory=set)
    in_tables: set = field(default_factory=set)


def lines_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed; is the build complete? {result.stderr[:500]}")
    return result.stdout.splitlines()


def plain(symbol):
    return symbol.removeprefix("_") if sys.platform == "darwin" else symbol


@cache
def symbols(src, build):
    objects = {
        str(folder / arguments[arguments.index("-o") + 1]): name
        for name, (arguments, folder) in compile_commands(src, build).items()
    }
    found = {name: Symbols() for name in objects.values()}
    for line in lines_of("nm", "-A", "-P", "-g", *objects):
        path, symbol, kind = re.match(r"(.+): (\S+) (\S)", line).groups()
        if kind == "T":
            found[objects[path]].functions.add(plain(symbol))
        elif kind in "BCDRS" and not plain(symbol).startswith("_"):  # the others are a sanitizer's
            found[objects[path]].data.add(plain(symbol))

    for line in lines_of("objdump", "-r", *objects):
        if heading := re.match(r"(.+):\s+file format", line):
            current = found[objects[heading[1]]]
        elif heading := re.match(r"RELOCATION RECORDS FOR \[(.+)\]", line):
            used = current.in_code if "text" in heading[1] else current.in_tables
        elif relocation := re.match(r"[0-9a-f]+ +\S+ +(\w+)", line):
            used.add(plain(relocation[1]))
    return found


def call_circles(src, build):
    """A pointer in a table is no call, so files that truly recurse may do it through a table."""
    found = symbols(src, build)
    owners = {symbol: name for name, own in found.items() for symbol in own.functions}
    edges = defaultdict(dict)
    for name, own in found.items():
        for symbol in sorted((own.in_code & owners.keys()) - own.functions):
            edges[name].setdefault(owners[symbol], symbol)
    for circle in circles(edges):
        steps = [f" -({edges[caller][callee]})-> {callee}" for caller, callee in pairwise(circle)]
        yield "a circle of calls: " + circle[0] + "".join(steps)


def exports_outside_their_header(src, build):
    """x.h must declare all that x.c exports, with three exceptions.

    `main` has no header. What implements the public API is declared in anneal.h. And the rows of a table (an
    architecture, a kernel set, a command, an operation) are declared with the table, which is their only user: these
    are the names that other files' tables hold and their code does not use, and all of a file that exports only data.
    """
    found = symbols(src, build)
    in_code = {symbol for own in found.values() for symbol in own.in_code - own.functions - own.data}
    in_tables = {symbol for own in found.values() for symbol in own.in_tables - own.functions - own.data}
    for name, own in sorted(found.items()):
        if not own.functions or not name.endswith(".c"):
            continue
        header = (src / name).with_suffix(".h")
        declared = set(TOKEN.findall(blank(NOT_CODE, header.read_text()))) if header.exists() else set()
        others = (own.functions | own.data) - declared - (in_tables - in_code) - {"main"}
        missing = sorted(symbol for symbol in others if not symbol.startswith("anneal_"))
        if missing:
            yield f"{name} exports what {header.name} does not declare: {', '.join(missing)}"


# ---- Types and headers ----


def defined_types(path):
    """The names that the file gives a meaning. `typedef struct x x;` only announces one."""
    text = " ".join(token for token, _ in tokens(path))
    names = set(re.findall(r"\b(?:struct|union|enum) (an_\w+) \{", text))
    flattened = 1
    while flattened:
        text, flattened = re.subn(r"\{[^{}]*\}", "@", text)
    for declaration in re.findall(r"\btypedef ([^;]*) ;", text):
        declaration = re.sub(r" __attribute__ .*| \[.*", "", declaration)
        if not re.fullmatch(r"(?:struct|union) (\w+) \1", declaration):
            named = re.search(r"\( \* (\w+) \)|(\w+) \((?! \*)|(\w+)$", declaration)
            names.add(named[named.lastindex])
    return {name for name in names if name.startswith("an_")}


def backend_handles(src):
    """The opaque types of the backends' interface, such as an_exec. Each backend completes them in its own way."""
    interface = "".join(path.read_text() for path in src.glob("backend/*.h"))
    return set(re.findall(r"typedef struct (an_\w+) \1;", interface))


def types_defined_twice(src):
    places = defaultdict(list)
    for name, path in sources(src).items():
        if not name.startswith(PER_INSTRUCTION_SET):
            for type_name in defined_types(path):
                places[type_name].append(name)
    handles = backend_handles(src)
    for type_name, names in sorted(places.items()):
        one_in_each_backend = len({name.split("/")[1] for name in names if name.startswith("backend/")}) == len(names)
        if len(names) > 1 and not (type_name in handles and one_in_each_backend):
            yield f"{type_name} is defined in {' and '.join(names)}"


def headers_that_clash(src, build):
    """Compiles every C header in one translation unit."""
    commands = [arguments for name, (arguments, _) in compile_commands(src, build).items() if name.endswith(".c")]
    paths = {}  # in their order, once each
    for arguments in commands:
        for flag, value in pairwise(arguments):
            if flag in ("-isystem", "-isysroot"):
                paths[flag + value] = None
            elif flag.startswith("-I"):
                paths[flag] = None
    unit = "".join(f'#include "{name}"\n' for name in sources(src, [".h"]) if not name.startswith(PER_INSTRUCTION_SET))
    command = [commands[0][0], "-std=gnu11", "-fsyntax-only", "-Werror", "-Wno-implicit-int", *paths]
    result = subprocess.run([*command, "-x", "c", "-"], input=unit, capture_output=True, text=True, check=False)
    if result.returncode:
        errors = [line for line in result.stderr.replace(f"{src}/", "").splitlines() if "error: " in line]
        yield from errors or [result.stderr]


# ---- The comma operator ----

CONTROL = ("if", "while", "switch", "for")
KEYWORDS = (*CONTROL, "return", "else", "do", "case", "goto")
QUALIFIERS = ("*", "const", "restrict", "volatile")


def is_name(token):
    return token.isidentifier() and token not in KEYWORDS


def is_declaration(words):
    """A declaration begins with two names, with at most stars and qualifiers between them."""
    if words[0] in ("const", "static", "struct", "union", "enum", "_Alignas", "_Atomic"):
        return True
    rest = [word for word in words[1:] if word not in QUALIFIERS]
    return is_name(words[0]) and bool(rest) and is_name(rest[0])


def comma_lines(path):
    """Follows the brackets. A comma is the operator in a statement, a condition, a subscript or plain parentheses."""
    inside, statement = ["list"], []
    previous = closed = ""
    for token, line in tokens(path):
        context = inside[-1]
        if token == "(":
            if previous in CONTROL:
                inside.append("for" if previous == "for" else "condition")
            elif previous == "__attribute__" or context == "attribute":
                inside.append("attribute")
            else:
                inside.append("arguments" if is_name(previous) or previous in (")", "]") else "expression")
        elif token == "[":
            inside.append("expression")
        elif token == "{":
            after_head = previous == ")" and closed != "expression"  # otherwise a cast opens a compound literal
            inside.append("block" if after_head or (context == "block" and not statement) else "list")
        elif token in ")]}":
            closed = inside.pop()
        elif token == ",":
            in_statement = context == "block" and not is_declaration(statement)
            if in_statement or context in ("condition", "expression"):
                yield line

        ends_head = token == ")" and closed in ("for", "condition")
        ends_label = token == ":" and "?" not in statement
        ends_block = token == "}" and closed == "block"
        if inside[-1] == "block":
            if ends_head or ends_label or ends_block or token in (";", "{", "else", "do"):
                statement = []
            else:
                statement.append(token)
        elif context == "block":
            statement.append(token)
        previous = token


def comma_operators(src):
    """Outside a `for` head or a macro's definition. C++ is left out, since a scan cannot tell its templates apart."""
    for name, path in sources(src, [".c", ".h", ".inc", ".inl"]).items():
        for line in sorted(set(comma_lines(path))):
            yield f"{name}:{line} uses the comma operator"
