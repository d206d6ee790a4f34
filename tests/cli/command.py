"""Runs the built program as a user would."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self) -> Any:
        assert self.status == 0, self.err
        return json.loads(self.out)


def offline() -> dict[str, str]:
    return os.environ | {"HF_HUB_OFFLINE": "1"}


def call(program: Path, *arguments: object, input: bytes | str = b"", env: dict[str, str] | None = None) -> Outcome:
    """Unless `env` is given, it cannot reach the network."""
    done = subprocess.run(
        [program, *map(str, arguments)],
        input=input.encode() if isinstance(input, str) else input,
        env=env or offline(),
        capture_output=True,
        timeout=600,
    )
    err = done.stderr.decode()
    assert "Sanitizer" not in err and "runtime error" not in err, err  # their exit status can be our own 1
    return Outcome(done.returncode, done.stdout.decode(), err)
