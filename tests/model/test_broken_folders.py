"""For each check, a folder that breaks it. Validation must name the file and the cause, and loading must refuse."""

import json
import os
import re
import struct
from pathlib import Path
from typing import Any

import pytest
from edits import (
    EMBEDDING,
    INDEX,
    NORM,
    WEIGHTS,
    Edit,
    config,
    entry,
    generation,
    in_bytes,
    in_header,
    in_json,
    in_tensors,
    ones,
    put,
    remove,
    sharded,
    steps,
    tensor,
    tokenizer,
    tokenizer_config,
)
from running import problems, run, validate

from support.folders import CLASSES, END_TOKEN, GRANITE4, SMOLLM3, TOKENS, copy_folder, tiny_folder
from support.safetensors_file import Tensor, read_tensors, write_tensors

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
UP = "model.layers.1.mlp.up_proj"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
Case = tuple[Edit, str, str]  # the edit, the file to be blamed, and words of the message


def in_config(text: str, **changes: Any) -> Case:
    return config(**changes), "config.json", text


CONFIG: dict[str, Case] = {
    "absent": (remove("config.json"), "config.json", "No such file"),
    "cut short": (in_bytes("config.json", lambda b: b[:50]), "config.json", "not valid JSON: line"),
    "empty": (put("config.json", b""), "config.json", "not valid JSON"),
    "a list": (put("config.json", []), "config.json", "expected an object"),
    "too large": (lambda f: os.truncate(f / "config.json", 17 << 20), "config.json", "expected at most 16777216"),
    "a pipe": (steps(remove("config.json"), lambda f: os.mkfifo(f / "config.json")), "config.json", "regular file"),
    "other architecture": in_config('model_type is "gemma3"', model_type="gemma3"),
    "no architecture": in_config("model_type is missing", model_type=...),
    "classifier": in_config("Qwen3ForSequenceClassification", architectures=["Qwen3ForSequenceClassification"]),
    "no size": in_config("hidden_size is missing", hidden_size=...),
    "size as text": in_config('hidden_size is "64"', hidden_size="64"),
    "fractional size": in_config("intermediate_size is 1.5", intermediate_size=1.5),
    "no heads": in_config("num_attention_heads is 0", num_attention_heads=0),
    "negative vocabulary": in_config("vocab_size is -1", vocab_size=-1),
    "endless layers": in_config("from 1 to 1024", num_hidden_layers=2**70),
    "uneven groups": in_config("a divisor of num_attention_heads", num_key_value_heads=3),
    "uneven heads": in_config("a multiple of num_attention_heads", head_dim=..., num_attention_heads=3),
    "odd head": in_config("head_dim is 33", head_dim=33),
    "wide head": in_config("head_dim is 512", head_dim=512),
    "no epsilon": in_config("rms_norm_eps is missing", rms_norm_eps=...),
    "no context": in_config("max_position_embeddings is 0", max_position_embeddings=0),
    "tied as text": in_config("expected true or false", tie_word_embeddings="true"),
    "activation": in_config('hidden_act is "gelu"', hidden_act="gelu"),
    "window": in_config("sliding windows", use_sliding_window=True, sliding_window=8, max_window_layers=1),
    "window by layer": in_config('[1] is "sliding_attention"', layer_types=["full_attention", "sliding_attention"]),
    "not causal": in_config("is_causal is false", is_causal=False),
    "no theta": in_config("rope_theta is missing", rope_theta=...),
    "partial rotary": in_config("partial_rotary_factor is 0.5", partial_rotary_factor=0.5),
    "new partial rotary": in_config("partial rotation", rope_parameters={"partial_rotary_factor": 0.25}),
    "rope by layer": in_config("every layer", rope_parameters={"full_attention": {"rope_theta": 5}}),
    "other scaling": in_config('rope_scaling.type is "dynamic"', rope_scaling={"type": "dynamic", "factor": 2}),
    "unnamed scaling": in_config("rope_scaling.rope_type is missing", rope_scaling={"factor": 2}),
    "scaling as text": in_config("expected an object", rope_scaling="yarn"),
    "llama3 without factor": in_config("rope_scaling.factor is null", rope_scaling=LLAMA3 | {"factor": None}),
    "llama3 reversed": in_config("more than low_freq_factor", rope_scaling=LLAMA3 | {"low_freq_factor": 4}),
    "awq": in_config('quant_method is "awq"', quantization_config={"quant_method": "awq", "bits": 4}),
    "gptq": in_config('quant_method is "gptq"', quantization_config={"quant_method": "gptq", "bits": 4}),
    "mxfp4": in_config('mode is "mxfp4"', quantization={"mode": "mxfp4", "bits": 4, "group_size": 32}),
    "seven bits": in_config("bits is 7", quantization={"bits": 7, "group_size": 64}),
    "small groups": in_config("group_size is 16", quantization={"bits": 4, "group_size": 16}),
    "temperature": (generation(temperature=-1), "generation_config.json", "temperature is -1"),
    "top_p": (generation(top_p=2), "generation_config.json", "top_p is 2"),
    "broken link": (
        steps(remove("generation_config.json"), lambda f: (f / "generation_config.json").symlink_to("gone")),
        "generation_config.json",
        "No such file",
    ),
}


