"""Time and memory for an input, and for one ten times its size."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.engines import ANNEAL
from bench.models import SMOLLM_135M
from bench.process import Word, run
from bench.race import Bench
from bench.results import Figure, Row

VECTOR = "tensor<fp32, [8]>"
Maker = Callable[[Path, int], list[Word]]


def piped(folder: Path, text: str, *command: Word) -> list[Word]:
    (folder / "input").write_text(text)
    return ["sh", "-c", 'exec "$@" <"$0" >/dev/null', folder / "input", ANNEAL, *command]


def prose(folder: Path, count: int) -> list[Word]:
    return piped(folder, "".join(f"Fox {i % 1000} isn't blue. " for i in range(count)), "tokenize", SMOLLM_135M.folder)


def one_word(folder: Path, count: int) -> list[Word]:
    return piped(folder, "ab" * count, "tokenize", SMOLLM_135M.folder)


def conversation(folder: Path, count: int) -> list[Word]:
    messages = [{"role": "user", "content": f"Message number {i}."} for i in range(count)]
    return piped(folder, json.dumps({"messages": messages}), "tokenize", "--chat", SMOLLM_135M.folder)


def settings(folder: Path, count: int) -> list[Word]:
    model = shutil.copytree(SMOLLM_135M.folder, folder / str(count), copy_function=lambda a, b: Path(b).symlink_to(a))
    config = json.loads((model / "config.json").read_text()) | {f"note_{i}": i for i in range(count)}
    (model / "config.json").unlink()
    (model / "config.json").write_text(json.dumps(config))
    return [ANNEAL, "validate", model]


def schema(folder: Path, count: int) -> list[Word]:
    (folder / "schema").write_text(json.dumps({"properties": {f"p{i}": {"type": "integer"} for i in range(count)}}))
    return [ANNEAL, "run", SMOLLM_135M.folder, "Hi", "--max-tokens=2", f"--json-schema={folder}/schema"]


def chain(folder: Path, count: int) -> list[Word]:
    body = "".join(f"{VECTOR} x{i + 1} = add(x = x{i}, y = fp32({i}));\n" for i in range(count))
    (folder / "p.mil").write_text(f"program(1.3) {{ func main<ios18>({VECTOR} x0) {{\n{body}}} -> (x{count}); }}")
    return [ANNEAL, "mil", "bench", folder / "p.mil", "--seconds=0.01"]


INPUTS: dict[str, tuple[Maker, int]] = {
    "sentences to tokenize": (prose, 50_000),
    "pairs of letters in one word": (one_word, 200_000),
    "messages through a template": (conversation, 5_000),
    "keys in config.json": (settings, 30_000),
    "properties of a schema": (schema, 300),
    "operations to compile and run": (chain, 10_000),
}


def cost(command: list[Word]) -> tuple[float, int]:
    began = time.perf_counter()
    peak = run(*command).peak_bytes
    return time.perf_counter() - began, peak


def growth(bench: Bench) -> Iterator[Row]:
    """Fifteen allows for noise, and for caches that the larger input outgrows; a square would give a hundred."""
    for name, (make, usual) in INPUTS.items():
        count = bench.size(usual, 10)
        # A child's peak starts from its parent's, so a fresh process that does nothing else starts the commands.
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1) as maker,
            ProcessPoolExecutor(1, get_context("spawn")) as starter,
        ):
            commands = (maker.submit(make, Path(folder), size).result() for size in (count, 10 * count))
            (short, small), (long, large) = (min(starter.map(cost, [command] * 5)) for command in commands)
        figures = {"anneal": Figure(max(long / short, large / small)), "the target": Figure(15)}
        note = f"{short:.2f} to {long:.2f} s; {small >> 20} to {large >> 20} MiB"
        yield Row("ten times the input", f"{count:,} {name}", "times the cost", figures, 1, note)
