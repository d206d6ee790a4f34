"""anneal inspect."""

import json
import math
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from test_mlx_parity import SIZES, converted

from cli.command import call
from hub.loopback import NAME, Hub
from support.folders import CONFIG, copy_folder, edit_tensors, editing_json, tiny_folder
from support.safetensors_file import read_tensors
from support.serving import Server

FORMS = [[], ["--json"], ["--ir"], ["--plan"]]


def summary(anneal, model, *options):
    return call(anneal, "inspect", model, "--json", *options).json()


def test_the_summary_has_the_folders_own_figures(anneal):
    sizes = {"num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 96}
    folder = tiny_folder(stored="F16", model_type="qwen2", **sizes)
    parameters = sum(math.prod(tensor.shape) for tensor in read_tensors(folder / "model.safetensors").values())
    found = summary(anneal, folder, "--context=300")
    [cpu] = found.pop("backends")
    assert found == {
        "architecture": "qwen2",
        "parameters": parameters,
        "hidden_size": CONFIG["hidden_size"],
        "vocabulary": CONFIG["vocab_size"],
        "layers": 3 * [{"heads": 4, "kv_heads": 2, "head_size": 16, "rope": True, "window": None, "mlp_width": 96}],
        "stored_types": ["fp16"],
        "stored_bytes": 2 * parameters,
        "template": {"can_think": False, "can_call_tools": False},
        "max_context": CONFIG["max_position_embeddings"],
        "context": 300,
        "weights": "exact",
    }
    assert (cpu["backend"], cpu["reason"]) == ("cpu", None)


def test_the_text_says_what_the_json_does(anneal, tiny):
    found, shown = summary(anneal, tiny, "--context=300"), call(anneal, "inspect", tiny, "--context=300")
    assert (shown.status, shown.err) == (0, "")
    assert shown.out.splitlines() == [
        f"architecture  llama, {found['parameters']} parameters",
        "sizes         hidden 64, vocabulary 352",
        "layers        2 with 2 query and 1 KV heads of 32, RoPE, an MLP of 128",
        f"stored        {found['stored_bytes'] / 1e3:.1f} kB of bf16",
        "template      chat, no thinking, no tool calls",
        "context       300 tokens, of at most 4096",
        f"cpu           holds {found['backends'][0]['memory_bytes'] / 1e6:.1f} MB with exact weights",
        # A page has keys and values, as fp16, for 2 layers of one head of 32: 32,768 bytes. 300 tokens take three.
        "              paged state: 32.8 kB for each 128 tokens, 98.3 kB for a full context",
    ]


@pytest.mark.parametrize("weights", ["exact", "int4"])
def test_the_memory_is_what_a_load_then_holds(anneal, tiny, weights):
    [cpu] = summary(anneal, tiny, f"--weights={weights}", "--context=512")["backends"]
    server = Server(anneal, tiny, f"--weights={weights}", "--context=512")
    try:
        held = server.post("/v1/models/load", {"model": "default"})["memory_bytes"]
    finally:
        server.stop()
    assert held <= cpu["memory_bytes"] <= 1.01 * held


def test_a_model_with_no_template(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "base")
    with editing_json(folder / "tokenizer_config.json") as settings:
        del settings["chat_template"]
    assert summary(anneal, folder)["template"] is None
    assert "template      none" in call(anneal, "inspect", folder).out


def test_each_backend_in_the_list_answers_for_itself(double, tiny):
    done = double.call("m4", "inspect", tiny, "--json", "--backend=ane-prefill,cpu")
    both, cpu = json.loads(done.stdout)["backends"]
    assert (both["backend"], cpu["backend"]) == ("ane-prefill", "cpu")
    assert both["memory_bytes"] > cpu["memory_bytes"]  # it holds the weights twice


def test_a_backend_that_cannot_run_it_gives_its_reason(anneal, tiny):
    with socket.socket() as held:  # a remote backend takes no language model, so nothing need listen there
        held.bind(("127.0.0.1", 0))
        remote = f"remote:127.0.0.1:{held.getsockname()[1]}"
        absent, cpu = summary(anneal, tiny, f"--backend={remote},cpu")["backends"]
        alone = call(anneal, "inspect", tiny, f"--backend={remote}")
    assert "it runs MIL programs" in absent["reason"] and remote not in absent["reason"]
    assert (absent["memory_bytes"], absent["state"], cpu["reason"]) == (None, [], None)
    assert alone.status == 1 and "no backend in the list can run the model" in alone.err
    assert "llama" in alone.out and f"cannot run it: {absent['reason']}\n" in alone.out


def test_the_function_is_mil_that_anneal_reads_back(anneal, tiny, tmp_path):
    shown = call(anneal, "inspect", tiny, "--ir")
    assert (shown.status, shown.err) == (0, "")
    (tmp_path / "model.mil").write_text(shown.out)
    [function] = call(anneal, "mil", "show", tmp_path / "model.mil", "--json").json()["functions"]
    assert [port["name"] for port in function["inputs"]] == ["tokens", "positions", "rows"]
    assert [port["name"] for port in function["outputs"]] == ["logits"]
    # Each of the two layers has seven matrices, and the head is one more.
    assert (len(function["states"]), function["operations"]["attention"], function["operations"]["linear"]) == (
        2,
        2,
        15,
    )


def test_the_plan_follows_the_weights(anneal, tiny):
    exact, int8 = (
        call(anneal, "inspect", tiny, "--plan", "--backend=cpu", f"--weights={w}") for w in ("exact", "int8")
    )
    assert (exact.status, exact.err, int8.status) == (0, "", 0)
    assert len(re.findall(r"\battention\b", exact.out)) == CONFIG["num_hidden_layers"]
    assert exact.out != int8.out


def test_a_name_on_the_hub_is_downloaded_first(anneal, tiny, tmp_path):
    hub = Hub()
    try:
        hub.publish(tiny)
        variables = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
        outcome = call(anneal, "inspect", NAME, "--json", env=variables)
    finally:
        hub.close()
    assert outcome.json() == summary(anneal, tiny)
    assert "downloading model.safetensors" in outcome.err


@pytest.mark.parametrize("form", FORMS)
def test_a_broken_folder_gets_validates_problems_and_no_result(anneal, tiny, tmp_path, form):
    folder = copy_folder(tiny, tmp_path / "broken")
    edit_tensors(folder, lambda tensors: tensors.pop("model.norm.weight"))
    (folder / "tokenizer.json").unlink()
    problems = call(anneal, "validate", folder).out
    assert "model.norm.weight" in problems and "tokenizer.json" in problems
    assert call(anneal, "inspect", folder, *form) == (1, "", f"{problems}anneal: {folder} would not load\n")


@pytest.mark.parametrize("form", FORMS)
def test_options_that_a_load_would_refuse_are_refused(anneal, tiny, form):
    outcome = call(anneal, "inspect", tiny, "--context=5000", *form)
    assert (outcome.status, outcome.out) == (1, "")
    assert "at most 4096" in outcome.err


@pytest.mark.parametrize("form", FORMS[:3])
def test_an_unknown_backend_is_refused(anneal, tiny, form):
    outcome = call(anneal, "inspect", tiny, "--backend=cpu,gpu", *form)
    assert (outcome.status, outcome.out) == (1, "")
    assert "gpu" in outcome.err


@pytest.mark.parametrize("form", FORMS)
def test_a_closed_pipe_ends_it_as_any_filter_ends(anneal, tiny, form):
    def ending(restore_signals):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            command = [anneal, "inspect", tiny, *form]
            done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, restore_signals=restore_signals)
        return done.returncode, done.stderr

    assert ending(True) == (-signal.SIGPIPE, b"")
    assert ending(False) == (1, b"anneal: cannot write to standard output\n")  # Python ignores SIGPIPE


