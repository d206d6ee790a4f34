"""Every `anneal` and `make` line in the docs' shell blocks, on small stand-ins for the files that it names."""

import re
import subprocess

import numpy as np
import pytest

from support.cache import ROOT
from support.folders import copy_folder
from support.packages import small_packages
from support.redis_server import Redis, free_port
from support.serving import SQUARED, Server, Worker

pytestmark = pytest.mark.heavy
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]
LINES = [line.partition("  #")[0].strip() for block in BLOCKS for line in block.splitlines()]
# Those with brackets are synopses.
COMMANDS = sorted(
    {found[1] for line in LINES if (found := re.fullmatch(r"(?:\S+=\S+ )?(?:build/)?anneal ([^\[]*)", line))}
)


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    made = tmp_path_factory.mktemp("docs")
    for name in ["Qwen/Qwen3-0.6B", "HuggingFaceTB/SmolLM2-360M-Instruct", "my-model", "MODEL"]:
        copy_folder(tiny, made / name)  # a folder wins over a name on the hub
    for name in ["model.mlpackage", "ported"]:
        copy_folder(small_packages() / "plain.mlpackage", made / name)
    (made / "model.mil").write_text(SQUARED)
    (made / "note.txt").write_text("the fox")
    (made / "city.json").write_text('{"enum": ["Paris"]}')
    np.save(made / "x.npy", np.ones((1, 8), np.float32))
    np.save(made / "block.npy", np.ones((1, 4, 1, 32), np.float16))
    return made


@pytest.mark.parametrize("line", COMMANDS)
def test_an_anneal_command(anneal, double, folder, tmp_path, monkeypatch, line):
    monkeypatch.chdir(folder)
    line = (
        line.replace("studio:7070", f"127.0.0.1:{free_port()}")
        .replace("0.0.0.0:7070", "127.0.0.1:0")
        .replace("0.0.0.0", "127.0.0.1")
    )
    if "model.mil" in line:
        line = line.replace("x.npy", "block.npy")
    kind, *words = line.replace("--output ported", f"--output {tmp_path}").split()
    if kind == "serve":
        Server(anneal, *words).stop()
    elif kind == "worker":
        redis = Redis(tmp_path / "redis")
        try:
            Worker(anneal, *words, *[redis.option] * ("--listen" not in words)).stop()
        finally:
            redis.kill()
    else:
        program, variables = (double.anneal, double.variables("m4")) if "--backend ane" in line else (anneal, {})
        more = {"run": "--max-tokens=4", "bench": "--prompt=8 --generate=2", "doctor": "--backend=cpu"}.get(kind, "")
        done = subprocess.run(
            f"{program} {kind} {' '.join(words)} {more}",
            shell=True,
            input="hi",
            capture_output=True,
            text=True,
            env={"ANNEAL_HOME": str(tmp_path)} | variables,
        )
        # The small package is not one that the Neural Engine takes, and lint says so.
        assert done.returncode == 0 or (words[0] == "lint" and "[" in done.stdout), done.stderr


def test_every_make_target_exists():
    targets = {line.split()[1] for line in LINES if line.startswith("make ")}
    assert {"run", "test"} <= targets <= set(re.findall(r"^(\S+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)
