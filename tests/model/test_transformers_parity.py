"""Log-probabilities against transformers in float32. Run with -rP to see the errors."""

import functools
import random
from pathlib import Path
from typing import Any

import agreement
import pytest
from agreement import Error, error_against
from edits import Edit, config, in_tensors, ones, scaled, tensor
from running import GREEDY, PROMPT, continuation
from tokenizers import Tokenizer

from support.double import Double
from support.folders import GRANITE3, GRANITE4, SMOLLM3, copy_folder, tiny_folder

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
    "smollm3": SMOLLM3,
    "smollm3, F16": SMOLLM3 | {"stored": "F16"},
    "smollm3, F32": SMOLLM3 | {"stored": "F32"},
    "smollm3 by default": SMOLLM3 | {"num_hidden_layers": 4, "no_rope_layers": ...},
    "smollm3 by interval, with yarn": SMOLLM3
    | {"no_rope_layers": ..., "no_rope_layer_interval": 2, "rope_scaling": {"type": "yarn", **YARN}},
    "granite 3": GRANITE3,
    "granite 3, untied with every bias": GRANITE3
    | {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False},
    "granite 4": GRANITE4,
    "granite 4, F16": GRANITE4 | {"stored": "F16"},
    "granite 4, F32": GRANITE4 | {"stored": "F32"},
    "granite 4, odd sizes": GRANITE4
    | {"hidden_size": 50, "shared_intermediate_size": 77, "head_dim": 22, "mamba_n_heads": 4},
}
FAMILIES = ["llama", "qwen2", "qwen3", "smollm3", "granite 3", "granite 4"]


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


def error_of(anneal: Path, folder: Path, *options: str, length: str = "short", truth: Path | None = None) -> Error:
    """The folder's error against what transformers makes of it, or of `truth`."""
    reference = transformers_logits(truth or folder)
    return error_against(reference, anneal, folder, *options, prompt=prompt_for(folder, length))


def error_on_the_double(double: Double, folder: Path) -> Error:
    result = double.run("m4", folder, PROMPT, *GREEDY)
    assert result["backend"] == "ane"
    return agreement.measure(transformers_logits(folder), folder, PROMPT, result)


# ---- Tiny models ----


@pytest.mark.usefixtures("unrounded_cpu")
@pytest.mark.parametrize("length", ["short", "long"])
@pytest.mark.parametrize("options", TINY.values(), ids=TINY)
def test_tiny_models(anneal: Path, options: dict[str, Any], length: str) -> None:
    tolerance = agreement.TINY[options.get("stored", "BF16")]
    assert error_of(anneal, tiny_folder(**options), length=length).is_within(tolerance)


@pytest.mark.parametrize("name", [name for name, options in TINY.items() if "stored" not in options])
def test_tiny_models_with_rounded_activations(anneal: Path, best_kernels: str, name: str) -> None:
    if best_kernels != "avx512-bf16":
        pytest.skip("only the avx512-bf16 kernels round activations")
    assert error_of(anneal, tiny_folder(**TINY[name])).is_within(agreement.TINY["BF16, rounded"])


@pytest.mark.parametrize("weights", ["int8", "int4"])
@pytest.mark.parametrize("name", FAMILIES)
def test_tiny_models_quantised_at_load(anneal: Path, name: str, weights: str) -> None:
    assert error_of(anneal, tiny_folder(**TINY[name]), f"--weights={weights}").is_within(agreement.TINY[weights])


@pytest.mark.usefixtures("mlx")
@pytest.mark.parametrize("name", [*FAMILIES, "yarn", "F16", "F32"])
def test_tiny_models_on_mlx(anneal: Path, name: str) -> None:
    assert error_of(anneal, tiny_folder(**TINY[name]), "--backend=mlx").is_within(agreement.TINY["mlx"])


@pytest.mark.parametrize("name", FAMILIES)
def test_tiny_models_on_the_neural_engine(double: Double, name: str) -> None:
    assert error_on_the_double(double, tiny_folder(**TINY[name])).is_within(agreement.TINY["ane"])


@pytest.mark.usefixtures("unrounded_cpu")
@pytest.mark.parametrize("name", ["yarn", "smollm3", "granite 4"])
def test_a_folder_saved_by_transformers(anneal: Path, tmp_path: Path, name: str) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = tiny_folder(**TINY[name])
    AutoModelForCausalLM.from_pretrained(source).save_pretrained(tmp_path, max_shard_size="100KB")
    AutoTokenizer.from_pretrained(source).save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert error_of(anneal, tmp_path, truth=source).is_within(agreement.TINY["BF16"])


