"""A folder whose files change while it is being loaded."""

import os
import shutil
import subprocess
import time

import pytest
from client import Client

from support.folders import copy_folder, tiny_folder

WEIGHTS = "model.safetensors"


def load_while(build, folder, change, at=0.3):
    time.sleep(0.02)  # a file's times move in ticks of up to 10 ms, and the folder has only just been written
    command = [build / "tests/model/drive_load", folder, str(at)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert at <= float(process.stdout.readline()) < 1
        change()
        said = process.communicate("\n", timeout=60)[0].strip()
    assert process.returncode == 0
    return said


def overwrite(path):
    with path.open("r+b") as file:
        file.write((tiny_folder(seed=1) / path.name).read_bytes())


def overwrite_and_restore_times(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_over(path):
    shutil.copyfile(tiny_folder(seed=1) / path.name, path)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def replace(path):
    shutil.copyfile(tiny_folder(seed=1) / path.name, path.with_name("new"))
    path.with_name("new").replace(path)


@pytest.fixture
def folder(tiny, tmp_path):
    tiny_folder(seed=1)
    return copy_folder(tiny, tmp_path / "model")


@pytest.mark.parametrize("at", [0, 0.3])
@pytest.mark.parametrize("change", [overwrite, overwrite_and_restore_times, copy_over, truncate])
def test_weights_that_are_rewritten_in_place_are_refused(build, folder, change, at):
    said = load_while(build, folder, lambda: change(folder / WEIGHTS), at)
    assert f"{WEIGHTS}: the file changed while it was in use" in said


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json"])
def test_so_is_any_other_file(build, folder, name):
    assert f"{name}: the file changed" in load_while(build, folder, lambda: copy_over(folder / name))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_so_is_any_shard_whether_or_not_it_has_been_read(build, tmp_path, number):
    folder = copy_folder(tiny_folder(shards=3), tmp_path / "model")
    shard = folder / f"model-0000{number}-of-00003.safetensors"
    assert f"{shard.name}: the file changed" in load_while(
        build, folder, lambda: shard.write_bytes(shard.read_bytes()), 0.6
    )


@pytest.mark.parametrize(
    "change",
    [replace, os.unlink, lambda path: path.chmod(0o400), lambda path: os.link(path, path.with_name("twin"))],
    ids=["replaced", "deleted", "made read-only", "linked"],
)
def test_a_change_that_leaves_the_open_file_whole_does_no_harm(build, folder, change):
    assert load_while(build, folder, lambda: change(folder / WEIGHTS)) == "loaded"


def test_a_fallback_does_not_read_weights_that_were_rewritten_since(double, folder):
    with Client(double.driver, double.environment("on=evaluate,fail=20")) as api:
        time.sleep(0.02)
        api("load", folder=folder, backend="ane,cpu", threads=1)
        overwrite(folder / WEIGHTS)
        result = api.attempt("generate", tokens=[1, 2, 3], max_tokens=12, ignore_eos=True)
    assert f"{WEIGHTS}: the file changed" in str(result)
