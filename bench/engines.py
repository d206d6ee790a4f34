"""The command lines of anneal and its peers, and how to read what they print."""

import json
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from bench.process import ROOT, WORK, Finished, Word, run

ANNEAL = ROOT / "build/anneal"
LLAMA_BIN = WORK / "llama/bin"


@dataclass(frozen=True)
class Work:
    """A prefill of `prompt` tokens if `generate` is 0. Otherwise decoding, with `depth` tokens in each sequence."""

    prompt: int = 0
    generate: int = 0
    depth: int = 0
    parallel: int = 1
    repeat: int = 2  # within one process; the first pass warms it up


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int  # after the first, which the prompt's pass makes
    seconds: float


@dataclass(frozen=True)
class Anneal:
    threads: int  # 0 leaves the choice to anneal

    def bench(self, folder: Path, weights: str, work: Work, roofline: bool = False) -> dict[str, Any]:
        sizes = f"--prompt {work.prompt} --generate {work.generate} --depth {work.depth} --parallel {work.parallel}"
        options = f"--json --weights {weights} --repeat {work.repeat} {sizes}".split()
        options += ["--threads", str(self.threads)] if self.threads else []
        options += [] if roofline else ["--no-roofline"]
        report: dict[str, Any] = json.loads(run(ANNEAL, "bench", folder, *options).output)
        return report

    def speed(self, folder: Path, weights: str, work: Work) -> float:
        return float(self.bench(folder, weights, work)["decode_tps" if work.generate else "prefill_tps"])

    def complete(self, folder: Path, prompt: str, limit: int, *options: str) -> Finished:
        settings = f"--raw --temperature 0 --max-tokens {limit} --threads {self.threads}".split()
        return run(ANNEAL, "run", folder, *settings, *options, prompt)

    def reply(self, folder: Path, prompt: str, limit: int, draft: bool) -> Reply:
        result = json.loads(self.complete(folder, prompt, limit, "--json", *([] if draft else ["--no-draft"])).output)
        return Reply(result["text"], result["usage"]["completion_tokens"] - 1, result["timings"]["decode_s"])


@dataclass(frozen=True)
class Setting:
    """One way for a peer to run a model."""

    file: Path
    flash: bool
    draft: str = ""  # one of the peer's `drafters`

    def __str__(self) -> str:
        form = self.file.stem.rpartition("-")[2]
        return ", ".join(filter(None, [form, "flash" if self.flash else "no flash", self.draft]))


@dataclass(frozen=True)
class Peer(ABC):
    """What llama.cpp and its fork share."""

    folder: Path
    threads: int

    name: ClassVar[str]
    completion_program: ClassVar[str]
    completion_options: ClassVar[str]
    tool_options: ClassVar[str]  # for every program but llama-bench
    drafters: ClassVar[tuple[str, ...]]

    @abstractmethod
    def bench_options(self, setting: Setting, work: Work) -> str: ...

    @abstractmethod
    def reply(self, setting: Setting, prompt: str, limit: int) -> Reply: ...

    def tool(self, program: str, setting: Setting, *options: Word) -> Finished:
        common = f"-t {self.threads} -fa {'on' if setting.flash else 'off'} {self.tool_options}".split()
        return run(self.folder / program, "-m", setting.file, *common, *options)

    def speed(self, setting: Setting, work: Work) -> float:
        if work.parallel > 1:
            return self.batched_speed(setting, work)
        options = f"-t {self.threads} -o json {self.bench_options(setting, work)}".split()
        (test,) = json.loads(run(self.folder / "llama-bench", "-m", setting.file, *options).output)
        return float(max(test["samples_ts"]))

    def batched_speed(self, setting: Setting, work: Work) -> float:
        counts = ",".join([str(work.parallel)] * work.repeat)
        context = work.parallel * max(work.depth + work.generate, 256)
        options = f"-c {context} -npp {work.depth} -ntg {work.generate} -npl {counts}".split()
        finished = self.tool("llama-batched-bench", setting, *options)
        # | PP | TG | B | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s | T s | S t/s |
        table = [line.split("|") for line in (finished.output + finished.errors).splitlines()]
        return max(float(cells[8]) for cells in table if len(cells) == 12 and cells[1].strip().isdigit())

    def complete(self, setting: Setting, prompt: str, limit: int, *options: str) -> Finished:
        common = [*greedy(prompt, limit), "--no-display-prompt", *self.completion_options.split()]
        return self.tool(self.completion_program, setting, *common, *options)


def greedy(prompt: str, limit: int) -> list[Word]:
    # A peer allocates its whole cache at the start, so it gets only what it needs, at two bytes or more a token.
    context = 256 * math.ceil((len(prompt) / 2 + limit) / 256)
    return ["-c", context, "-n", limit, "--temp", 0, "--top-k", 1, "--no-escape", "-p", prompt]


class Llama(Peer):
    name = "llama.cpp"
    completion_program = "llama-completion"
    completion_options = "-no-cnv --perf"
    tool_options = "--fit off"
    drafters = ("--spec-draft-n-max 7", "--spec-draft-n-max 15")

    def bench_options(self, setting: Setting, work: Work) -> str:
        sizes = f"-p {work.prompt} -n {work.generate} -d {work.depth}"
        return f"-fa {'on' if setting.flash else 'off'} --no-warmup -r {work.repeat} {sizes}"

    def reply(self, setting: Setting, prompt: str, limit: int) -> Reply:
        if setting.draft:
            finished = self.tool("llama-lookup", setting, *greedy(prompt, limit), *setting.draft.split())
            tokens, seconds = finished.find(r"decoded +(\d+) tokens in +([\d.]+) seconds").groups()
            return Reply(finished.output.rpartition(prompt[-20:])[2], int(tokens) - 1, float(seconds))
        finished = self.complete(setting, prompt, limit)
        milliseconds, tokens = finished.find(r":  +eval time = +([\d.]+) ms / +(\d+) runs").groups()
        return Reply(finished.output, int(tokens), float(milliseconds) / 1000)


class IkLlama(Peer):
    name = "ik_llama.cpp"
    completion_program = "llama-cli"
    completion_options = ""
    tool_options = "-rtr"
    drafters = (
        "--spec-type ngram-simple:n_max=15,ngram_size_n=3,ngram_size_m=15",
        "--spec-type suffix:n_max=15,n_min=1,suffix_min_match_len=2",
    )

    def bench_options(self, setting: Setting, work: Work) -> str:
        decode = f"-n 0 -gp {work.depth},{work.generate}" if work.depth else f"-n {work.generate}"
        return f"-fa {int(setting.flash)} -rtr 1 -w 0 -r {work.repeat} -p {work.prompt} {decode}"

    def reply(self, setting: Setting, prompt: str, limit: int) -> Reply:
        finished = self.complete(setting, prompt, limit, *setting.draft.split())
        milliseconds, tokens = finished.find(r"main:  +eval time = +([\d.]+) ms / +(\d+) tokens").groups()
        return Reply(finished.output, int(tokens) - 1, float(milliseconds) / 1000)
