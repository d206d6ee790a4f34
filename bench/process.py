"""Running the programs under test. Every command line is logged, so that any figure can be checked by hand."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"
COMMAND_LOG = WORK / "commands.log"

Word = str | int | Path


class BenchError(Exception):
    """Something the user must put right; it is shown without a traceback."""


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    first_output_s: float  # from the start to the first byte on standard output
    peak_bytes: int  # resident; a child starts from this process's own peak, so keep this process small

    def find(self, pattern: str) -> re.Match[str]:
        if match := re.search(pattern, self.errors + self.output):
            return match
        raise BenchError(f"expected {pattern} in this output:\n{(self.errors + self.output)[-2000:]}")


def run(*command: Word) -> Finished:
    words = [str(word) for word in command]
    with COMMAND_LOG.open("a") as log:
        print(shlex.join(words), file=log)
    # Some peers write a log file into their working folder.
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with subprocess.Popen(
            words, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child:
            assert child.stdout
            output = child.stdout.read(1)
            first_output_s = time.perf_counter() - began
            output += child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        error_text = errors.read().decode(errors="replace")
    if child.returncode != 0:
        raise BenchError(f"{shlex.join(words)}\nended with status {child.returncode}:\n{error_text[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(output.decode(errors="replace"), error_text, first_output_s, peak_bytes)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
