"""Measures anneal beside llama.cpp, ik_llama.cpp and ONNX Runtime, and writes the results under build/bench."""

import argparse
import platform
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

from bench import chatting, divergence, drafting, fleet, growth, latency, programs, serving, throughput
from bench.chart import chart, is_charted
from bench.engines import LLAMA_BIN, Anneal, IkLlama, Llama, Peer, Work
from bench.models import MODELS, QWEN3, SMOLLM_135M, SMOLLM_360M, Model
from bench.process import COMMAND_LOG, ROOT, WORK, BenchError, run, say
from bench.race import Bench
from bench.results import Row, as_json, markdown

BOTH = (SMOLLM_135M, QWEN3)
# Qwen3's weights are random, which says nothing about quality or drafting.
ROWS: dict[str, tuple[Callable[[Bench, Model], Iterator[Row]], tuple[Model, ...]]] = {
    "decode": (throughput.decode, BOTH),
    "prefill": (throughput.prefill, BOTH),
    "int8": (partial(throughput.quantized, "int8"), BOTH),
    "int4": (partial(throughput.quantized, "int4"), BOTH),
    "kl": (divergence.divergence, (SMOLLM_135M,)),
    "depth": (throughput.deep, BOTH),
    "parallel": (throughput.parallel, BOTH),
    "clients": (chatting.clients, BOTH),
    "constraint": (chatting.constraint, (QWEN3,)),
    "editing": (drafting.editing, (SMOLLM_360M,)),
    "chat": (drafting.chat, (SMOLLM_360M,)),
    "prefix": (latency.prefix, BOTH),
    "start": (latency.start, BOTH),
    "memory": (latency.memory, BOTH),
}
PROGRAM_ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "mil": programs.evaluation,
    "parse": programs.parsing,
    "serve": serving.serving,
    "growth": growth.growth,
    "fleet": fleet.fleet,
    "telemetry": fleet.telemetry,
}
ALL_ROWS = [*ROWS, *PROGRAM_ROWS]


def some_of(known: Collection[str], text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(known)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--rows", type=partial(some_of, ALL_ROWS), default=ALL_ROWS, help=",".join(ALL_ROWS))
    parser.add_argument("--models", type=partial(some_of, MODELS), default=list(MODELS), help=",".join(MODELS))
    parser.add_argument("--threads", type=int, default=0, help="for every engine; by default as many as anneal chooses")
    parser.add_argument("--ik-llama", type=Path, metavar="DIR", help="a built ik_llama.cpp, or its programs' folder")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to check that the rows work")
    return parser.parse_args()


def ik_programs(folder: Path) -> Path:
    for candidate in (folder, folder / "bin", folder / "build/bin"):
        if all((candidate / f"llama-{name}").is_file() for name in ("bench", "batched-bench", "cli", "perplexity")):
            return candidate.resolve()
    raise BenchError(f"{folder} does not hold llama-bench, llama-batched-bench, llama-cli and llama-perplexity")


def processor() -> str:
    if sys.platform == "darwin":
        return run("sysctl", "-n", "machdep.cpu.brand_string").output.strip()
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else platform.machine()


def on_model(measure: Callable[[Bench, Model], Iterator[Row]], model: Model, bench: Bench) -> Iterator[Row]:
    return measure(bench, model)


def main() -> None:
    args = parse_arguments()
    chosen = [MODELS[name] for name in args.models]
    jobs: list[tuple[str, Callable[[Bench], Iterator[Row]]]] = []
    for name in args.rows:
        if name in PROGRAM_ROWS:
            jobs.append((name, PROGRAM_ROWS[name]))
        else:
            measure, models = ROWS[name]
            jobs += [
                (f"{name}, {model.name}", partial(on_model, measure, model)) for model in models if model in chosen
            ]
    if not jobs:
        raise BenchError("none of those rows is measured on those models")
    COMMAND_LOG.write_text("")

    probe = Anneal(args.threads).bench(chosen[0].folder, "exact", Work(prompt=8, generate=2), roofline=True)
    threads, limits = probe["threads"], probe["roofline"]
    machine = (
        f"{processor()}, {threads} threads, {probe['kernels']} kernels; "
        f"measured {limits['bytes_per_s'] / 1e9:.0f} GB/s and {limits['ops_per_s'] / 1e9:.0f} Gop/s"
    )
    peers: list[Peer] = [Llama(LLAMA_BIN, threads)]
    if args.ik_llama:
        peers.append(IkLlama(ik_programs(args.ik_llama), threads))
    bench = Bench(Anneal(threads), peers, args.quick)
    peer_names = [peer.name for peer in peers]

    rows: list[Row] = []
    began = time.monotonic()
    for index, (title, job) in enumerate(jobs, 1):
        say(f"[{index}/{len(jobs)}, {time.monotonic() - began:.0f} s] {title}")
        rows += job(bench)
        # Saved as it goes, so that an interrupted run keeps what it measured.
        (WORK / "results.json").write_text(as_json(rows, machine))
        (WORK / "results.md").write_text(markdown(rows, ["anneal", *peer_names], machine))
    print((WORK / "results.md").read_text())

    written = [WORK / "results.json", WORK / "results.md", COMMAND_LOG]
    if charted := [row for row in rows if is_charted(row)]:
        is_full = set(args.rows) >= set(ROWS) and set(args.models) == set(MODELS) and not args.quick
        written.append((ROOT / "docs" if is_full else WORK) / "performance.svg")
        written[-1].write_text(chart(charted, peer_names, machine))
    say(f"Took {time.monotonic() - began:.0f} s; wrote " + ", ".join(str(path.relative_to(ROOT)) for path in written))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
