"""The ways into an app: the Swift package, the static bundle, and a build without the Neural Engine."""

import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).resolve().parents[2]
PRIVATE = re.compile(rb"_ANE[A-Z]|PrivateFrameworks|e5rt_|objc_msgSend|kANEF")
LIBRARIES = ["jansson", "libutf8proc", "libpcre2-8"]
PROGRAM = """#include <anneal.h>
#include <stdio.h>
int main(int count, char **arguments) {
    anneal_model *model = anneal_model_new();
    anneal_load_options options = anneal_load_defaults();
    anneal_error error;
    options.backend = arguments[count - 1];
    puts(anneal_load(model, arguments[1], &options, &error) ? error.message : "loaded");
    anneal_model_free(model);
}
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def listed(name):
    """The quoted paths after `name:` in Package.swift."""
    return re.findall(r'"([^"]+)"', re.search(rf"{name}: (\[.*)", (ROOT / "Package.swift").read_text())[1])


def test_the_swift_package_lists_the_sources_of_the_library(build):
    sources = {
        path for folder in listed("sources") for path in (ROOT / folder).rglob("*") if path.suffix in (".c", ".cpp")
    }
    sources = {path for path in sources if not path.is_relative_to(ROOT / listed("exclude")[0])}
    members = [
        name.removesuffix(".o") for name in output("ar", "t", build / "libanneal.a").split() if name.endswith(".o")
    ]
    assert sorted(path.name for path in sources) == sorted(members)


def test_the_module_maps_compile(tmp_path):
    maps = [ROOT / "include/module.modulemap", *ROOT.glob("bindings/swift/*/module.modulemap")]
    names = [re.search(r"module (\w+)", path.read_text())[1] for path in maps]
    (tmp_path / "app.m").write_text(
        "".join(f"@import {name};\n" for name in names) + "void *f(void) { return anneal_model_new(); }\n"
    )
    flags = output("pkg-config", "--cflags", *LIBRARIES).split() + [f"-fmodule-map-file={path}" for path in maps]
    output(
        "clang", "-fsyntax-only", "-Werror", "-fmodules", f"-fmodules-cache-path={tmp_path}", *flags, tmp_path / "app.m"
    )


@pytest.mark.slow
def test_without_the_neural_engine_the_swift_sources_hold_no_private_name(build, tiny, tmp_path):
    """Built by clang with the package's own flags, less optimisation. The kernels compile slowly, so are reused."""
    left_out = [ROOT / folder for folder in [*listed("exclude"), "src/kernels"]]
    kernels = list(build.glob("CMakeFiles/anneal_kernels.dir/src/kernels/*.o"))
    sources = [
        path
        for folder in listed("sources")
        for path in (ROOT / folder).rglob("*.c")
        if not any(map(path.is_relative_to, left_out))
    ]
    (tmp_path / "app.c").write_text(PROGRAM)
    flags = ["-std=gnu11", "-DANNEAL_NO_ANE", "-ffp-contract=off", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    libraries = output("pkg-config", "--cflags", "--libs", *LIBRARIES).split()
    output("clang", *flags, "app.c", *sources, *kernels, *libraries, "-lm", "-pthread", "-o", "app", cwd=tmp_path)
    assert PRIVATE.search((build / "libanneal.a").read_bytes())
    assert not PRIVATE.search((tmp_path / "app").read_bytes())
    assert output(tmp_path / "app", tiny, "cpu") == "loaded"
    assert "leaves the Neural Engine out" in output(tmp_path / "app", tiny, "ane")


def test_the_docs_give_the_notice_in_both_languages(anneal):
    quoted = re.findall(r"^> (.*)", (ROOT / "docs/embedding.md").read_text(), re.MULTILINE)
    said = "".join(output(anneal, "doctor", "--backend=cpu", env={"LANG": language}) for language in ("en", "zh_CN"))
    assert len(quoted) == 8
    assert all(sentence in said for sentence in quoted)


def test_the_static_bundle_needs_no_other_library(tiny, tmp_path):
    bundle = output(ROOT / "scripts/bundle.sh")
    (tmp_path / "app.c").write_text(PROGRAM)
    output("cc", f"-I{ROOT}/include", "app.c", bundle, "-lm", "-pthread", "-o", "app", cwd=tmp_path)
    assert output(tmp_path / "app", tiny, "cpu") == "loaded"
