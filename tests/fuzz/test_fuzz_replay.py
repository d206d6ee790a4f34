"""Each fuzzing target takes its first inputs, damaged copies of them, and all that fuzzing has ever found."""

import os
import subprocess
from pathlib import Path

import pytest

from fuzz import seeds

ROUNDS = {"safetensors": 100, "config": 20, "tokenizer": 40, "text": 200, "jinja": 100, "schema": 10, "mil": 40}
ROUNDS |= {"weights": 200, "package": 200, "npy": 40, "request": 4, "frames": 40}
ROUNDS |= {"reply": 400, "fleet": 400, "telemetry": 200, "pattern": 100}


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    seeds.write(folder)
    assert {path.name for path in (folder / "inputs").iterdir()} == set(ROUNDS)
    return folder


@pytest.mark.parametrize("target", ROUNDS)
def test_nothing_crashes_it(build, fixtures, tmp_path, target):
    def accepted(rounds, files):
        variables = os.environ | {"ANNEAL_FUZZ_FIXTURES": str(fixtures), "TMPDIR": str(tmp_path)}
        command = [build / "tests/fuzz/drive_damage", target, str(rounds), *files]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr[-4000:]
        return map(int, done.stdout.split())

    inputs = sorted((fixtures / "inputs" / target).iterdir())
    whole, damaged = accepted(ROUNDS[target], inputs)
    assert whole >= len(inputs) // 2 and damaged < len(inputs) * ROUNDS[target]
    accepted(0, sorted(Path(__file__).parent.glob(f"findings/{target}-*")))
