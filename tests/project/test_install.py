"""Each way in, from outside the checkout: it builds examples/chat.c, and that runs a model."""

import hashlib
import os
import plistlib
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cache import ROOT
from support.reciters import TEXT, reciter

pytestmark = pytest.mark.heavy  # a sanitizer adds link flags of its own
IS_DEBIAN = Path("/etc/debian_version").exists()
PROJECT = """cmake_minimum_required(VERSION 3.18)
project(app C)
%s
add_executable(chat chat.c)
target_link_libraries(chat PRIVATE anneal::%s)
"""


def output(*command, input="", cwd=None, **variables):
    done = subprocess.run(command, input=input, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def check_chat(program):
    assert output(program, reciter(calls=False), input="Hello\n") == TEXT


def build_with_cmake(folder, finding, target, *options):
    shutil.copy(ROOT / "examples/chat.c", folder)
    (folder / "CMakeLists.txt").write_text(PROJECT % (finding, target))
    output("cmake", "-S.", "-Bout", "-GNinja", *options, cwd=folder)
    output("cmake", "--build", "out", "--target", "chat", cwd=folder)
    return folder / "out/chat"


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    output(ROOT / "scripts/package.sh", build, folder)
    return folder


@pytest.fixture(scope="module", params=["make install", "tarball", "deb"])
def prefix(request, build, packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    if request.param == "make install":
        output("cmake", "--install", build, "--prefix", folder)
    elif request.param == "tarball":
        output("tar", "-xf", *packages.glob("anneal-*-*.tar.gz"), "--strip-components=1", cwd=folder)
    elif IS_DEBIAN:
        output("dpkg-deb", "-x", *packages.glob("*.deb"), folder)
        return folder / "usr"
    else:
        pytest.skip("the Debian package is made only on Debian and its kin")
    return folder


def test_the_checksums_and_the_formula_are_those_of_the_files(packages):
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in packages.glob("anneal*")}
    assert {name: digest for digest, name in map(str.split, (packages / "SHA256SUMS").read_text().splitlines())} == sums
    source = min(packages.glob("anneal-*.tar.gz"), key=lambda path: len(path.name))
    assert f'url "file://{source}"\n  sha256 "{sums[source.name]}"' in (packages / "anneal.rb").read_text()
    if IS_DEBIAN:
        depends = output("dpkg-deb", "-f", *packages.glob("*.deb"), "Depends")
        assert "libjansson4" in depends and "libpcre2-8-0" in depends


def test_the_program_runs_a_model(prefix):
    assert output(prefix / "bin/anneal", "run", reciter(calls=False), "Hello") == TEXT


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, tmp_path, static):
    query = ["pkg-config", "anneal", "--cflags", "--libs", *["--static"] * static]
    flags = shlex.split(output(*query, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")))
    if static:
        flags[flags.index("-lanneal")] = prefix / "lib/libanneal.a"
    source = prefix / "share/doc/anneal/examples/chat.c"
    output("cc", "-Wall", "-Wextra", "-Werror", source, "-o", tmp_path / "chat", *flags, f"-Wl,-rpath,{prefix}/lib")
    check_chat(tmp_path / "chat")


@pytest.mark.parametrize(("components", "target"), [("", "anneal"), ("COMPONENTS static", "static")])
def test_find_package(prefix, tmp_path, components, target):
    finding = f"find_package(anneal 0.1 REQUIRED {components})"
    check_chat(build_with_cmake(tmp_path, finding, target, f"-DCMAKE_PREFIX_PATH={prefix}"))


@pytest.mark.slow
def test_fetch_content(tmp_path):
    commit = output("git", "rev-parse", "HEAD", cwd=ROOT)
    declaration = f'FetchContent_Declare(anneal GIT_REPOSITORY "file://{ROOT}" GIT_TAG {commit})'
    finding = f"include(FetchContent)\n{declaration}\nFetchContent_MakeAvailable(anneal)"
    check_chat(build_with_cmake(tmp_path, finding, "static"))
    cache = (tmp_path / "out/CMakeCache.txt").read_text()
    assert "CMAKE_BUILD_TYPE:STRING=\n" in cache and "microhttpd" not in cache


@pytest.mark.parametrize("language", ["c -std=c11 -pedantic", "c++ -std=c++11"])
def test_the_header_stands_alone(language):
    source = "#include <anneal.h>\nint main(void) { return anneal_request_defaults().top_k; }\n"
    output(
        "cc",
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{ROOT}/include",
        "-x",
        *language.split(),
        "-",
        input=source,
    )


@pytest.mark.parametrize("shell", ["bash", "fish"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [("anneal s", ["serve"]), ("anneal mil p", ["port"]), ("anneal mil run x --ver", ["--verbatim"])],
)
def test_completions(anneal, shell, line, expected):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    ask = {
        "bash": f'COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}; _anneal anneal; echo "${{COMPREPLY[@]}}"',
        "fish": f"complete -C '{line}' | cut -f1",
    }[shell]
    script = f"source '{ROOT}/packaging/completions/anneal.{shell}'; {ask}"
    assert output(shell, "-c", script, PATH=f"{anneal.parent}:{os.environ['PATH']}").split() == expected


def test_the_manual_page_and_the_plist_are_well_formed():
    assert output("sh", "-c", "groff -man -ww -z packaging/anneal.1 2>&1", cwd=ROOT) == ""
    assert plistlib.loads((ROOT / "packaging/anneal.serve.plist").read_bytes())["ProgramArguments"][-1] == "serve"