@pytest.mark.heavy
@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="this system does not count the bytes that are read")
@pytest.mark.parametrize("form", FORMS[1:])
def test_the_weights_are_not_read(anneal, smollm, form):
    def bytes_read():
        """With those of the children that have ended."""
        return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

    before = bytes_read()
    assert call(anneal, "inspect", smollm, *form).status == 0
    tokenizer, weights = ((smollm / name).stat().st_size for name in ("tokenizer.json", "model.safetensors"))
    assert tokenizer <= bytes_read() - before < weights / 20


@pytest.mark.heavy
def test_a_quantised_folder_gives_its_codes_type_first(anneal, tmp_path):
    folder = converted(tiny_folder(model_type="qwen3", **SIZES), tmp_path / "mlx", q_bits=4)
    assert summary(anneal, folder)["stored_types"] == ["uint4", "bf16"]
    again = call(anneal, "inspect", folder, "--plan", "--weights=int8")
    assert again.status == 1 and "already quantised" in again.err


@pytest.mark.heavy
def test_a_real_model_with_tools(anneal, granite):
    found, config = summary(anneal, granite), json.loads((granite / "config.json").read_text())
    assert (found["architecture"], len(found["layers"])) == (config["model_type"], config["num_hidden_layers"])
    assert found["template"] == {"can_think": False, "can_call_tools": True}


@pytest.mark.slow
@pytest.mark.heavy
def test_layers_of_two_kinds_have_a_line_each(anneal, smollm3):
    rotates = json.loads((smollm3 / "config.json").read_text())["no_rope_layers"]
    assert [layer["rope"] for layer in summary(anneal, smollm3)["layers"]] == list(map(bool, rotates))
    shown = call(anneal, "inspect", smollm3).out
    assert re.findall(r"(\d+) with .*, (RoPE|no RoPE),", shown) == [("27", "RoPE"), ("9", "no RoPE")]
    assert "chat, with thinking, with tool calls" in shown


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it needs Linux's figure for peak memory")
def test_mlx_holds_no_more_than_it_says(anneal, mlx, smollm):
    """MLX's CPU widens each matrix as it multiplies, which the figure must cover."""
    options = ["--backend=mlx", "--context=512"]
    said = summary(anneal, smollm, *options)["backends"][0]["memory_bytes"]
    server = Server(anneal, smollm, *options)
    try:
        server.post("/v1/completions", {"prompt": "Hi", "max_tokens": 3})
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024
    finally:
        server.stop()
    assert 0.8 * said < peak < said + (32 << 20)  # the program itself, the tokenizer and one page
