"""Every allocation is failed in turn: drive_fail.c says how."""

import subprocess
import sys

import numpy as np
import pytest

from support.mil_text import Data, Program
from support.reciters import reciter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the linker's --wrap")


@pytest.mark.parametrize("task", ["load", "validate", "generate", pytest.param("constrain", marks=pytest.mark.heavy)])
def test_a_failed_allocation_is_reported_and_leaves_nothing(build, tiny, task):
    folder = reciter(calls=False) if task == "constrain" else tiny
    done = subprocess.run([build / "tests/api/drive_fail", folder, task], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50


def test_the_same_holds_for_a_mil_program(build, tmp_path):
    program = Program()
    main = program.function()
    codes = Data(np.ones((600, 8), np.int8), blob=True)
    weight = main.op("constexpr_blockwise_shift_scale", ("fp32", [600, 8]), data=codes, scale=np.ones((600, 1)))
    x = main.op("linear", ("fp32", [1, 600]), x=main.input("x", "fp32", [None, 8]), weight=weight)
    for _ in range(100):
        x = main.op("add", ("fp32", [1, 600]), x=x, y=main.op("exp", ("fp32", []), x=1.0))
    x = main.op("tile", ("fp32", [1000, 600]), x=x, reps=[1000, 1])
    main.outputs = [main.op("cast", ("fp16", [1000, 600]), x=x, dtype="fp16")]
    done = subprocess.run(
        [build / "tests/api/drive_fail", program.write(tmp_path), "program"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50
