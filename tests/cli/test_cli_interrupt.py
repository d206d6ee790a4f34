"""Ctrl-C, when the reply cannot stop."""

import signal
import subprocess
import time


def test_another_ctrl_c_ends_a_reply_that_waits_for_a_hung_device(double, tiny):
    options = ["--backend=ane", "--temperature=0", "--no-draft", "--max-tokens=2000", "--ignore-eos"]
    with subprocess.Popen(
        [double.anneal, "run", tiny, "hi", *options],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=double.environment("m4,on=evaluate,hang=200", ANNEAL_ANE_DEADLINE_MS="600000"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.read(1)
            time.sleep(1)
            for _ in range(100):
                process.send_signal(signal.SIGINT)
                time.sleep(0.2)
                if process.poll() is not None:
                    break
            assert process.returncode == -signal.SIGINT
        finally:
            process.kill()
