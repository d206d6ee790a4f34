"""The two commands through which these tests see a folder."""

import json
import subprocess
from pathlib import Path
from typing import Any

PROMPT = "The quick brown fox jumps over the lazy dog, and 12 owls watch. That is all the world knows of"
TOP = 5
GREEDY = ["--raw", "--temperature=0", f"--logprobs={TOP}", "--max-tokens=16"]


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


def continuation(anneal: Path, folder: Path, *options: str, prompt: str = PROMPT) -> dict[str, Any]:
    return answer(anneal, folder, *GREEDY, *options, prompt=prompt)