def header_length(length: int) -> Edit:
    return in_bytes(WEIGHTS, lambda content: struct.pack("<Q", length) + content[8:])


def shift_norm(by: int) -> Edit:
    return in_header(lambda h: h[NORM].update(data_offsets=[offset + by for offset in h[NORM]["data_offsets"]]))


def in_weights(edit: Edit, text: str) -> Case:
    return edit, WEIGHTS, text


SAFETENSORS: dict[str, Case] = {
    "absent": in_weights(remove(WEIGHTS), "found no weights"),
    "pickled": in_weights(steps(remove(WEIGHTS), put("pytorch_model.bin", b"PK")), "pytorch_model.bin"),
    "pointer": in_weights(put(WEIGHTS, POINTER), "Git LFS pointer"),
    "empty": in_weights(put(WEIGHTS, b""), "has 0 bytes"),
    "header past the end": in_weights(header_length(2**64 - 1), "header's length is 18446744073709551615"),
    "header too long": in_weights(
        steps(header_length(100_000_001), lambda f: os.truncate(f / WEIGHTS, 200_000_000)), "to 100000000"
    ),
    "header after a space": in_weights(in_header(lambda h: b" " + json.dumps(h).encode()), "begins with the byte 0x20"),
    "header not JSON": in_weights(in_header(lambda h: json.dumps(h).encode()[:-1]), "not valid JSON"),
    "header not UTF-8": in_weights(in_header(lambda h: b'{"\xff": 1}'), "not valid JSON"),
    "repeated key": in_weights(
        in_header(lambda h: json.dumps(h).encode()[:-1] + b', "__metadata__": {}}'), "duplicate"
    ),
    "metadata not text": in_weights(entry("__metadata__", step=3), "__metadata__.step is 3"),
    "entry not an object": in_weights(in_header(lambda h: h.update({NORM: 1})), f"{NORM} is 1"),
    "unknown type": in_weights(entry(NORM, dtype="BF17"), 'dtype is "BF17"'),
    "negative dimension": in_weights(entry(NORM, shape=[-64]), "shape is [-64]"),
    "fractional dimension": in_weights(entry(NORM, shape=[64.0]), "whole numbers"),
    "no offsets": in_weights(entry(NORM, data_offsets=...), "data_offsets is missing"),
    "reversed offsets": in_weights(entry(NORM, data_offsets=[128, 0]), "begin <= end"),
    "overflow": in_weights(entry(NORM, shape=[2**60 + 64, 2**4 + 1]), "overflows"),
    "half a byte": in_weights(entry(NORM, dtype="F4", shape=[3]), "12 bits"),
    "wrong size": in_weights(entry(NORM, dtype="F32"), "span 128 bytes, expected 256"),
    "overlap": in_weights(shift_norm(-2), "overlaps"),
    "gap": in_weights(shift_norm(2), "gap"),
    "offsets past 32 bits": in_weights(shift_norm(2**32), "cut short"),
    "cut short": in_weights(in_bytes(WEIGHTS, lambda b: b[:-1]), "cut short"),
    "trailing bytes": in_weights(in_bytes(WEIGHTS, lambda b: b + b"\0"), "after the last tensor"),
}


