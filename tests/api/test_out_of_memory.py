"""Every allocation is failed in turn: drive_fail.c says how."""

import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="needs the linker's --wrap")
@pytest.mark.parametrize("task", ["load", "validate", "generate"])
def test_a_failed_allocation_is_reported_and_leaves_nothing(build, tiny, task):
    done = subprocess.run([build / "tests/api/drive_fail", tiny, task], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50