Q_NORM, K_NORM = (f"model.layers.0.self_attn.{name}_norm.weight" for name in "qk")
MISTAKES: dict[str, tuple[str, Edit]] = {
    "a norm's gain left out": ("llama", tensor("model.layers.1.input_layernorm.weight", ones(64))),
    "head norms swapped": ("qwen3", in_tensors(lambda t: t.update({Q_NORM: t[K_NORM], K_NORM: t[Q_NORM]}))),
    "default theta": ("qwen3", config(rope_theta=10000)),
    "llama3 scaling left out": ("llama3 scaling", config(rope_scaling=None)),
    "yarn's magnitude left out": ("yarn", config(rope_scaling={"type": "yarn", "attention_factor": 1, **YARN})),
    "yarn's ramp misplaced": ("yarn", config(rope_scaling={"type": "yarn", "beta_fast": 16, **YARN})),
    "theta too large by 0.03%": ("llama", config(rope_theta=10003)),
    "another family's epsilon": ("llama", config(rms_norm_eps=1e-4)),
    "one layer's scores too large by 0.5%": ("F32", scaled(Q_NORM, 1.005)),
    "one branch too large by 0.5%": ("F16", scaled("model.layers.1.mlp.down_proj.weight", 1.005)),
    "RoPE in every layer": ("smollm3", config(no_rope_layers=[1, 1])),
    "the embedding's multiplier off by 1%": ("granite 4, F32", config(embedding_multiplier=1.717)),
    "the branches' multiplier off by 1%": ("granite 4, F32", config(residual_multiplier=0.616)),
    "the scores' multiplier off by 1%": ("granite 4, F32", config(attention_multiplier=0.1313)),
    "the logits' divisor off by 1%": ("granite 4, F32", config(logits_scaling=1.313)),
}


@pytest.mark.usefixtures("unrounded_cpu")
@pytest.mark.parametrize(("model", "mistake"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_a_tiny_model_fails(anneal: Path, tmp_path: Path, model: str, mistake: Edit) -> None:
    right = tiny_folder(**TINY[model])
    wrong = copy_folder(right, tmp_path / "wrong")
    mistake(wrong)
    tolerance = agreement.TINY[TINY[model].get("stored", "BF16")]
    assert not error_of(anneal, wrong, length="long", truth=right).is_within(tolerance)


# ---- Real shapes and published weights ----


def exact(tolerances: dict[str, Error], best_kernels: str) -> Error:
    return tolerances["BF16, rounded" if best_kernels == "avx512-bf16" else "BF16"]


@pytest.mark.parametrize("length", ["short", "long"])
def test_qwen3(anneal: Path, qwen3: Path, best_kernels: str, length: str) -> None:
    assert error_of(anneal, qwen3, length=length).is_within(exact(agreement.QWEN3, best_kernels))


@pytest.mark.parametrize("length", ["short", pytest.param("long", marks=pytest.mark.slow)])
def test_smollm(anneal: Path, smollm: Path, best_kernels: str, length: str) -> None:
    assert error_of(anneal, smollm, length=length).is_within(exact(agreement.SMOLLM2, best_kernels))


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_smollm_quantised_at_load(anneal: Path, smollm: Path, weights: str) -> None:
    assert error_of(anneal, smollm, f"--weights={weights}").is_within(agreement.SMOLLM2[weights])


@pytest.mark.usefixtures("unrounded_cpu")
@pytest.mark.parametrize("mistake", [config(rope_theta=103000), config(rms_norm_eps=1e-4)], ids=["theta", "epsilon"])
def test_a_small_mistake_in_smollm_fails(anneal: Path, smollm: Path, tmp_path: Path, mistake: Edit) -> None:
    wrong = linked_copy(smollm, tmp_path / "wrong")
    mistake(wrong)
    assert not error_of(anneal, wrong, truth=smollm).is_within(agreement.SMOLLM2["BF16"])


@pytest.mark.parametrize("length", ["short", "long"])
def test_granite(anneal: Path, granite: Path, best_kernels: str, length: str) -> None:
    prompt = prompt_for(granite, length) + " them.\nHere is the story of the owls:"  # or it would end within 8 tokens
    error = error_against(transformers_logits(granite), anneal, granite, prompt=prompt)
    assert error.is_within(exact(agreement.GRANITE, best_kernels))


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_granite_quantised_at_load(anneal: Path, granite: Path, weights: str) -> None:
    assert error_of(anneal, granite, f"--weights={weights}").is_within(agreement.GRANITE[weights])


@pytest.mark.slow
@pytest.mark.usefixtures("mlx")
def test_granite_on_mlx(anneal: Path, granite: Path) -> None:
    assert error_of(anneal, granite, "--backend=mlx").is_within(agreement.GRANITE["mlx"])


@pytest.mark.slow
def test_granite_on_the_neural_engine(double: Double, granite: Path) -> None:
    assert error_on_the_double(double, granite).is_within(agreement.GRANITE["ane"])


@pytest.mark.slow
@pytest.mark.parametrize("length", ["short", "long"])
def test_smollm3(anneal: Path, smollm3: Path, best_kernels: str, length: str) -> None:
    """The reference takes 13 GB, so it is loaded only after anneal has ended, and is not kept."""
    transformers_logits.cache_clear()
    prompt = prompt_for(smollm3, length)
    result = continuation(anneal, smollm3, prompt=prompt)
    error = agreement.measure(transformers_logits.__wrapped__(smollm3), smollm3, prompt, result)
    assert error.is_within(exact(agreement.SMOLLM3, best_kernels))