def mapped(name: str, file: object) -> Edit:
    return steps(sharded, in_json(INDEX, lambda index: index["weight_map"].update({name: file})))


def repeat_in_first_shard(folder: Path) -> None:
    write_tensors(folder / FIRST, read_tensors(folder / FIRST) | {NORM: ones(64)})


SHARDS: dict[str, Case] = {
    "absent": (steps(sharded, remove(SECOND)), SECOND, "No such file"),
    "cut short": (steps(sharded, in_bytes(FIRST, lambda b: b[:-9])), FIRST, "cut short"),
    "no map": (steps(sharded, put(INDEX, {"metadata": {}})), INDEX, "weight_map is missing"),
    "outside the folder": (mapped(NORM, f"../folder/{SECOND}"), INDEX, "plain name"),
    "name not text": (mapped(NORM, 2), INDEX, "plain name"),
    "in another": (mapped(NORM, FIRST), INDEX, f"{NORM} is in {SECOND}, expected in {FIRST}"),
    "in none": (mapped("extra", FIRST), INDEX, "extra is in no file"),
    "in two": (steps(sharded, repeat_in_first_shard), "", f"{NORM} is also in"),
    "too many": (steps(sharded, put(INDEX, {"weight_map": {str(i): str(i) for i in range(1025)}})), INDEX, "1024"),
}

QUANTISED = steps(
    config(quantization={"bits": 4, "group_size": 64}),
    tensor(f"{UP}.weight", Tensor("U32", [128, 8], bytes(4096))),
    tensor(f"{UP}.scales", ones(128, 1)),
    tensor(f"{UP}.biases", ones(128, 1)),
)
TENSORS: dict[str, Case] = {
    "absent": in_weights(
        tensor(f"{UP}.weight", ...), "up_proj.weight is missing, expected a tensor of shape [128, 64]"
    ),
    "no head norm": in_weights(tensor("model.layers.0.self_attn.k_norm.weight", ...), "k_norm.weight is missing"),
    "no embedding": in_weights(tensor(EMBEDDING, ...), f"{EMBEDDING} is missing"),
    "no head": in_weights(config(tie_word_embeddings=False), "lm_head.weight is missing"),
    "no bias": in_weights(config(attention_bias=True), "o_proj.bias is missing"),
    "transposed": in_weights(entry(f"{UP}.weight", shape=[64, 128]), "has shape [64, 128], expected [128, 64]"),
    "many axes": in_weights(entry(NORM, shape=[1] * 20 + [64]), "1, ...], expected [64]"),
    "stored head's shape": in_weights(tensor("lm_head.weight", ones(10, 64)), "lm_head.weight has shape [10, 64]"),
    "integers": in_weights(entry(NORM, dtype="I16"), "has type I16, expected BF16, F16 or F32"),
    "too few layers": in_weights(config(num_hidden_layers=3), "model.layers.2.input_layernorm.weight is missing"),
    "too many layers": in_weights(config(num_hidden_layers=1), "found model.layers.1."),
    "unannounced bias": in_weights(tensor(f"{UP}.bias", ones(128)), f"found {UP}.bias"),
    "unannounced scales": (steps(QUANTISED, config(quantization=...)), "config.json", "quantization is missing"),
    "other bits": in_weights(steps(QUANTISED, config(quantization={"bits": 8})), "[128, 8], expected [128, 16]"),
    "other group": in_weights(steps(QUANTISED, config(quantization={"group_size": 32})), "expected [128, 2]"),
    "wide group": (steps(QUANTISED, config(quantization={"group_size": 128})), "config.json", "its 64 columns"),
    "module's mode": (steps(QUANTISED, config(quantization={UP: {"mode": "nvfp4"}})), "config.json", '"nvfp4"'),
    "no biases": in_weights(steps(QUANTISED, tensor(f"{UP}.biases", ...)), "biases is missing"),
    "mixed scales": in_weights(steps(QUANTISED, entry(f"{UP}.biases", dtype="F16")), "has type F16, expected BF16"),
    "signed words": in_weights(steps(QUANTISED, entry(f"{UP}.weight", dtype="I32")), "expected U32"),
}


