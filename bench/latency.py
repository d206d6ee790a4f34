"""What a user waits for and pays: the first token, and memory. These run the programs that users run."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from bench.engines import Llama
from bench.models import QWEN3, Model
from bench.process import WORK, Finished, run
from bench.prompts import chatml
from bench.race import Bench, Entrant, all_settings, figures, race
from bench.results import Figure, Row

PROMPT = chatml(["Name three things to see in Lisbon, and say why."])


def short_chat(
    bench: Bench, model: Model, tokens: int, rounds: int, read: Callable[[Finished], float], twice: bool = False
) -> dict[str, Figure]:
    def measure(complete: Callable[[], Finished]) -> float:
        if twice:
            complete()
        return read(complete())

    entrants = [Entrant("anneal", None, partial(measure, partial(bench.anneal.complete, model.folder, PROMPT, tokens)))]
    for peer in bench.peers:
        for setting in all_settings(model):
            complete = partial(peer.complete, setting, PROMPT, tokens, "--no-warmup")
            entrants.append(Entrant(peer.name, setting, partial(measure, complete)))
    return figures(race(entrants, bench.size(rounds, 1), min), min)


def start(bench: Bench, model: Model) -> Iterator[Row]:
    for path in {model.folder / "model.safetensors", *(setting.file for setting in all_settings(model))}:
        with path.open("rb") as file:  # into the page cache
            while file.read(1 << 20):
                pass
    # Some virtual machines hand free memory back to their host within seconds, and touching it again is slow. An engine
    # that packs its weights pays that, unless it has only just run; one that maps its file does not.
    for work, twice in (("start to first token, after other programs", False), ("start to first token, again", True)):
        found = short_chat(bench, model, 1, 4, lambda finished: finished.first_output_s * 1000, twice)
        yield Row(work, model.name, "ms", found, 1 if model == QWEN3 else None, rivals=(Llama.name,))


def memory(bench: Bench, model: Model) -> Iterator[Row]:
    found = short_chat(bench, model, bench.size(32, 2), 1, lambda finished: finished.peak_bytes / 2**20)
    note = f"{found['anneal'].value / found[Llama.name].value:.2f} of llama.cpp's"
    target = 1 / 0.9 if model == QWEN3 else None
    yield Row("peak memory, short chat", model.name, "MiB", found, target, note, rivals=(Llama.name,))


def prefix(bench: Bench, model: Model) -> Iterator[Row]:
    tokens = bench.size(1000, 100)
    output = run(WORK / "prefix_cache", model.folder, bench.anneal.threads, tokens, bench.size(3, 1)).output
    rounds = [json.loads(line) for line in output.splitlines()]
    warm, cold = ([1000 * each[key] for each in rounds] for key in ("warm_s", "cold_s"))
    found = {"anneal": Figure(min(warm), runs=warm), "cold": Figure(min(cold), runs=cold)}
    note = "{cached_tokens} of {prompt_tokens} tokens cached".format_map(rounds[0])
    yield Row(f"first token, {tokens:,}-token system prompt seen before", model.name, "ms", found, 15, note)
