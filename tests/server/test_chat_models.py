"""Which models can be reached, when they are in memory, and the settings that choose among them."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from test_mlx_parity import SIZES, converted

from support.folders import copy_folder, editing_json, tiny_folder
from support.serving import CHAT, HELLO, eventually

pytestmark = pytest.mark.threads
BRIEF = HELLO | {"max_tokens": 2, "temperature": 0}
COMMIT = "a" * 40
reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def folder(tmp_path, tiny):
    """A model directory, beside a model that is not in it, and a Hugging Face cache with one model."""
    for name in [
        "models/one",
        "models/org/two",
        "models/.hidden",
        "models/broken",
        "outside",
        f"hub/models--org--cached/snapshots/{COMMIT}",
    ]:
        copy_folder(tiny, tmp_path / name)
    (tmp_path / "hub/models--org--cached/refs").mkdir()
    (tmp_path / "hub/models--org--cached/refs/main").write_text(COMMIT)
    (tmp_path / "models/broken/model.safetensors").write_bytes(b"short")
    return tmp_path


@pytest.fixture
def start(serve, folder):
    options = [f"--model-dir={folder / 'models'}", f"--settings={folder / 'settings.json'}"]
    return lambda *more: serve(*options, *more, HF_HUB_CACHE=str(folder / "hub"), HF_HUB_OFFLINE="1")


def states(server):
    return {model["id"]: model["state"] for model in server.get("/v1/resources")["language_models"]}


def test_only_what_is_named_in_the_directory_or_in_the_cache_can_be_reached(start, folder, tiny):
    server = start(tiny)
    listed = [(model["id"], model["source"], model["default"]) for model in server.get("/v1/models")["data"]]
    assert listed == [
        (str(tiny), "named", True),
        ("one", "directory", False),
        ("org/two", "directory", False),
        ("org/cached", "cache", False),
    ]
    for name, *_ in listed:
        assert server.post(CHAT, BRIEF | {"model": name})["model"] == name
    assert server.post(CHAT, BRIEF)["model"] == server.post(CHAT, BRIEF | {"model": "default"})["model"] == str(tiny)
    assert server.get("/v1/models/org/two")["state"] == "loaded"
    for name in [
        str(folder / "outside"),
        "../outside",
        "org/../../outside",
        ".hidden",
        "org",
        "org/absent",
        "org/cached@../../../outside",
        "x" * 5000,
    ]:
        assert server.post(CHAT, BRIEF | {"model": name}, status=404)["code"] == "model_not_found"
        server.post("/v1/models/load", {"model": name}, status=404)
        server.post("/api/show", {"model": name}, status=404)


@pytest.mark.parametrize(
    "file, cure", [("adapter_config.json", "merge_and_unload"), ("adapters.safetensors", "mlx_lm.fuse")]
)
def test_a_folder_with_only_an_adapter_is_refused_with_the_cause(start, folder, file, cure):
    (folder / "models/tuned").mkdir()
    (folder / "models/tuned" / file).write_text("{}")
    server = start()
    for route in (CHAT, "/v1/messages/count_tokens", "/api/show"):
        refusal = server.send("POST", route, BRIEF | {"model": "tuned"})
        assert refusal.status_code == 422 and "LoRA or other adapter" in refusal.text and cure in refusal.text
    assert "tuned" not in listed_names(server)


def listed_names(server):
    return [model["id"] for model in server.get("/v1/models")["data"]]


def settle(newest):
    """The server caches nothing while a second write could get the same time, and some file systems count seconds."""
    time.sleep(0.05 if newest.stat().st_ctime_ns % 10**9 else 2.05)


def bytes_read_for(server, action):
    def so_far():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[1])

    before = so_far()
    action()
    return so_far() - before


@reads_proc
def test_a_tokenizer_is_read_once_to_describe_a_model_and_not_again_to_list_it(start, folder):
    tokenizer, size = folder / "models/one/tokenizer.json", 2 << 20
    tokenizer.write_text(tokenizer.read_text().ljust(size))
    settle(tokenizer)
    server = start()

    def describe():
        assert server.post("/api/show", {"model": "one"})["model_info"]["llama.context_length"] == 4096

    assert size <= bytes_read_for(server, describe) < 1.25 * size
    for again in (describe, lambda: server.get("/v1/models"), lambda: server.get("/api/tags")):
        assert bytes_read_for(server, again) < 0.25 * size
    assert states(server) == {}


def test_what_is_listed_follows_every_change_to_the_files(start, folder):
    server, weights = start(), folder / "models/one/model.safetensors"
    whole, before = weights.read_bytes(), weights.stat()
    settle(weights)
    assert listed_names(server) == ["one", "org/two", "org/cached"]

    # As a copy that keeps times would leave it: the same file, size and time of modification.
    weights.write_bytes(bytes(len(whole)))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "models/broken/model.safetensors").write_bytes(whole)
    (folder / "models/org/two/adapter_config.json").write_text("{}")
    assert listed_names(server) == ["broken", "org/cached"]
    settle(weights)
    assert listed_names(server) == ["broken", "org/cached"]

    with editing_json(folder / "models/broken/config.json") as config:
        config["max_position_embeddings"] = 512
    assert server.post("/api/show", {"model": "broken"})["model_info"]["llama.context_length"] == 512


def test_tokens_are_counted_for_a_model_whose_weights_are_broken(start):
    server = start()
    counts = [server.post("/v1/messages/count_tokens", HELLO | {"model": name}) for name in ("one", "broken")]
    assert counts[0]["input_tokens"] == counts[1]["input_tokens"] > 5


@pytest.mark.heavy
def test_tokens_are_counted_for_a_model_whose_weights_do_not_suit_the_options(start, folder):
    converted(tiny_folder(model_type="qwen3", **SIZES), folder / "models/small", q_bits=4)
    server = start("--weights=int8")
    assert "already quantised" in server.post("/v1/models/load", {"model": "small"}, status=422)["message"]
    assert server.post("/v1/messages/count_tokens", HELLO | {"model": "small"})["input_tokens"] > 5


def test_a_model_loads_on_first_use_and_goes_when_idle(start):
    server = start("--model-ttl=1")
    assert "no default model" in server.post(CHAT, BRIEF, status=404)["message"]
    assert (
        server.post("/v1/messages/count_tokens", HELLO | {"model": "one"})["input_tokens"] > 5 and states(server) == {}
    )
    server.post(
        "/api/chat", HELLO | {"model": "org/two", "keep_alive": "1h30m", "stream": False, "options": {"num_predict": 1}}
    )
    server.post(CHAT, BRIEF | {"model": "one"})
    eventually(lambda: states(server) == {"org/two": "loaded"})
    assert server.post("/v1/models/unload", {"model": "org/two"})["state"] == "unloaded"
    assert (server.figure("memory.model_bytes"), server.figure("chat.loads")) == (0, 2)


def test_the_least_recently_used_makes_room(start):
    probe = start()
    probe.post(CHAT, BRIEF | {"model": "one"})
    limit = probe.figure("memory.model_bytes") * 5 // 2
    server = start(f"--memory-limit={limit}")
    for name in ["one", "org/two", "one", "org/cached"]:
        server.post(CHAT, BRIEF | {"model": name})
        assert server.figure("memory.model_bytes") <= limit
    assert states(server).keys() == {"one", "org/cached"}
    assert (
        "memory limit is 1024" in start("--memory-limit=1K").post(CHAT, BRIEF | {"model": "one"}, status=413)["message"]
    )


@pytest.mark.heavy
@pytest.mark.parametrize("option", ["--weights=exact", "--weights=int8", "--weights=int4", "--backend=ane-prefill"])
def test_the_room_that_a_load_asks_for_bounds_what_the_process_then_holds(request, serve, option):
    """The process's resident memory is the reference. On ane-prefill it has the weights twice."""
    model = str(tiny_folder(hidden_size=512, intermediate_size=2048, num_hidden_layers=4))
    launch = partial(request.getfixturevalue("serve_mac"), "m4") if "ane" in option else serve

    def start(limit):
        return launch(model, option, "--threads=1", "--prefill-chunk=32", f"--memory-limit={limit}")

    def needed(limit):
        refusal = start(limit).post("/v1/models/load", {"model": model}, status=413)["message"]
        return int(re.search(r"needs (\d+) bytes", refusal)[1])

    room = needed(1024)
    assert needed(room - 1) == room
    server = start(room)
    before = server.figure("memory.resident_bytes")
    held = server.post("/v1/models/load", {"model": model})["memory_bytes"]
    assert server.figure("memory.resident_bytes") - before <= room
    assert 0.98 * room <= held <= room


