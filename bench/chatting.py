"""Eight clients at once, against anneal serve and llama.cpp's server; and what a JSON Schema costs."""

import http.client
import json
import shlex
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from bench.engines import ANNEAL, LLAMA_BIN, Llama, Setting
from bench.models import Model
from bench.process import COMMAND_LOG, ROOT, WORK, BenchError, Word, run
from bench.prompts import chat_prompts
from bench.race import Bench, Entrant, all_settings, figures, race
from bench.results import Figure, Row

CLIENTS = 8


@dataclass(frozen=True)
class Answer:
    first_s: float
    tokens: int


def is_healthy(port: int) -> bool:
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        with connection.getresponse() as reply:
            return reply.status == 200
    except OSError:
        return False


@contextmanager
def listening(*command: Word) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with COMMAND_LOG.open("a") as log:
        print(shlex.join(words), file=log)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            while not is_healthy(port):
                if child.poll() is not None:
                    raise BenchError(f"{shlex.join(words)}\nended with status {child.returncode}")
                time.sleep(0.05)
            yield port
        finally:
            child.terminate()


def ask(port: int, tokens: int, prompt: str) -> Answer:
    body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    began, first, made = time.perf_counter(), 0.0, 0
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body | {"stream_options": {"include_usage": True}}))
    with connection.getresponse() as reply:
        for line in reply:
            first = first or time.perf_counter() - began
            if b'"completion_tokens"' in line:
                made = json.loads(line.removeprefix(b"data: "))["usage"]["completion_tokens"]
    connection.close()
    if made != tokens:
        raise BenchError(f"asked for {tokens} tokens, and got {made} with status {reply.status}")
    return Answer(first, made)


def crowd(command: list[Word], tokens: int, firsts: list[float]) -> float:
    """Tokens a second on a fresh server, so that no run finds another's prompts cached. Adds the median first token."""
    prompts = [prompt.text for prompt in chat_prompts()]
    prompts += [text.replace("<|im_start|>user\n", "<|im_start|>user\nIn short: ") for text in prompts]
    with listening(*command) as port, ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(partial(ask, port, 4), [f"{i} warms it up." for i in range(CLIENTS)]))
        began = time.perf_counter()
        answers = list(pool.map(partial(ask, port, tokens), prompts[:CLIENTS]))
        seconds = time.perf_counter() - began
    firsts.append(1000 * statistics.median(answer.first_s for answer in answers))
    return sum(answer.tokens for answer in answers) / seconds


def llama_command(setting: Setting, threads: int) -> list[Word]:
    options = f"-t {threads} -np {CLIENTS} -c {256 * CLIENTS} --fit off --offline --no-ui"
    options += " -fa on" if setting.flash else " -fa off"
    return [LLAMA_BIN / "llama-server", "-m", setting.file, *options.split()]


def clients(bench: Bench, model: Model) -> Iterator[Row]:
    """Drafting is off: replies that run past their end repeat themselves, which would flatter it."""
    threads, tokens = bench.anneal.threads, bench.size(128, 4)
    firsts: dict[str, list[float]] = {"anneal": [], Llama.name: []}
    ours: list[Word] = [
        ANNEAL,
        "serve",
        model.folder,
        "--backend=cpu",
        "--no-draft",
        f"--threads={threads}",
        f"--settings={WORK}/settings.json",
    ]
    entrants = [Entrant("anneal", None, partial(crowd, ours, tokens, firsts["anneal"]))]
    for setting in all_settings(model):
        entrants.append(
            Entrant(Llama.name, setting, partial(crowd, llama_command(setting, threads), tokens, firsts[Llama.name]))
        )
    yield Row(f"{CLIENTS} clients over HTTP", model.name, "tokens/s", figures(race(entrants, bench.size(3, 1))), 1.7)
    soonest = {name: Figure(min(runs), runs=runs) for name, runs in firsts.items()}
    yield Row(f"first token for {CLIENTS} clients", model.name, "ms", soonest, 1)


def constraint(bench: Bench, model: Model) -> Iterator[Row]:
    for name, case in json.loads((ROOT / "bench/schemas.json").read_text()).items():
        arguments = [json.dumps(case["schema"]), json.dumps(case["document"], indent=2)]
        command = partial(run, WORK / "constraint", model.folder, bench.anneal.threads, *arguments)
        runs = [json.loads(command().output) for _ in range(bench.size(3, 1))]
        best = {key: 1000 * min(each[key] for each in runs) for key in runs[0]}
        cost = {"anneal": Figure(best["constraint_s"]), "5% of a token": Figure(best["plain_s"] / 20)}
        yield Row(
            f"constraint, {name}",
            model.name,
            "ms",
            cost,
            1,
            f"a token takes {best['held_s']:.1f} ms with it, and {best['plain_s']:.1f} without",
        )
        ready = {"anneal": Figure(best["first_ready_s"]), "the target": Figure(50)}
        yield Row(f"first schema ready, {name}", model.name, "ms", ready, 1, f"later ones: {best['ready_s']:.2f} ms")
