"""The built and installed library, as a program that links it sees it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy  # a sanitizer adds symbols and link flags of its own

ROOT = Path(__file__).resolve().parents[2]
HEADER = (ROOT / "include/anneal.h").read_text()
MACOS = sys.platform == "darwin"
SHARED = "libanneal.dylib" if MACOS else "libanneal.so"
PROGRAM = "#include <anneal.h>\n#include <stdio.h>\n" + (
    "int main(void) { anneal_model_free(anneal_model_new()); return puts(anneal_version()) < 0; }\n"
)


def output(*command, **environment):
    return subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def symbols(library, *options):
    lines = output("nm", "-P", *options, library).splitlines()
    names = {line.split()[0].split("@")[0] for line in lines if line and not line.endswith(":")}
    return {name.removeprefix("_") for name in names} if MACOS else names


def test_the_shared_library_exports_exactly_the_header(build):
    declared = set(re.findall(r"^ANNEAL_API [^(]*?(\w+)\(", HEADER, re.MULTILINE))
    assert "anneal_generate" in declared
    assert symbols(build / SHARED, "-g" if MACOS else "-D", "--defined-only") == declared


def test_the_static_library_keeps_to_its_prefixes(build):
    names = symbols(build / "libanneal.a", "-g", "--defined-only")
    assert "anneal_generate" in names
    assert {name for name in names if not name.startswith(("an_", "anneal_"))} == set()


def test_the_library_cannot_exit_abort_print_or_listen(build):
    used = symbols(build / SHARED, "-g" if MACOS else "-D", "-u")
    assert "malloc" in used
    forbidden = "exit _exit abort __assert_fail __assert_rtn printf puts putchar perror stdout stderr listen bind"
    assert used & set(forbidden.split()) == set()
    assert {name for name in used if name.startswith("an_")} == set()
    undefined = output("nm", "-P", "-A", "-u", build / "libanneal.a")
    assert re.findall(r"(\w+)\.c\.o\W+_?socket\b", undefined) == ["link"]  # the remote backend's


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", build, "--prefix", folder)
    return folder


def test_the_installed_program_runs(prefix):
    assert "validate" in output(prefix / "bin/anneal", "--help")


@pytest.mark.parametrize("static", [False, True])
def test_a_program_links_through_pkg_config(prefix, tmp_path, static):
    search = os.pathsep.join([str(prefix / "lib/pkgconfig"), os.environ.get("PKG_CONFIG_PATH", "")])
    query = ["pkg-config", "anneal", "--cflags", "--libs", *(["--static"] if static else [])]
    flags = shlex.split(output(*query, PKG_CONFIG_PATH=search))
    if static:
        flags[flags.index("-lanneal")] = prefix / "lib/libanneal.a"
    else:
        flags.append(f"-Wl,-rpath,{prefix}/lib")
    (tmp_path / "main.c").write_text(PROGRAM)
    output("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", tmp_path / "main.c", "-o", tmp_path / "main", *flags)
    assert output(tmp_path / "main") == output("pkg-config", "anneal", "--modversion", PKG_CONFIG_PATH=search)