def test_nothing_is_unloaded_for_a_model_that_could_never_fit(start, folder):
    copy_folder(tiny_folder(hidden_size=512, intermediate_size=2048, num_hidden_layers=4), folder / "models/large")
    limit = start().post("/v1/models/load", {"model": "large"})["memory_bytes"] - 1
    server = start(f"--memory-limit={limit}")
    server.post("/v1/models/load", {"model": "one"})
    assert f"memory limit is {limit}" in server.post("/v1/models/load", {"model": "large"}, status=413)["message"]
    assert states(server) == {"one": "loaded"}


@reads_proc
def test_models_that_generate_together_share_one_pool_of_threads(serve, tmp_path):
    for name in "abc":
        copy_folder(tiny_folder(max_position_embeddings=2**18), tmp_path / name)
    server = serve(f"--model-dir={tmp_path}", f"--context={2**18}", "--threads=4", "--drain-timeout=0")

    def threads_with(count):
        server.await_figure("queue.executing", count)
        return len(os.listdir(f"/proc/{server.process.pid}/task"))

    with ExitStack() as replies:
        counts = []
        for name in "abc":
            replies.enter_context(server.begin(CHAT, HELLO | {"model": name, "temperature": 0}))
            counts.append(threads_with(len(counts) + 1))
    assert counts[2] - counts[0] == 2  # one for each further connection


