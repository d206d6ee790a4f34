"""Folders as real tools and people save them must load, and mean what their files say."""

import json
import math
import subprocess
from pathlib import Path
from typing import Any

import pytest
from edits import (
    EMBEDDING,
    INDEX,
    WEIGHTS,
    Edit,
    config,
    generation,
    in_bytes,
    in_header,
    in_tensors,
    ones,
    put,
    remove,
    sharded,
    steps,
    tensor,
    tokenizer_config,
)
from running import answer, continuation, problems, run, validate
from tokenizers import Tokenizer

from support.folders import CONFIG, END_TOKEN, SMOLLM3, TOKENS, copy_folder, tiny_folder, weights
from support.safetensors_file import Tensor, read_header

JSON_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


def in_every_json(change: Any) -> Edit:
    return steps(*(in_bytes(name, change) for name in JSON_FILES))


def as_cache_snapshot(folder: Path) -> None:
    (folder.parent / "blobs").mkdir()
    for number, file in enumerate(list(folder.iterdir())):
        file.rename(folder.parent / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")


def at_odd_offset(header: dict[str, Any]) -> bytes:
    text = json.dumps(header).encode()
    return text if len(text) % 2 else text + b" "


SAME_MODEL: dict[str, Edit] = {
    "byte order marks and CRLF": in_every_json(lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")),
    "sorted keys": in_every_json(lambda b: json.dumps(json.loads(b), sort_keys=True).encode()),
    "links": as_cache_snapshot,
    "shards": sharded,
    "stale index": put(INDEX, {"weight_map": {EMBEDDING: "model-00001-of-00009.safetensors"}}),
    "unknown keys": config(is_llama_config=True, rope_interleaved=False, other={"a": [1]}),
    "nulls": config(head_dim=None, rope_scaling=None, quantization_config=None, sliding_window=None),
    "numbers spelled otherwise": config(rope_theta=10000, hidden_size=64.0),
    "new spelling": config(
        rope_theta=...,
        rope_parameters={"rope_type": "default", "rope_theta": 1e4},
        dtype="bfloat16",
        layer_types=["full_attention"] * 2,
    ),
    "window switched off": config(use_sliding_window=False, sliding_window=4, max_window_layers=0),
    "window on no layer": config(use_sliding_window=True, sliding_window=4, max_window_layers=2),
    "huge integer": tokenizer_config(model_max_length=1000000000000000019884624838656),
    "token as an object": tokenizer_config(eos_token={"content": "<|im_end|>"}, bos_token=None),
    "only needed files": steps(remove("generation_config.json"), remove("tokenizer_config.json")),
    "neutral generation settings": generation(num_beams=1, typical_p=1.0, top_k=-1, suppress_tokens=[]),
    "head stored too": in_tensors(lambda t: t.update({"lm_head.weight": t[EMBEDDING]})),
    "head stored alone": in_tensors(lambda t: t.update({"lm_head.weight": t.pop(EMBEDDING)})),
    "stored frequencies": tensor("model.layers.0.self_attn.rotary_emb.inv_freq", ones(16)),
    "unaligned tensors": in_header(at_odd_offset),
    "padded header in another order": in_header(lambda h: json.dumps(dict(reversed(h.items()))).encode() + b"   "),
    "null metadata": in_header(lambda h: h.update(__metadata__=None)),
}
BASE_END = TOKENS.index("<|endoftext|>")
WARNED: dict[str, tuple[Edit, str]] = {
    "spare scalar": (tensor("step", Tensor("I64", [], bytes(8))), "step is not used"),
    "spare empty tensor": (tensor("none", Tensor("F32", [2**62, 8, 0], b"")), "none is not used"),
    "repeated key": (in_bytes("config.json", lambda b: b'{"rope_theta": 5,' + b[1:]), "the last one counts"),
    "beam search": (generation(num_beams=4), "num_beams is 4"),
    "custom code": (config(auto_map={"AutoModelForCausalLM": "mine.Model"}), "not the folder's own code"),
    "a template for tools": (
        steps(
            lambda f: (f / "additional_chat_templates").mkdir(),
            lambda f: (f / "additional_chat_templates/tool_use.jinja").write_text("x"),
        ),
        '"tool_use"',
    ),
    "a listed template for tools": (
        tokenizer_config(chat_template=[{"name": "default", "template": "x"}, {"name": "tool_use", "template": "y"}]),
        '"tool_use"',
    ),
    "unknown padding": (tokenizer_config(pad_token="<pad>"), 'pad_token is "<pad>"'),
    "token in one file only": (tokenizer_config(added_tokens_decoder={"340": {"content": "<x>"}}), '"<x>"'),
    "end tokens differ": (tokenizer_config(eos_token="<|endoftext|>"), "replies end at any of them"),
    "base model": (
        steps(config(eos_token_id=BASE_END), remove("generation_config.json"), tokenizer_config(eos_token=...)),
        "base model",
    ),
}


@pytest.fixture
def folder(tiny: Path, tmp_path: Path) -> Path:
    return copy_folder(tiny, tmp_path / "modèle à moi")


@pytest.fixture(scope="module")
def plain(anneal: Path, tiny: Path) -> dict[str, Any]:
    return continuation(anneal, tiny)


@pytest.mark.parametrize("edit", SAME_MODEL.values(), ids=SAME_MODEL)
def test_another_form_is_the_same_model(anneal: Path, folder: Path, plain: dict[str, Any], edit: Edit) -> None:
    edit(folder)
    report = validate(anneal, folder)
    assert report["problems"] == []
    assert (report["architecture"], report["parameters"]) == ("llama", sum(w.size for w in weights(CONFIG, 0).values()))
    assert continuation(anneal, folder)["logprobs"] == plain["logprobs"]


@pytest.mark.parametrize(("edit", "text"), WARNED.values(), ids=WARNED)
def test_an_oddity_is_a_warning(anneal: Path, folder: Path, plain: dict[str, Any], edit: Edit, text: str) -> None:
    edit(folder)
    (warning,) = problems(validate(anneal, folder), "warning")
    assert text in warning
    assert continuation(anneal, folder)["logprobs"] == plain["logprobs"]


def test_a_stored_head_that_differs_wins_over_tying(anneal: Path, tmp_path: Path) -> None:
    untied = tiny_folder(tie_word_embeddings=False)
    folder = copy_folder(untied, tmp_path / "copy")
    config(tie_word_embeddings=True)(folder)
    (warning,) = problems(validate(anneal, folder), "warning")
    assert "the stored head is used" in warning
    assert continuation(anneal, folder)["logprobs"] == continuation(anneal, untied)["logprobs"]


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", "tokenizer_config.json"])
def test_an_end_token_from_any_file_ends_the_reply(
    anneal: Path, folder: Path, plain: dict[str, Any], file: str
) -> None:
    ids = plain["token_ids"]
    end = next(i for i in ids if i != ids[0] and TOKENS[i].isascii())
    edits = {
        "config.json": config(eos_token_id=end),
        "generation_config.json": generation(eos_token_id=[END_TOKEN, end]),
        "tokenizer_config.json": tokenizer_config(eos_token=TOKENS[end]),
    }
    edits[file](folder)
    result = continuation(anneal, folder)
    assert (result["finish_reason"], result["token_ids"]) == ("stop", ids[: ids.index(end)])


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ({"temperature": 5}, ["--temperature", "0"]),
        ({"do_sample": True}, ["--temperature", "1"]),
        ({"do_sample": True, "temperature": 3, "top_k": 4}, ["--temperature", "3", "--top-k", "4"]),
        ({"do_sample": True, "top_p": 0.5}, ["--temperature", "1", "--top-p", "0.5"]),
        ({"do_sample": True, "min_p": 0.3}, ["--temperature", "1", "--min-p", "0.3"]),
    ],
)
def test_generation_config_acts_as_options(anneal: Path, tiny: Path, folder: Path, file: Any, options: Any) -> None:
    generation(**file)(folder)
    common = ["--raw", "--seed", "7", "--max-tokens", "24"]
    assert answer(anneal, folder, *common)["token_ids"] == answer(anneal, tiny, *common, *options)["token_ids"]


