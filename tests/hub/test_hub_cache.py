"""The cache: its layout, what is fetched into it, and sharing it with Python's client."""

import json
import os
import socket
import subprocess
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.utils import WeakFileLock

from cli.command import call
from hub.loopback import NAME, Reply, tag
from support.folders import copy_folder, edit_tensors, editing_json, tiny_folder

WEIGHTS = "model.safetensors"
ANSWER = ["hi", "--logit-bias", "97=1000", "--max-tokens", 2]


def python_fetches(user, hub, file):
    return huggingface_hub.hf_hub_download(NAME, file, cache_dir=user.cache, endpoint=hub.url, token=False)


def layout(cache):
    return {
        str(path.relative_to(cache)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in cache.rglob("*")
        if path.is_file() and path.parts[len(cache.parts)].startswith("models--") and ".no_exist" not in path.parts
    }


def test_both_clients_write_the_same_files(user, hub, files, tmp_path):
    for file in files:
        python_fetches(user, hub, file)
    theirs = user.cache.rename(tmp_path / "theirs")
    assert user.pull() == files
    assert layout(user.cache) == layout(theirs)


def test_python_uses_what_anneal_pulled(user, hub, files):
    user.pull()
    hub.requests.clear()
    for file, content in files.items():
        assert Path(python_fetches(user, hub, file)).read_bytes() == content
    assert hub.downloads() == []
    scan = huggingface_hub.scan_cache_dir(user.cache)
    assert ([(repo.repo_id, list(repo.refs)) for repo in scan.repos], scan.warnings) == ([(NAME, ["main"])], [])
    absent = huggingface_hub.try_to_load_from_cache(NAME, "chat_template.jinja", cache_dir=user.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST


def python_fetches_all_but(user, hub, *left_out):
    for file in hub.commits[hub.refs["main"]].keys() - {*left_out}:
        python_fetches(user, hub, file)
    hub.requests.clear()
    return user.repo / "snapshots" / hub.refs["main"]


def test_anneal_uses_what_python_pulled_and_asks_only_once_for_the_rest(user, hub):
    python_fetches_all_but(user, hub)
    assert user("run", NAME, *ANSWER).out == "aa\n"
    assert hub.downloads() == []
    hub.requests.clear()
    assert user("run", NAME, *ANSWER).out == "aa\n"
    assert hub.requests == []


@pytest.mark.parametrize("file", ["tokenizer_config.json", "generation_config.json", "chat_template.jinja"])
def test_an_optional_file_that_another_tool_left_out_is_fetched_from_the_same_commit(user, hub, files, file):
    files["chat_template.jinja"] = b"{{ messages[0].content }}"
    snapshot = python_fetches_all_but(user, hub, file)
    hub.publish(tiny_folder(seed=1))
    assert user("validate", NAME, "--json").json()["path"] == str(snapshot)
    assert (hub.downloads(), (snapshot / file).read_bytes()) == ([file], files[file])


@pytest.mark.parametrize("offline", [True, False])
def test_a_snapshot_that_cannot_be_completed_is_refused(user, hub, offline):
    snapshot = python_fetches_all_but(user, hub, "generation_config.json")
    hub.intercept = lambda request, reply: Reply(403)
    outcome = user("run", NAME, *ANSWER, HF_HUB_OFFLINE=int(offline))
    assert outcome.status == 1 and "lacks generation_config.json: run 'anneal pull'" in outcome.err
    assert user("list", "--json").json() == {"models": []}
    assert str(snapshot) in outcome.err and user("run", snapshot, *ANSWER).out == "aa\n"


@pytest.mark.parametrize("offline", [True, False])
def test_a_snapshot_with_the_usual_files_runs_without_the_hub(user, hub, offline):
    python_fetches_all_but(user, hub)
    hub.intercept = lambda request, reply: Reply(503)
    outcome = user("run", NAME, *ANSWER, HF_HUB_OFFLINE=int(offline))
    assert outcome.out == "aa\n" and "going on without special_tokens_map.json, chat_template.jinja" in outcome.err
    assert len(hub.requests) == (0 if offline else 1)


def test_an_endpoint_that_lacks_the_commit_settles_nothing(user, hub, files):
    snapshot = python_fetches_all_but(user, hub, "generation_config.json")
    hub.intercept = lambda request, reply: Reply(404)
    assert "lacks generation_config.json" in user("run", NAME, *ANSWER).err
    hub.intercept = lambda request, reply: None
    assert user("run", NAME, *ANSWER).out == "aa\n"
    assert (snapshot / "generation_config.json").read_bytes() == files["generation_config.json"]


def test_a_cache_that_cannot_record_an_absence_still_serves(user, hub, files):
    del files["generation_config.json"]
    python_fetches_all_but(user, hub)
    (user.repo / ".no_exist").write_text("")  # no folder can be made there, even by root
    assert user("run", NAME, *ANSWER).out == "aa\n"


def test_a_silent_hub_does_not_hold_up_a_snapshot_with_the_usual_files(user, hub):
    python_fetches_all_but(user, hub)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        outcome = user("run", NAME, *ANSWER, HF_ENDPOINT=endpoint, HF_HUB_DOWNLOAD_TIMEOUT=3600)
    assert outcome.out == "aa\n" and "going on without" in outcome.err


def test_a_file_that_the_model_lacks_is_not_missed_offline(user, hub, files):
    del files["generation_config.json"]
    hub.intercept = lambda request, reply: Reply(404) if reply.status == 404 else None  # a mirror gives no reason
    user.pull()
    outcome = user("run", NAME, *ANSWER, HF_HUB_OFFLINE=1)
    assert outcome.out == "aa\n" and "going on without" not in outcome.err


@pytest.mark.parametrize("alone", [False, True])
def test_an_adapter_is_refused_before_any_weights_move(user, hub, files, alone):
    if alone:
        files.clear()
    files.update({"adapter_config.json": b"{}", "adapter_model.safetensors": b"large"})
    assert "merge_and_unload" in user.refused()
    assert not any(file.endswith(".safetensors") for file in hub.downloads())


def test_an_adapter_that_another_tool_left_out_is_noticed(user, hub, files):
    files["adapter_config.json"] = b"{}"
    python_fetches_all_but(user, hub, "adapter_config.json")
    outcome = user("run", NAME, *ANSWER)
    assert outcome.status == 1 and "merge_and_unload" in outcome.err


def test_a_partial_snapshot_is_completed(user, hub):
    for file in ("config.json", "tokenizer.json"):
        python_fetches(user, hub, file)
    assert user("list", "--json").json() == {"models": []}
    hub.requests.clear()
    assert user("run", NAME, *ANSWER).out == "aa\n"
    assert hub.downloads() == ["tokenizer_config.json", "generation_config.json", WEIGHTS]


def test_a_file_that_pythons_listing_names_is_fetched(user, hub, files):
    for file in files.keys() - {"generation_config.json"}:
        python_fetches(user, hub, file)
    (user.repo / "trees").mkdir(exist_ok=True)
    listing = {file: {"size": len(content), "blob_id": tag(file, content)} for file, content in files.items()}
    (user.repo / f"trees/{hub.refs['main']}.json").write_text(json.dumps({"format_version": 1, "files": listing}))
    hub.requests.clear()
    assert user("validate", NAME).status == 0
    assert hub.downloads() == ["generation_config.json"]


def test_pythons_lock_is_respected(user, hub, files):
    lock = user.cache / ".locks" / user.repo.name / f"{tag(WEIGHTS, files[WEIGHTS])}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        process = subprocess.Popen([user.program, "pull", NAME], env=user.env, stderr=subprocess.PIPE, text=True)
        assert any("waiting for another process" in line for line in process.stderr)
        assert WEIGHTS not in hub.downloads()
    process.communicate(timeout=60)
    assert (process.returncode, hub.downloads()[-1]) == (0, WEIGHTS)


def test_simultaneous_pulls_fetch_each_file_once(user, hub, files):
    processes = [subprocess.Popen([user.program, "pull", NAME], env=user.env) for _ in range(4)]
    assert [process.wait(60) for process in processes] == [0] * 4
    assert sorted(hub.downloads()) == sorted(files)


def test_only_needed_files_are_fetched_and_only_once(user, hub, files):
    needed = set(files)
    files.update({"pytorch_model.bin": b"large", "README.md": b"words", f"{WEIGHTS}.index.json": b"stale"})
    first = user("run", NAME, *ANSWER)
    assert first.out == "aa\n" and f"downloading {WEIGHTS}" in first.err
    assert (hub.downloads()[0], set(hub.downloads())) == ("config.json", needed)
    hub.requests.clear()
    assert user("run", NAME, *ANSWER).out == user("run", NAME, *ANSWER, HF_HUB_OFFLINE=1).out == "aa\n"
    assert hub.requests == []


def test_tokenize_fetches_no_weights(user, hub):
    assert user("tokenize", NAME, input="xyz").json() == list(b"xyz")
    assert WEIGHTS not in hub.downloads()
    assert user("run", NAME, *ANSWER).out == "aa\n"


def test_shards_are_fetched_and_a_lost_one_is_noticed(user, hub):
    commit = hub.publish(tiny_folder(shards=3))
    assert user.pull() == hub.commits[commit]
    (user.repo / "snapshots" / commit / "model-00002-of-00003.safetensors").resolve().unlink()
    hub.requests.clear()
    assert user("run", NAME, *ANSWER).out == "aa\n"
    assert hub.downloads() == ["model-00002-of-00003.safetensors"]


def test_pull_refreshes_and_mends(user, hub, files):
    user.pull()
    newer = hub.publish(tiny_folder(seed=1))
    (user.repo / "blobs" / tag("tokenizer.json", files["tokenizer.json"])).write_text("damaged")
    hub.requests.clear()
    assert user.pull() == hub.commits[newer]
    assert hub.downloads() == ["tokenizer.json", WEIGHTS]
    assert (user.repo / "refs/main").read_text() == newer


def test_a_push_during_a_pull_does_not_mix_revisions(user, hub, files):
    newer = hub.publish(tiny_folder(seed=1), "next")
    hub.intercept = lambda request, reply: hub.refs.update(main=newer)
    assert user.pull() == files


def test_a_broken_update_does_not_replace_a_working_model(user, hub, tiny, tmp_path):
    user.pull()
    working = hub.refs["main"]
    broken = copy_folder(tiny, tmp_path / "broken")
    edit_tensors(broken, lambda tensors: tensors.pop("model.norm.weight"))
    hub.publish(broken)
    outcome = user("pull", NAME)
    assert outcome.status == 1 and "model.norm.weight" in outcome.err
    assert [model["commit"] for model in user("list", "--json").json()["models"]] == [working]
    assert (user.repo / "refs/main").read_text() == working


def test_an_unsupported_architecture_is_refused_after_the_config(user, hub, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "other")
    with editing_json(folder / "config.json") as config:
        config.update(model_type="mamba", architectures=["MambaForCausalLM"])
    hub.publish(folder)
    assert "mamba" in user.refused()
    assert hub.downloads() == ["config.json"]


def test_an_unsupported_tokenizer_is_refused_before_the_weights(user, hub, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "other")
    with editing_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["model"]["type"] = "Unigram"
    hub.publish(folder)
    assert "Unigram" in user.refused()
    assert WEIGHTS not in hub.downloads()


def test_list_shows_each_revision_by_a_name_that_runs(user, hub, files):
    assert "no usable model" in user("list").err
    hub.publish(tiny_folder(seed=1), "refs/pr/1")
    pinned = hub.publish(tiny_folder(seed=2), "unnamed")
    names = [NAME, f"{NAME}@{pinned}", f"{NAME}@refs/pr/1"]
    for name in names:
        user.pull(name)
    for stranger in ("datasets--a--b", "models--gpt2", "models--a--empty"):
        (user.cache / stranger).mkdir()
    models = user("list", "--json").json()["models"]
    assert [model["name"] for model in models] == names
    assert [model["commit"] for model in models] == [hub.refs["main"], pinned, hub.refs["refs/pr/1"]]
    assert (models[0]["architecture"], models[0]["bytes"]) == ("llama", sum(map(len, files.values())))
    assert [line.split()[0] for line in user("list").out.splitlines()] == ["NAME", *names]
    for model in models:
        assert user("validate", model["name"], "--json", HF_HUB_OFFLINE=1).json()["path"] == model["path"]


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": ""}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/my models"}, "my models/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old"}, "old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/new"}, "new"),
    ],
)
def test_variables_move_the_cache(user, hub, variables, cache):
    expected = Path(user.env["HOME"], cache, user.repo.name, "snapshots", hub.refs["main"])
    assert user("pull", NAME, **variables).out == f"{expected}\n"


@pytest.mark.heavy
def test_a_real_pull(anneal, tmp_path):
    name, env = "HuggingFaceTB/SmolLM2-135M-Instruct", os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    outcome = call(
        anneal, "run", name, "What is the capital of France?", "--temperature", 0, "--max-tokens", 16, env=env
    )
    assert "Paris" in outcome.out, outcome.err
    weights = Path(huggingface_hub.hf_hub_download(name, WEIGHTS, cache_dir=tmp_path, local_files_only=True)).resolve()
    assert weights.name == tag(WEIGHTS, weights.read_bytes())
    weights.unlink()  # pytest keeps the folders of past runs
