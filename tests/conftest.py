"""The programs and model folders that tests in every area use. No test may change a folder that it gets here."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.cache import ROOT, cached
from support.double import FULL, Double
from support.folders import tiny_folder

SETTINGS = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


def from_hub(name: str, *more: str) -> Path:
    """The model's folder in the Hugging Face cache, with its settings and these files.

    The network is used only if a file is missing.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    files = [*SETTINGS, *more]
    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        paths = [hf_hub_download(name, file) for file in files]
    return Path(paths[0]).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items) -> None:
    for item in items:
        if "mlx" in item.fixturenames:  # only the release build has the plug-in
            item.add_marker(pytest.mark.heavy)
        if item.get_closest_marker("slow") and not FULL:
            item.add_marker(pytest.mark.skip(reason="it is left to make test-full"))


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory) -> None:
    """What anneal has learnt about this machine must not change what `auto` means in a test."""
    os.environ["ANNEAL_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session", autouse=True)
def no_inherited_input() -> None:
    """`anneal run` reads standard input to its end, and under `pytest -s` that could be a pipe which stays open."""
    if not os.isatty(0):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)


@pytest.fixture
def double(build: Path, tmp_path: Path) -> Double:
    if not (build / "tests/anneal-double").is_file():
        pytest.skip("the test double needs Linux, and a build with the Neural Engine")
    return Double(build, tmp_path / "machine")


@pytest.fixture
def mlx(build: Path, monkeypatch) -> None:
    if not (build / "libanneal-mlx.so").is_file():
        pytest.skip("this build has no MLX plug-in")
    monkeypatch.setenv("ANNEAL_MLX_PLUGIN", str(build / "libanneal-mlx.so"))  # the drivers lie in other folders


@pytest.fixture(scope="session")
def best_kernels(anneal: Path, tmp_path_factory) -> str:
    apart = os.environ | {"ANNEAL_HOME": str(tmp_path_factory.mktemp("doctor"))}
    report = json.loads(subprocess.check_output([anneal, "doctor", "--backend=cpu", "--json"], env=apart))
    return re.search(r"\((.+)\)", report["backends"][0]["notes"][0])[1]


@pytest.fixture
def unrounded_cpu(best_kernels: str, monkeypatch) -> None:
    """For a test whose reference is the CPU: `avx512-bf16` rounds more than the backends that are held to it."""
    if best_kernels == "avx512-bf16":
        monkeypatch.setenv("ANNEAL_KERNELS", "avx512-vnni")


@pytest.fixture(scope="session")
def build() -> Path:
    return Path(os.environ.get("ANNEAL_BUILD") or ROOT / "build").resolve()


@pytest.fixture(scope="session")
def anneal(build: Path) -> Path:
    program = build / "anneal"
    assert program.is_file(), f"{program} is missing: run make, or set ANNEAL_BUILD"
    return program


@pytest.fixture(scope="session")
def shared() -> Path:
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(f"the public sample files are not in {folder / 'data'}")
    return folder


@pytest.fixture(scope="session")
def smollm() -> Path:
    return from_hub("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")


@pytest.fixture(scope="session")
def real_model() -> Path:
    """A model that can answer simple questions."""
    chosen = os.environ.get("ANNEAL_TEST_MODEL")
    return Path(chosen).resolve() if chosen else from_hub("HuggingFaceTB/SmolLM2-360M-Instruct", "model.safetensors")


@pytest.fixture(scope="session")
def granite() -> Path:
    """A model with trained tool calls."""
    return from_hub("ibm-granite/granite-4.0-350m", "chat_template.jinja", "model.safetensors")


@pytest.fixture(scope="session")
def smollm3_text() -> Path:
    """SmolLM3's settings, tokenizer and template. The weights may be missing."""
    return from_hub("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja")


@pytest.fixture(scope="session")
def smollm3() -> Path:
    """A model with trained thinking. Its 6 GB are too much for CI, so a test that uses it must be marked `slow`."""
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    return from_hub("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja", "model.safetensors.index.json", *shards)


@pytest.fixture(scope="session")
def qwen3(shared: Path) -> Path:
    """Qwen3-0.6B's shapes, vocabulary and template with random weights, in 2 layers or $ANNEAL_TEST_QWEN3_LAYERS."""
    tool, data = ROOT / "tools/random_qwen3.py", shared / "data"
    layers = os.environ.get("ANNEAL_TEST_QWEN3_LAYERS") or "2"
    recipe = [tool, data / "qwen3/qwen.tiktoken", data / "templates/Qwen-Qwen3-0.6B.jinja", layers]
    command = [sys.executable, tool, "--data", data, "--layers", layers]
    return cached("qwen3", recipe, lambda folder: subprocess.run([*command, folder], check=True))


@pytest.fixture(scope="session")
def tiny() -> Path:
    """A random two-layer Llama with a small byte-level tokenizer, a ChatML template and a context of 4,096."""
    return tiny_folder()
