"""The built library, as a program that links it sees it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy  # a sanitizer adds symbols and link flags of its own

ROOT = Path(__file__).resolve().parents[2]
HEADER = (ROOT / "include/anneal.h").read_text()
MACOS = sys.platform == "darwin"
SHARED = "libanneal.dylib" if MACOS else "libanneal.so"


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


def test_every_function_says_which_threads_may_call_it():
    comments = re.findall(r"^(.*)\n(?:ANNEAL_API|static inline) ", HEADER, re.MULTILINE)
    assert len(comments) > 30 and [line for line in comments if "thread" not in line] == []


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


@pytest.mark.skipif(MACOS, reason="it reads ELF")
def test_the_shared_library_is_versioned_and_links_nothing_of_the_server_or_the_downloader(build):
    entries = re.findall(r"(NEEDED|SONAME) +(\S+)", output("objdump", "-p", build / SHARED))
    needed = {name.partition(".")[0] for kind, name in entries if kind == "NEEDED" and not name.startswith("ld-")}
    assert ("SONAME", "libanneal.so.0") in entries
    assert needed == {"libc", "libm", "libjansson", "libutf8proc", "libpcre2-8"}