def test_a_busy_model_is_never_taken_from_under_its_request(start):
    roomy, endless = tiny_folder(max_position_embeddings=2**18), HELLO | {"temperature": 0}
    server = start(roomy, f"--context={2**18}")
    with server.begin(CHAT, endless):
        server.await_figure("queue.executing", 1)
        assert server.post("/v1/models/unload", {"model": str(roomy)})["state"] == "unloading"
        made = server.figure("chat.completion_tokens")
        eventually(lambda: server.figure("chat.completion_tokens") > made)
    eventually(lambda: states(server) == {})


def test_a_switch_validates_the_new_folder_before_it_lets_the_old_model_go(start):
    server = start()
    assert server.post("/v1/models/switch", {"model": "one"})["default"]
    assert "model.safetensors" in server.post("/v1/models/switch", {"model": "broken"}, status=422)["message"]
    assert states(server) == {"one": "loaded"} and server.post(CHAT, BRIEF)["model"] == "one"
    server.post("/v1/models/switch", {"model": "org/two"})
    assert states(server) == {"org/two": "loaded"} and server.post(CHAT, BRIEF)["model"] == "org/two"


def test_settings_are_validated_saved_and_read_again(start, folder, tiny):
    server, wanted = start(), {"model": "org/two", "backend": "ane", "fallback": "cpu"}
    server.post(CHAT, BRIEF | {"model": "org/two"})
    server.call("PUT", "/v1/settings", wanted)
    for fields, status in [
        ({"model": "broken"}, 422),
        ({"model": "../outside"}, 404),
        ({"backend": "gpu"}, 400),
        ({"fallback": None}, 503),
    ]:
        server.call("PUT", "/v1/settings", wanted | fields, status=status)
    assert json.loads((folder / "settings.json").read_text()) == {"version": 1} | wanted
    for each in (server, start(tiny)):
        reply = each.post(CHAT, BRIEF)
        assert (reply["model"], reply["fallbacks"][0]["from"]) == ("org/two", "ane")
    overruled = start("--backend=cpu")
    assert overruled.post(CHAT, BRIEF)["fallbacks"] == [] and "the saved backend is not used" in overruled.said()


def test_a_change_of_settings_touches_only_what_it_names(start, folder, tiny):
    def put(server, **fields):
        now = server.call("PUT", "/v1/settings", fields)
        saved = json.loads((folder / "settings.json").read_text())
        return [[each[name] for name in ("model", "backend", "fallback")] for each in (now, saved)]

    server = start()
    assert put(server, model="org/cached", backend="ane", fallback="cpu") == [["org/cached", "ane", "cpu"]] * 2
    assert put(server, backend="cpu") == put(server) == [["org/cached", "cpu", "cpu"]] * 2
    assert put(start(tiny), fallback=None) == [[str(tiny), "cpu", None], ["org/cached", "cpu", None]]
    assert put(start(), model=None, backend=None) == [[None, "auto", None]] * 2


def test_ollamas_program_names_its_model_beside_an_empty_field(start, tiny):
    server = start(tiny_folder(max_position_embeddings=512))
    assert server.post("/api/show", {"model": "", "name": "one"})["model_info"]["llama.context_length"] == 4096
    server.post("/api/show", {"model": "", "name": "absent"}, status=404)


def test_settings_that_cannot_be_written_are_not_applied(start, folder):
    server = start()
    (folder / "settings.json").mkdir()
    assert "settings.json" in server.call("PUT", "/v1/settings", {"model": "one"}, status=503)["message"]
    assert server.get("/v1/settings")["model"] is None and not list(folder.glob("settings.json?*"))


def test_a_settings_file_as_windows_saves_it_is_read(start, folder):
    (folder / "settings.json").write_text('{\n"model": "one",\n"version": 1\n}', encoding="utf-8-sig", newline="\r\n")
    assert start().get("/v1/settings")["model"] == "one"


@pytest.mark.parametrize(
    "text, arguments, words",
    [
        ('{"version": 2}', [], "reads version 1"),
        ("{", [], "settings.json: line 1"),
        (None, ["models/broken"], "model.safetensors"),
        (None, ["--model-dir=absent"], "absent"),
    ],
)
def test_a_mistake_stops_the_server_at_its_start(anneal, folder, text, arguments, words):
    if text:
        (folder / "settings.json").write_text(text)
    command = [anneal, "serve", "--port=0", *arguments]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"ANNEAL_HOME": "."}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1 and words in done.stderr
