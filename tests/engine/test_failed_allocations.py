"""Allocations fail at random under random traffic: drive_fail_schedules.c says how."""

import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="needs the linker's --wrap")
def test_no_reply_is_wrong_and_nothing_is_lost(build):
    done = subprocess.run([build / "tests/engine/drive_fail_schedules"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
