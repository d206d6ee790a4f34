"""MIL programs beside ONNX Runtime, and the speed of the MIL parser."""

import json
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.engines import ANNEAL
from bench.models import made_once
from bench.process import ROOT, WORK, run
from bench.race import Bench, Entrant, figures, race
from bench.results import Figure, Row

PEER = "ONNX Runtime"
SILERO_WHEEL = "silero-vad==6.0.0 --hash=sha256:37d29be8944d2a2e6f1cc38a066076f13e78e6fc1b567a1beddcca72096f077f"
# Each one's title, work and target.
PROGRAMS = {
    "silero": ("Silero VAD 6.0", "a chunk of 512 samples", 2),
    "resnet18": ("ResNet-18", "an image of 224 by 224", 1),
    "minilm": ("all-MiniLM-L6-v2", "128 tokens", 1),
}


def write_silero(folder: Path) -> None:
    folder.mkdir()
    (folder / "wheel.txt").write_text(SILERO_WHEEL + "\n")
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--requirement", folder / "wheel.txt", "--dest", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        (folder / "silero.onnx").write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    run(sys.executable, ROOT / "tools/convert_silero.py", folder, folder / "silero.onnx")


def converted(name: str) -> Path:
    """The stem of NAME.mlpackage, NAME-fp32.mlpackage, NAME.onnx and NAME.INPUT.npy."""

    def write(folder: Path) -> None:
        run(sys.executable, ROOT / "tools/convert_models.py", folder, name, "--onnx")

    return made_once(name, write_silero if name == "silero" else write) / name


def anneal_ms(stem: Path, suffix: str, threads: int, seconds: float) -> float:
    inputs = [f"--input={file.suffixes[0][1:]}={file}" for file in stem.parent.glob(f"{stem.name}.*.npy")]
    options = [f"--threads={threads}", f"--seconds={seconds}", "--backend=cpu", "--json"]
    output = run(ANNEAL, "mil", "bench", f"{stem}{suffix}.mlpackage", *inputs, *options).output
    return 1000 * float(json.loads(output)["median_s"])


def peer_ms(stem: Path, threads: int, seconds: float) -> float:
    return 1000 * float(
        run(sys.executable, ROOT / "bench/onnx_time.py", f"{stem}.onnx", stem, threads, str(seconds)).output
    )


def evaluation(bench: Bench) -> Iterator[Row]:
    threads, seconds = bench.anneal.threads, 0.1 if bench.quick else 1.5
    for name, (title, work, target) in PROGRAMS.items():
        stem = converted(name)
        entrants = [
            Entrant("anneal", None, partial(anneal_ms, stem, "", threads, seconds)),
            Entrant("anneal, fp32 package", None, partial(anneal_ms, stem, "-fp32", threads, seconds)),
            Entrant(PEER, None, partial(peer_ms, stem, threads, seconds)),
        ]
        yield Row(work, title, "ms", figures(race(entrants, bench.size(5, 1), min), min), target, rivals=(PEER,))


def parsing(bench: Bench) -> Iterator[Row]:
    text = WORK / "minilm.mil"
    text.write_text(run(ANNEAL, "mil", "fmt", f"{converted('minilm')}.mlpackage").output)
    for copies in (10, 100) if bench.quick else (10, 100, 1000):
        found = json.loads(run(WORK / "mil_parse", text, copies).output)
        rates = {"anneal": Figure(found["mb_per_s"]), "the target": Figure(50)}
        yield Row(f"parsing {found['bytes'] / 1e6:.1f} MB of text", "all-MiniLM-L6-v2", "MB/s", rates, 1)
