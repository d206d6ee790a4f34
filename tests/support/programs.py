"""Runs `anneal mil` as a user would, on arrays."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def mil(anneal, *arguments, status=0, **environment):
    done = subprocess.run(
        [anneal, "mil", *map(str, arguments)], env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == status, done.stderr + done.stdout[-2000:]
    return done


def mil_json(anneal, *arguments, status=0):
    return json.loads(mil(anneal, *arguments, "--json", status=status).stdout)


def input_options(folder, inputs):
    for name, array in inputs.items():
        np.save(Path(folder) / f"{name}.npy", array)
    return [f"--input={name}={Path(folder) / name}.npy" for name in inputs]


def evaluate(anneal, program, inputs, *options, **environment):
    with tempfile.TemporaryDirectory() as folder:
        mil(
            anneal, "run", program, *input_options(folder, inputs), "--output", f"{folder}/out", *options, **environment
        )
        return {path.stem: np.load(path) for path in Path(folder, "out").iterdir()}


def refusal(anneal, program, inputs, *options):
    """What `mil run` says when it fails."""
    with tempfile.TemporaryDirectory() as folder:
        return mil(anneal, "run", program, *input_options(folder, inputs), *options, status=1).stderr


def write_text(folder, signature, body, outputs, opset=18, version="1.3"):
    """A program of one function, whose statements begin on line 4."""
    path = Path(folder) / "model.mil"
    path.write_text(f"program({version})\n{{\nfunc main<ios{opset}>({signature}) {{\n{body}\n}} -> ({outputs});\n}}\n")
    return path
