"""Log-probabilities against transformers in float32. Run with -rP to see the errors."""

import functools
import random
from pathlib import Path
from typing import Any

import pytest
from edits import Edit, config, in_tensors, ones, tensor
from running import PROMPT, error_against
from tokenizers import Tokenizer

from support.folders import copy_folder, tiny_folder

pytestmark = pytest.mark.heavy

LLAMA3 = {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 512}
YARN = {"factor": 4.0, "original_max_position_embeddings": 1024}
QWEN3 = {"model_type": "qwen3", "head_dim": 48, "num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 1e6}
TINY: dict[str, dict[str, Any]] = {
    "llama": {},
    "qwen2": {"model_type": "qwen2"},
    "qwen3": QWEN3,
    "llama3 scaling": {"rope_scaling": {"rope_type": "llama3", **LLAMA3}},
    "llama3 scaling, new spelling": {
        "rope_theta": ...,
        "rope_parameters": {"rope_type": "llama3", "rope_theta": 500000, **LLAMA3},
    },
    "yarn": QWEN3 | {"rope_scaling": {"type": "yarn", **YARN}},
    "yarn, tuned": {
        "rope_parameters": {"rope_type": "yarn", "beta_fast": 16, "beta_slow": 2, "truncate": False, **YARN}
        | {"mscale": 2.0, "mscale_all_dim": 0.5}
    },
    "yarn, given magnitude": {"rope_scaling": {"rope_type": "yarn", "factor": 2.0, "attention_factor": 0.8}},
    "F16": {"stored": "F16", "model_type": "qwen2"},
    "F32": QWEN3 | {"stored": "F32"},
    "untied shards": {"tie_word_embeddings": False, "shards": 3},
    "every bias": {"attention_bias": True, "mlp_bias": True},
    "one layer, no groups": {"num_hidden_layers": 1, "num_key_value_heads": ...},
    "odd sizes": {"hidden_size": 50, "intermediate_size": 77, "vocab_size": 331, "head_dim": 22},
    "heads of 16 in groups of 7": {
        "model_type": "qwen2",
        "hidden_size": 224,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
    },
    "heads of 80": {"head_dim": 80, "hidden_size": 72, "num_attention_heads": 3},
    "heads of 256": QWEN3 | {"head_dim": 256},
}


@functools.lru_cache(maxsize=1)
def transformers_logits(folder: Path) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    model, loading = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(loading.values()), loading

    @torch.inference_mode()
    def logits(ids: list[int], count: int) -> Any:
        return model(torch.tensor([ids]), logits_to_keep=count, use_cache=False).logits[0].numpy()

    return logits


def prompt_for(folder: Path, length: str) -> str:
    """The long one has a little over 2,048 tokens, and varies so that no position stands for another."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    choose, things = random.Random(1), ["owls", "ships", "keys", "lamps", "foxes", "maps"]
    text, tokens = "", 0
    while length == "long" and tokens < 2060:
        line = f"On day {choose.randrange(400)} we saw {choose.randrange(2, 90)} {choose.choice(things)}.\n"
        text, tokens = text + line, tokens + len(tokenizer.encode(line).ids)
    return text + PROMPT


def linked_copy(source: Path, to: Path) -> Path:
    to.mkdir()
    for file in source.iterdir():
        (to / file.name).symlink_to(file)
    return to


@pytest.mark.parametrize("length", ["short", "long"])
@pytest.mark.parametrize("options", TINY.values(), ids=TINY)
def test_tiny_models(anneal: Path, options: dict[str, Any], length: str) -> None:
    folder = tiny_folder(**options)
    assert error_against(transformers_logits(folder), anneal, folder, prompt_for(folder, length)).acceptable


def test_a_folder_saved_by_transformers(anneal: Path, tmp_path: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = tiny_folder(**TINY["yarn"])
    AutoModelForCausalLM.from_pretrained(source).save_pretrained(tmp_path, max_shard_size="100KB")
    AutoTokenizer.from_pretrained(source).save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert error_against(transformers_logits(source), anneal, tmp_path).acceptable


@pytest.mark.parametrize("length", ["short", "long"])
def test_qwen3(anneal: Path, qwen3: Path, length: str) -> None:
    assert error_against(transformers_logits(qwen3), anneal, qwen3, prompt_for(qwen3, length)).acceptable


@pytest.mark.parametrize("length", ["short", pytest.param("long", marks=pytest.mark.slow)])
def test_smollm(anneal: Path, smollm: Path, length: str) -> None:
    assert error_against(transformers_logits(smollm), anneal, smollm, prompt_for(smollm, length)).acceptable


@pytest.mark.parametrize("mistake", [config(rope_theta=10000), config(rms_norm_eps=1e-2)], ids=["theta", "epsilon"])
def test_a_mistake_in_smollm_fails(anneal: Path, smollm: Path, tmp_path: Path, mistake: Edit) -> None:
    wrong = linked_copy(smollm, tmp_path / "wrong")
    mistake(wrong)
    assert not error_against(transformers_logits(smollm), anneal, wrong).acceptable


Q_NORM, K_NORM = (f"model.layers.0.self_attn.{name}_norm.weight" for name in "qk")
MISTAKES: dict[str, tuple[str, Edit]] = {
    "a norm's gain left out": ("llama", tensor("model.layers.1.input_layernorm.weight", ones(64))),
    "head norms swapped": ("qwen3", in_tensors(lambda t: t.update({Q_NORM: t[K_NORM], K_NORM: t[Q_NORM]}))),
    "default theta": ("qwen3", config(rope_theta=10000)),
    "llama3 scaling left out": ("llama3 scaling", config(rope_scaling=None)),
    "yarn's magnitude left out": ("yarn", config(rope_scaling={"type": "yarn", "attention_factor": 1, **YARN})),
    "yarn's ramp misplaced": ("yarn", config(rope_scaling={"type": "yarn", "beta_fast": 16, **YARN})),
}


@pytest.mark.parametrize(("model", "mistake"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_a_tiny_model_fails(anneal: Path, tmp_path: Path, model: str, mistake: Edit) -> None:
    right = tiny_folder(**TINY[model])
    wrong = copy_folder(right, tmp_path / "wrong")
    mistake(wrong)
    assert not error_against(transformers_logits(right), anneal, wrong, prompt_for(right, "long")).acceptable
