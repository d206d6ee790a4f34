"""Tokens a second with no drafting and no prefix reuse, from each engine's own benchmark program."""

from collections.abc import Iterator

from bench.engines import Llama, Work
from bench.models import Model
from bench.race import Bench, figures
from bench.results import Row

UNIT = "tokens/s"


def prompt_work(bench: Bench) -> Work:
    return Work(prompt=bench.size(512, 32))


def decode(bench: Bench, model: Model) -> Iterator[Row]:
    found = figures(bench.decode(model))
    yield Row("decode", model.name, UNIT, found, 1.6)
    yield Row("decode, against llama.cpp", model.name, UNIT, found, 1, rivals=(Llama.name,))


def prefill(bench: Bench, model: Model) -> Iterator[Row]:
    work = prompt_work(bench)
    found = figures(bench.speeds(model, "exact", work))
    share = bench.anneal.bench(model.folder, "exact", work, roofline=True)["roofline"]["prefill_share"]
    note = f"{share:.0%} of the measured peak; 85% also meets the target"
    yield Row(f"prefill of {work.prompt}", model.name, UNIT, found, 1.3, note, met_otherwise=share >= 0.85)
    yield Row(f"prefill of {work.prompt}, against llama.cpp", model.name, UNIT, found, 1, rivals=(Llama.name,))


def quantized(weights: str, bench: Bench, model: Model) -> Iterator[Row]:
    work = prompt_work(bench)
    yield Row(f"{weights} decode", model.name, UNIT, figures(bench.decode(model, weights)), 1.3)
    yield Row(f"{weights} prefill of {work.prompt}", model.name, UNIT, figures(bench.speeds(model, weights, work)), 1.3)


def deep(bench: Bench, model: Model) -> Iterator[Row]:
    # Filling the cache takes nearly all the time, so it is done once a process and for one format.
    work = Work(generate=bench.size(32, 4), depth=bench.size(4096, 64), repeat=1)
    found = figures(bench.speeds(model, "exact", work, known_format=True))
    yield Row(f"decode at depth {work.depth:,}", model.name, UNIT, found, 1.8)


def parallel(bench: Bench, model: Model) -> Iterator[Row]:
    work = Work(generate=bench.size(24, 2), depth=bench.size(16, 2), parallel=8)
    yield Row("8 sequences together", model.name, UNIT, figures(bench.speeds(model, "exact", work)), 1.7)
