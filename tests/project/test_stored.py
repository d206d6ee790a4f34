"""A sample of each stored format, as its version first wrote it. Add samples; never edit one."""

import base64
import json
import platform
import shutil
import subprocess
from pathlib import Path

from support.redis_server import Redis
from support.serving import Server, Worker, array_of, lists_of

STORED = Path(__file__).parent / "stored"


def test_settings_1(anneal, tiny, tmp_path):
    shutil.copy(STORED / "settings-1.json", tmp_path / "settings.json")
    (tmp_path / "second").symlink_to(tiny)
    server = Server(anneal, tiny, f"--model-dir={tmp_path}", ANNEAL_HOME=str(tmp_path))
    found = server.get("/v1/settings")
    server.stop()
    assert [found[key] for key in ("model", "backend", "fallback")] == ["second", "ane", "cpu"]


def test_machine_1(anneal, tmp_path):
    """A record counts only on the machine that wrote it, so the sample is given this one's identity."""
    home = {"ANNEAL_HOME": str(tmp_path)}
    identity = {"processor": platform.machine(), "build": platform.release()[:63]}
    if platform.system() == "Darwin":
        asked = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string", "kern.osversion"], text=True)
        identity = dict(zip(identity, asked.splitlines(), strict=True))
    (tmp_path / "machine.json").write_text(json.dumps(json.loads((STORED / "machine-1.json").read_text()) | identity))
    server = Server(anneal, **home)
    automatic = server.figure("settings.auto")
    server.stop()
    assert automatic == "ane,cpu"


def test_telemetry_1(anneal, tmp_path):
    """New lines go after the old ones, and have every field that those had."""

    def outline(lines):
        return {
            (r["kind"], r["name"], key, type(value))
            for r in map(json.loads, lines)
            for key, value in (r | r["fields"]).items()
        }

    old = Path(shutil.copy(STORED / "telemetry-1.jsonl", tmp_path / "anneal.jsonl")).read_text().splitlines()
    Server(anneal, f"--telemetry-dir={tmp_path}").stop()
    lines = (tmp_path / "anneal.jsonl").read_text().splitlines()
    assert lines[: len(old)] == old and outline(old) <= outline(lines[len(old) :])


def test_redis_1(anneal, tmp_path):
    """A model that doubles, a submission that has finished and one that waits, and a tensor. Nothing in it expires."""
    sample, redis = json.loads((STORED / "redis-1.json").read_text()), Redis(tmp_path / "redis")
    try:
        for command in sample["commands"]:
            redis.client.execute_command(
                *(word if isinstance(word, str) else base64.b64decode(word["base64"]) for word in command)
            )
        front = Server(anneal, redis.option)
        assert front.get(sample["waiting"])["state"] == "queued"
        worker = Worker(anneal, redis.option, HF_HUB_CACHE=str(tmp_path))
        assert [lists_of(front.outcome(sample[name])) for name in ("finished", "waiting")] == [
            {"z": [2, 4]},
            {"z": [6, 8]},
        ]
        assert front.run("/models/double", [5, 6]) == {"z": [10, 12]}
        assert array_of(front.get(sample["tensor"])).tolist() == [7, 8]
        worker.stop(), front.stop()
    finally:
        redis.kill()
