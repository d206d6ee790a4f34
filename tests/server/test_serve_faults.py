"""A settings file that cannot be finished, and a model's folder that changes while it is loaded."""

import resource
import shutil
import signal
import sys

import pytest
import requests

from support.folders import copy_folder, tiny_folder
from support.serving import CHAT, HELLO

GREEDY = HELLO | {"temperature": 0, "max_tokens": 8, "logprobs": True}


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limit")
@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
def test_the_old_settings_survive_a_write_that_is_cut_short(anneal, serve, tiny, tmp_path, killed):
    wrapper = tmp_path / "anneal"
    ignore = "" if killed else "trap '' XFSZ"
    wrapper.write_text(f'#!/bin/sh\nulimit -c 0\n{ignore}\nexec "{anneal}" "$@"\n')
    wrapper.chmod(0o755)
    options = [tiny, "--quiet", f"--settings={tmp_path}/kept/settings.json"]
    server = serve(*options, program=wrapper)
    server.call("PUT", "/v1/settings", {"model": str(tiny), "backend": "cpu"})
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10, 10))
    if killed:
        pytest.raises(requests.ConnectionError, server.send, "PUT", "/v1/settings", {})
        assert server.process.wait() == -signal.SIGXFSZ
        server.kill()
    else:
        assert "File too large" in server.call("PUT", "/v1/settings", {}, status=503)["message"]
        assert server.get("/v1/settings")["backend"] == "cpu" and len(list((tmp_path / "kept").iterdir())) == 1
    assert serve(*options).get("/v1/settings")["backend"] == "cpu"


@pytest.mark.parametrize("change", ["deleted", "replaced", "overwritten"])
def test_a_loaded_model_outlives_its_folder(serve, tiny, tmp_path, change):
    folder, other = copy_folder(tiny, tmp_path / "model"), tiny_folder(seed=1)
    server = serve(folder, "--no-prefix-cache")
    before = server.post(CHAT, GREEDY)["choices"]
    if change == "overwritten":
        (folder / "model.safetensors").write_bytes((other / "model.safetensors").read_bytes())
    else:
        shutil.rmtree(folder)
    if change == "replaced":
        copy_folder(other, folder)
    assert server.post(CHAT, GREEDY)["choices"] == before
    server.post("/v1/models/unload", {"model": str(folder)})
    if change == "deleted":
        assert "cannot be loaded" in server.post(CHAT, GREEDY, status=422)["message"]
    else:
        assert server.post(CHAT, GREEDY)["choices"] == serve(other).post(CHAT, GREEDY)["choices"] != before