ASKED = "{{ messages[0].content }}"
NAMED = [{"name": "tool_use", "template": ASKED + "other"}, {"name": "default", "template": ASKED + "listed"}]
IN_JSON = put("chat_template.json", {"chat_template": ASKED + "json"})
TEMPLATES: dict[str, Edit] = {
    "jinja": steps(IN_JSON, put("chat_template.jinja", f"\ufeff{ASKED}jinja".encode())),
    "key": steps(IN_JSON, tokenizer_config(chat_template=ASKED + "key")),
    "listed": tokenizer_config(chat_template=NAMED),
    "json": steps(IN_JSON, tokenizer_config(chat_template=...)),
    "<|endoftext|>,<|im_end|>,": steps(
        put("special_tokens_map.json", {"bos_token": {"content": "<|endoftext|>"}, "eos_token": "<|im_start|>"}),
        tokenizer_config(chat_template=ASKED + "{{ bos_token }},{{ eos_token }},{{ pad_token }}"),
    ),
}


@pytest.mark.parametrize(("prompt", "edit"), TEMPLATES.items(), ids=TEMPLATES)
def test_the_template_is_found_and_needs_no_weights(anneal: Path, folder: Path, prompt: str, edit: Edit) -> None:
    steps(edit, remove(WEIGHTS))(folder)
    request = json.dumps({"messages": [{"role": "user", "content": "hi"}]})
    done = subprocess.run([anneal, "tokenize", folder, "--chat"], input=request, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == Tokenizer.from_file(str(folder / "tokenizer.json")).encode("hi" + prompt).ids


def test_yarn_extends_the_context_by_its_factor(anneal: Path, folder: Path) -> None:
    options = ["--raw", "--max-tokens", "1"]
    config(max_position_embeddings=100)(folder)
    assert run(anneal, folder, *options, prompt="7" * 300).returncode == 1
    config(rope_scaling={"rope_type": "yarn", "factor": 4})(folder)
    assert answer(anneal, folder, *options, prompt="7" * 300)["usage"]["prompt_tokens"] == 300
    assert run(anneal, folder, *options, prompt="7" * 401).returncode == 1


@pytest.mark.heavy
def test_smollm_is_valid_but_for_its_missing_bytes(anneal: Path, smollm: Path) -> None:
    report = validate(anneal, smollm)
    assert (report["valid"], report["parameters"]) == (True, 134_515_008)
    assert [problem["file"] for problem in report["problems"]] == ["tokenizer.json"]


@pytest.mark.heavy
def test_qwen3_counts_its_stored_head_once(anneal: Path, qwen3: Path) -> None:
    absent_layers = 28 - json.loads((qwen3 / "config.json").read_text())["num_hidden_layers"]
    report = validate(anneal, qwen3)
    assert (report["problems"], report["parameters"]) == ([], 596_049_920 - absent_layers * 15_730_944)


@pytest.mark.heavy
def test_granite_is_valid_and_counts_its_fused_matrices_once(anneal: Path, granite: Path) -> None:
    report = validate(anneal, granite)
    stored = sum(math.prod(entry.get("shape", [0])) for entry in read_header(granite / WEIGHTS).values())
    assert (report["problems"], report["architecture"], report["parameters"]) == ([], "granitemoehybrid", stored)


def test_smollm3_is_tied_unless_it_says_otherwise(anneal: Path, tmp_path: Path) -> None:
    folder = copy_folder(tiny_folder(**SMOLLM3), tmp_path / "copy")
    config(tie_word_embeddings=...)(folder)
    assert continuation(anneal, folder)["logprobs"] == continuation(anneal, tiny_folder(**SMOLLM3))["logprobs"]