def in_model(change: Any, text: str) -> Case:
    return in_json("tokenizer.json", lambda content: change(content["model"])), "tokenizer.json", text


def added_token(content: str, /, **changes: Any) -> Edit:
    def change(file: dict[str, Any]) -> None:
        next(token for token in file["added_tokens"] if token["content"] == content).update(changes)

    return in_json("tokenizer.json", change)


def cut_embedding(tensors: dict[str, Tensor]) -> None:
    tensors[EMBEDDING] = Tensor("BF16", [300, 64], tensors[EMBEDDING].data[: 300 * 64 * 2])


TOKENIZER: dict[str, Case] = {
    "absent": (remove("tokenizer.json"), "tokenizer.json", "No such file"),
    "pointer": (put("tokenizer.json", POINTER), "tokenizer.json", "Git LFS pointer"),
    "cut short": (in_bytes("tokenizer.json", lambda b: b[:-100]), "tokenizer.json", "JSON"),
    "sentencepiece": (steps(remove("tokenizer.json"), put("tokenizer.model", b"")), "tokenizer.model", "SentencePiece"),
    "other model": in_model(lambda model: model.update(type="WordPiece"), "WordPiece"),
    "other splitting": (tokenizer(pre_tokenizer={"type": "Metaspace"}), "tokenizer.json", "Metaspace"),
    "byte not covered": in_model(lambda model: model["vocab"].update({"~~": model["vocab"].pop("~")}), "7E"),
    "gap in ids": (added_token("</think>", id=len(TOKENS) + 3), "tokenizer.json", str(len(TOKENS) - 1)),
    "repeated id": in_model(lambda model: model["vocab"].update({"~~": 65}), "65"),
    "merge without a part": in_model(lambda model: model["merges"].append(["h", "ello"]), "ello"),
    "merge without a result": in_model(lambda model: model["merges"].append(["z", "q"]), "zq"),
    "more tokens than rows": (steps(config(vocab_size=300), in_tensors(cut_embedding)), "config.json", "vocab_size is"),
}


def only_end(token: str) -> Edit:
    ids = {"eos_token_id": TOKENS.index(token)}
    return steps(config(**ids), generation(**ids), tokenizer_config(eos_token=token))


NO_START = added_token("<|im_start|>", content="<|start|>")
MARKERS: dict[str, Case] = {
    "no turn start": (NO_START, "tokenizer.json", "<|im_start|> is missing"),
    "nor a template": (steps(NO_START, tokenizer_config(chat_template=...)), "tokenizer.json", "<|im_start|>"),
    "no turn end": (added_token("<|im_end|>", content="<|end|>"), "tokenizer.json", "<|im_end|> is missing"),
    "not special": (added_token("<|im_start|>", special=False), "tokenizer.json", "<|im_start|> is not special"),
    "another family's": (tokenizer_config(chat_template="<|eot_id|>"), "tokenizer.json", "<|eot_id|> is missing"),
    "end id in the spare rows": in_config(f"eos_token_id has {len(TOKENS)}", eos_token_id=len(TOKENS)),
    "end id as text": (generation(eos_token_id=[END_TOKEN, "2"]), "generation_config.json", 'has "2"'),
    "too many end ids": in_config("...], expected at most 256", eos_token_id=[END_TOKEN] * 257),
    "end id of a letter": in_config('ordinary token 65, "A"', eos_token_id=65),
    "unknown end token": (tokenizer_config(eos_token="</s>"), "tokenizer_config.json", 'eos_token is "</s>"'),
    "unknown first token": (tokenizer_config(bos_token={"content": "<s>"}), "tokenizer_config.json", '"<s>"'),
    "end token as a number": (tokenizer_config(eos_token=2), "tokenizer_config.json", "eos_token is 2"),
    "turns never end": (only_end("<|im_start|>"), "config.json", f"eos_token_id lacks {END_TOKEN}"),
    "no end at all": (
        steps(config(eos_token_id=...), remove("generation_config.json"), remove("tokenizer_config.json")),
        "config.json",
        "eos_token_id is missing",
    ),
    "ids disagree": (
        tokenizer_config(added_tokens_decoder={"7": {"content": "<|im_end|>"}}),
        "tokenizer_config.json",
        f"the id 7, expected {END_TOKEN}",
    ),
    "broken template": (put("chat_template.jinja", b"<|im_start|>{% for x in y %}"), "chat_template.jinja", "line 1"),
    "no default template": (
        tokenizer_config(chat_template=[{"name": "rag", "template": "x"}]),
        "tokenizer_config.json",
        'named "default"',
    ),
}

