"""A disk that fills, and a kill, in the middle of a download."""

import resource
import signal
import subprocess

import pytest

from hub.loopback import NAME


@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize("room", [0, 100, 50_000])
def test_nothing_is_taken_for_whole_and_the_next_pull_finishes_it(user, files, room, killed):
    def limit():
        """A write past the limit fails, or ends the process on the spot."""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = subprocess.run([user.program, "pull", NAME], env=user.env, preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or ("File too large" in done.stderr and str(user.cache) in done.stderr)
    assert user("run", NAME, "hi", HF_HUB_OFFLINE=1).status == 1 and NAME not in user("list").out
    assert user.pull() == files and not list(user.cache.rglob("*.incomplete"))
