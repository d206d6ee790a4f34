"""The two commands through which these tests see a folder, and the measure of agreement with a reference."""

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

PROMPT = "The quick brown fox jumps over the lazy dog, and 12 owls watch. That is all the world knows of"
TOP = 5


def validate(anneal: Path, folder: Path) -> dict[str, Any]:
    done = subprocess.run([anneal, "validate", folder, "--json"], capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["valid"] else 1), done.stderr
    return report


def problems(report: dict[str, Any], severity: str = "error") -> list[str]:
    return [f"{p['file']}: {p['message']}" for p in report["problems"] if p["severity"] == severity]


def run(anneal: Path, folder: Path, *options: str, prompt: str = PROMPT) -> subprocess.CompletedProcess[str]:
    command = [anneal, "run", folder, prompt, "--json", *options]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)


def answer(anneal: Path, folder: Path, *options: str, prompt: str = PROMPT) -> dict[str, Any]:
    done = run(anneal, folder, *options, prompt=prompt)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def continuation(anneal: Path, folder: Path, prompt: str = PROMPT, count: int = 16) -> dict[str, Any]:
    options = ["--raw", "--temperature", "0", "--logprobs", str(TOP), "--max-tokens", str(count)]
    return answer(anneal, folder, *options, prompt=prompt)


class Error(NamedTuple):
    mean: float
    worst: float

    @property
    def acceptable(self) -> bool:
        return self.mean < 0.05 and self.worst < 0.3


def error_against(reference: Any, anneal: Path, folder: Path, prompt: str = PROMPT) -> Error:
    """How far our top log-probabilities are from the reference's, along our own greedy continuation.

    `reference(ids, count)` gives the logits after each of the last `count` ids.
    """
    result = continuation(anneal, folder, prompt)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids, steps = tokenizer.encode(prompt).ids, result["logprobs"]
    assert result["usage"]["prompt_tokens"] == len(ids)
    assert len(steps) >= 8
    logits = reference(ids + [step["id"] for step in steps[:-1]], len(steps))
    logits = np.asarray(logits, dtype=np.float64)[:, : tokenizer.get_vocab_size()]  # spare rows are not tokens
    theirs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    top_ids = np.array([[entry["id"] for entry in step["top"]] for step in steps])
    ours = np.array([[entry["logprob"] for entry in step["top"]] for step in steps])
    assert ours.shape == (len(steps), TOP)
    # By rank as well as by id, or a likely token that we left out would go unseen.
    by_id, by_rank = np.take_along_axis(theirs, top_ids, axis=1), -np.sort(-theirs, axis=1)[:, :TOP]
    errors = np.maximum(abs(ours - by_id), abs(ours - by_rank))
    print(f"error: mean {errors.mean():.5f}, worst {errors.max():.5f}, after {len(ids)} tokens")
    return Error(errors.mean(), errors.max())
