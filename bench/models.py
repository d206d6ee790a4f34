"""The models to measure: a folder for anneal, and the same weights as GGUF for the peers. Each file is made once."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.engines import ANNEAL, LLAMA_BIN
from bench.process import ROOT, WORK, run, say

# The peers' formats for each of anneal's --weights.
FORMATS = {"exact": ("bf16", "f16"), "int8": ("q8_0",), "int4": ("q4_0",)}


def made_once(name: str, write: Callable[[Path], object]) -> Path:
    path = WORK / "models" / name
    if not path.exists():
        say(f"writing {path}")
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f"partial-{name}")
        shutil.rmtree(partial, ignore_errors=True)
        write(partial)
        partial.rename(path)
    return path


@dataclass(frozen=True)
class Model:
    name: str
    hub_name: str | None  # None for the random Qwen3

    @cached_property
    def folder(self) -> Path:
        if self.hub_name:
            return Path(run(ANNEAL, "pull", self.hub_name).output.strip())
        data = ROOT.parent / "shared/data"
        real_vocabulary = ["--data", str(data)] if (data / "qwen3").is_dir() else []
        tool = ROOT / "tools/random_qwen3.py"
        return made_once(self.name, lambda path: run(sys.executable, tool, *real_vocabulary, path))

    def gguf(self, form: str) -> Path:
        def write(path: Path) -> None:
            if form == "bf16":
                run(sys.executable, ROOT / "bench/to_gguf.py", self.folder, path)
            else:  # --pure gives every matrix the format, the head too: the smallest and fastest file
                run(LLAMA_BIN / "llama-quantize", "--pure", self.gguf("bf16"), path, form)

        return made_once(f"{self.name}-{form}.gguf", write)


SMOLLM_135M = Model("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct")
SMOLLM_360M = Model("SmolLM2-360M", "HuggingFaceTB/SmolLM2-360M-Instruct")
QWEN3 = Model("Qwen3-0.6B", None)
MODELS = {"smollm-135m": SMOLLM_135M, "qwen3": QWEN3, "smollm-360m": SMOLLM_360M}