ADAPTER = {"peft_type": "LORA", "r": 8}
UNAPPLIED: dict[str, Case] = {
    "PEFT's adapter": (put("adapter_config.json", ADAPTER), "adapter_config.json", "merge_and_unload"),
    "PEFT's weights": (put("adapter_model.safetensors", b""), "adapter_model.safetensors", "move the adapter's files"),
    "MLX's adapter": (
        steps(put("adapter_config.json", {}), put("adapters.safetensors", b"")),
        "adapters.safetensors",
        "mlx_lm.fuse",
    ),
    "MLX's folder": (
        steps(lambda f: (f / "adapters").mkdir(), put("adapters/adapters.safetensors", b"")),
        "adapters/adapters.safetensors",
        "mlx_lm.fuse",
    ),
    "an adapter's tensor in a layer": (tensor(f"{UP}.lora_a", ones(4)), WEIGHTS, "LoRA adapter"),
    "an adapter's tensor for the head": (tensor("lm_head.lora_A.weight", ones(4)), WEIGHTS, "LoRA adapter"),
    "the head's bias": (tensor("lm_head.bias", ones(4)), WEIGHTS, "lm_head.bias"),
    "the last norm's bias": (tensor("model.norm.bias", ones(4)), WEIGHTS, "model.norm.bias"),
    "other weights": in_config("transformers_weights", transformers_weights="tuned.safetensors"),
    "MLX's custom code": in_config("own code", model_file="model.py"),
}

GROUPS = {
    "unapplied": UNAPPLIED,
    "config": CONFIG,
    "safetensors": SAFETENSORS,
    "shards": SHARDS,
    "tensors": TENSORS,
    "tokenizer": TOKENIZER,
    "markers": MARKERS,
}
CASES = {f"{group}: {name}": case for group, cases in GROUPS.items() for name, case in cases.items()}


FUSED = "model.layers.1.shared_mlp.input_linear.weight"
SMOLLM3_CASES: dict[str, Case] = {
    "too few flags": in_config("no_rope_layers is [1], expected a list with an item for", no_rope_layers=[1]),
    "flags as a number": in_config("no_rope_layers is 3", no_rope_layers=3),
    "a layer's number as a flag": in_config("no_rope_layers[1] is 3", no_rope_layers=[1, 3]),
    "no interval": in_config("no_rope_layer_interval is 0", no_rope_layers=..., no_rope_layer_interval=0),
    "window": in_config("sliding windows", use_sliding_window=True, sliding_window=8, max_window_layers=28),
    "window by layer": in_config('[0] is "sliding_attention"', layer_types=["sliding_attention"] * 2),
    "classifier": in_config('expected "SmolLM3ForCausalLM"', architectures=["SmolLM3ForTokenClassification"]),
}
GRANITE_CASES: dict[str, Case] = {
    "Mamba": in_config('layer_types[1] is "mamba", expected "attention": Mamba', layer_types=["attention", "mamba"]),
    "Mamba, new spelling": in_config("Mamba layers are not supported", layer_types=["linear_attention"] * 2),
    "Mamba by default": in_config("Mamba layers are not supported", layer_types=...),
    "too few types": in_config("each of the 2 layers", layer_types=["attention"]),
    "experts": in_config("num_local_experts is 32, expected 0: mixtures of experts", num_local_experts=32),
    "experts by default": in_config("num_local_experts is missing", num_local_experts=...),
    "the family with experts": in_config('model_type is "granitemoe"', model_type="granitemoe"),
    "no positions": in_config('position_embedding_type is "nope"', position_embedding_type="nope"),
    "no width": in_config("shared_intermediate_size is missing", shared_intermediate_size=...),
    "dividing by zero": in_config("logits_scaling is 0", logits_scaling=0),
    "multiplier as text": in_config('residual_multiplier is "0.5"', residual_multiplier="0.5"),
    "the other type's class": in_config('expected "GraniteMoeHybridForCausalLM"', architectures=["GraniteForCausalLM"]),
    "no fused matrix": in_weights(tensor(FUSED, ...), f"{FUSED} is missing, expected a tensor of shape [192, 64]"),
    "half a fused matrix": in_weights(tensor(FUSED, ones(96, 64)), "has shape [96, 64], expected [192, 64]"),
    "an unannounced expert": in_weights(tensor("model.layers.0.block_sparse_moe.router.weight", ones(4)), "router"),
}
FAMILY_CASES = {f"smollm3: {name}": (SMOLLM3, *case) for name, case in SMOLLM3_CASES.items()}
FAMILY_CASES |= {f"granite: {name}": (GRANITE4, *case) for name, case in GRANITE_CASES.items()}


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return copy_folder(tiny_folder(model_type="qwen3", head_dim=32), tmp_path / "folder")


