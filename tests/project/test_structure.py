"""The rules for how src/ is put together. Each is also tried on a small tree that breaks it."""

import json
import subprocess
from pathlib import Path

import pytest

from support import structure

SRC = Path(__file__).resolve().parents[2] / "src"

pytestmark = pytest.mark.heavy


@pytest.fixture
def plant(tmp_path):
    """Writes a tree, compiles its C files, and gives its src/ and its build folder."""

    def planted(files):
        src, build = tmp_path.resolve() / "src", tmp_path.resolve()
        for name, text in files.items():
            (src / name).parent.mkdir(parents=True, exist_ok=True)
            (src / name).write_text(text)
        entries = []
        for number, path in enumerate(sorted(src.rglob("*.c"))):
            command = ["cc", f"-I{src}", "-fPIC", "-o", f"{number}.o", "-c", str(path)]
            subprocess.run(command, cwd=build, check=True)
            entries.append({"directory": str(build), "file": str(path), "arguments": command})
        (build / "compile_commands.json").write_text(json.dumps(entries))
        return src, build

    return planted


def test_no_calls_between_files_go_round_in_a_circle(build):
    assert list(structure.call_circles(SRC, build)) == []


def test_a_circle_of_calls_is_found_unless_it_goes_through_a_table(plant):
    tree = {
        "a.c": "void b(void); void a(void) { b(); }",
        "b.c": "void c(void); void b(void) { c(); }",
        "c.c": "void a(void); void c(void) { a(); }",
        "table.c": "void row(void); void (*table[])(void) = {row}; void run(int i) { table[i](); }",
        "row.c": "void run(int); void row(void) { run(0); }",
    }
    assert list(structure.call_circles(*plant(tree))) == ["a circle of calls: a.c -(b)-> b.c -(c)-> c.c -(a)-> a.c"]


def test_every_file_has_its_exports_in_its_own_header(build):
    assert list(structure.exports_outside_their_header(SRC, build)) == []


def test_an_export_that_its_header_lacks_is_found(plant):
    tree = {
        "a.h": "void declared(void); /* hidden */",
        "a.c": "int count = 1; void declared(void) {} void hidden(void) {}",
        "headless.c": "void lonely(void) {}",
        "api.c": "void anneal_free(void) {}",
        "data.c": "const int family = 1;",
        "rows.c": "void row(void) {} void also_called(void) {}",
        "main.c": "void row(void), also_called(void); void (*table[])(void) = {row, also_called};"
        "int main(void) { also_called(); }",
    }
    assert list(structure.exports_outside_their_header(*plant(tree))) == [
        "a.c exports what a.h does not declare: count, hidden",
        "headless.c exports what headless.h does not declare: lonely",
        "main.c exports what main.h does not declare: table",
        "rows.c exports what rows.h does not declare: also_called",
    ]


def test_no_type_is_defined_twice():
    assert list(structure.types_defined_twice(SRC)) == []


@pytest.mark.parametrize(
    "definition",
    [
        "typedef struct { struct { int x; } inner; } an_twice;",
        "struct an_twice { int x; };",
        "typedef enum { ONE, TWO } an_twice;",
        "typedef int an_twice[4];",
        "typedef void (*an_twice)(int x);",
        "typedef void *an_twice(int x);",
    ],
)
def test_a_type_that_is_defined_twice_is_found(plant, definition):
    announced = "typedef struct an_twice an_twice; /* typedef int an_twice; */"
    src, _ = plant({"a.h": "typedef int an_twice;", "b.hpp": definition, "c.h": announced})
    assert list(structure.types_defined_twice(src)) == ["an_twice is defined in a.h and b.hpp"]


def test_each_backend_may_complete_a_handle_once(plant):
    completed = "struct an_exec { int x; };"
    tree = {"backend/backend.h": "typedef struct an_exec an_exec;"}
    src, _ = plant(tree | {"backend/cpu/a.h": completed, "backend/mlx/a.hpp": completed})
    assert list(structure.types_defined_twice(src)) == []
    plant({"backend/cpu/b.h": completed})
    assert len(list(structure.types_defined_twice(src))) == 1


def test_all_headers_compile_together(build):
    assert list(structure.headers_that_clash(SRC, build)) == []


def test_headers_that_clash_are_found(plant):
    (found,) = structure.headers_that_clash(*plant({"a.h": "void an_x(void);", "b.h": "enum { an_x };", "c.c": ""}))
    assert found.startswith("b.h:1:") and "an_x" in found


def test_no_statement_uses_the_comma_operator():
    assert list(structure.comma_operators(SRC)) == []


COMMAS = """
#define BOTH(a, b) (a, \\
                    b)
typedef struct { int a, b; } pair;
enum { ONE, TWO };
static __attribute__((noinline, cold)) int f(int a, int b, int (*g)(int, int), pair *p) {
    int x = 0, y[] = {1, 2}, *z = y; /* a, b */
    const pair *q = p, *r = &(pair){1, 2};
    pair *s = p, t = {a, b};
    for (x = 0, a = 0; x < 2; x++, a++) (*g)(a, ',');
    a = 1, b = 2; /* found */
    if (a) g(a, b), g(b, a); /* found */
    else a++, b++; /* found */
    while (a--, b) x++; /* found */
    for (;;) *z = 1, x = 2; /* found */
    x = (a, b); /* found */
    x = y[a, b]; /* found */
    switch (a) {
    case ONE: *p = (pair){1, 2}, a++; /* found */
    }
    x = a ? b : a, b++; /* found */
    return x++, a; /* found */
}
"""


def test_the_comma_operator_is_told_from_other_commas(plant):
    src, _ = plant({"a.h": COMMAS})
    lines = [number for number, line in enumerate(COMMAS.split("\n"), 1) if "found" in line]
    assert list(structure.comma_operators(src)) == [f"a.h:{number} uses the comma operator" for number in lines]
