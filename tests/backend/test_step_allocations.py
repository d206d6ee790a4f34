import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="counting needs the GNU linker's --wrap")
def test_a_step_allocates_nothing(build):
    compiling, stepping = map(int, subprocess.check_output([build / "tests/backend/drive_fail_counting"]).split())
    assert compiling > 0
    assert stepping == 0