@pytest.mark.parametrize(("edit", "file", "text"), CASES.values(), ids=CASES)
def test_validation_and_loading_refuse(anneal: Path, folder: Path, edit: Edit, file: str, text: str) -> None:
    edit(folder)
    errors = problems(validate(anneal, folder))
    assert any(error.startswith(file) and text in error for error in errors), errors
    loaded = run(anneal, folder, "--raw", "--max-tokens", "1")
    assert (loaded.returncode, loaded.stdout) == (1, "")
    assert errors[0] in loaded.stderr


@pytest.mark.parametrize(("family", "edit", "file", "text"), FAMILY_CASES.values(), ids=FAMILY_CASES)
def test_a_family_refuses_with_one_problem(
    anneal: Path, tmp_path: Path, family: dict[str, Any], edit: Edit, file: str, text: str
) -> None:
    folder = copy_folder(tiny_folder(**family), tmp_path / "folder")
    edit(folder)
    (error,) = problems(validate(anneal, folder))
    assert error.startswith(file) and text in error


def test_a_hybrid_granite_is_refused_for_its_layers_and_not_for_each_tensor(anneal: Path, tmp_path: Path) -> None:
    folder = copy_folder(tiny_folder(**GRANITE4), tmp_path / "folder")
    steps(config(layer_types=["mamba", "attention"]), tensor("model.layers.0.mamba.D", ones(4)))(folder)
    (error,) = problems(validate(anneal, folder))
    assert "Mamba" in error


def test_another_architecture_is_told_every_one_that_loads(anneal: Path, folder: Path) -> None:
    config(model_type="gemma3")(folder)
    (error,) = problems(validate(anneal, folder))
    assert sorted(re.findall(r'"(\w+)"', error.split("expected")[1])) == sorted(CLASSES)


@pytest.mark.parametrize("edit", [steps(), sharded, QUANTISED], ids=["plain", "sharded", "quantised"])
def test_the_folders_are_sound_before_they_are_broken(anneal: Path, folder: Path, edit: Edit) -> None:
    edit(folder)
    assert validate(anneal, folder)["problems"] == []


def test_every_problem_is_listed_at_once(anneal: Path, folder: Path) -> None:
    cases = [CONFIG["activation"], CONFIG["no theta"], CONFIG["top_p"], TENSORS["absent"], TENSORS["integers"]]
    cases += [SAFETENSORS["cut short"], MARKERS["no turn start"], MARKERS["broken template"]]
    steps(*(edit for edit, _, _ in cases))(folder)
    errors = problems(validate(anneal, folder))
    assert [sum(text in error for error in errors) for _, _, text in cases] == [1] * len(cases), errors
    assert len(errors) == len(cases)


def test_a_folder_that_is_only_an_adapter_is_one_problem(anneal: Path, tmp_path: Path) -> None:
    steps(put("adapter_config.json", ADAPTER), put("adapter_model.safetensors", b""))(tmp_path)
    (error,) = problems(validate(anneal, tmp_path))
    assert "LoRA" in error and error.endswith("with PEFT's merge_and_unload() and load the result")


def test_a_lost_shard_is_one_problem_and_not_one_for_each_tensor(anneal: Path, folder: Path) -> None:
    SHARDS["absent"][0](folder)
    assert len(problems(validate(anneal, folder))) == 1
