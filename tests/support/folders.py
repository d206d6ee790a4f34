"""Writes tiny model folders with seeded random weights, and edits copies of them. It needs only numpy."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from support import safetensors_file
from support.cache import cached
from support.safetensors_file import Tensor, encode, read_tensors, write_tensors

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WORDS = "user assistant system hello Hello ĠThe Ġthe Ġand Ġof Ġto Ġin Ġis Ġthat Ġworld Ġwith Ġquick Ġbrown Ġfox ing"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
ADDED = [*SPECIAL, "<think>", "</think>"]

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_SYMBOLS = {b: chr(b) for b in PRINTABLE}
BYTE_SYMBOLS.update((b, chr(256 + i)) for i, b in enumerate(sorted(set(range(256)) - set(PRINTABLE))))
MERGES = list(dict.fromkeys((word[:i], word[i]) for word in WORDS.split() for i in range(1, len(word))))
# An id below 256 is that byte. The merged tokens follow, then the added ones.
TOKENS = [*(BYTE_SYMBOLS[b] for b in range(256)), *map("".join, MERGES), *ADDED]
END_TOKEN = TOKENS.index("<|im_end|>")

CONFIG: dict[str, Any] = {
    "model_type": "llama",
    "eos_token_id": END_TOKEN,
    "hidden_act": "silu",
    "hidden_size": 64,
    "intermediate_size": 128,
    "max_position_embeddings": 4096,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": True,
    "vocab_size": 352,  # more than the tokenizer has, as in Qwen
}
CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "granite": "GraniteForCausalLM",
    "granitemoehybrid": "GraniteMoeHybridForCausalLM",
}
# Settings for write_tiny. Each scalar differs from the others and from its default, and none is a power of two.
SMOLLM3: dict[str, Any] = {"model_type": "smollm3", "no_rope_layers": [1, 0], "pad_token_id": None}
GRANITE3: dict[str, Any] = {
    "model_type": "granite",
    "attention_bias": False,
    "mlp_bias": False,
    "attention_multiplier": 0.13,
    "embedding_multiplier": 1.7,
    "logits_scaling": 1.3,
    "residual_multiplier": 0.61,
}
GRANITE4 = GRANITE3 | {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention", "attention"],
    "num_local_experts": 0,
    "position_embedding_type": "rope",
    "shared_intermediate_size": 96,
}


def tokenizer() -> dict[str, Any]:
    """A tokenizer.json with Qwen's stages."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": SPLIT}, "behavior": "Isolated", "invert": False}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": TOKENS.index(t), "content": t, **flags, "special": t in SPECIAL} for t in ADDED],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        "post_processor": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": "",
            "end_of_word_suffix": "",
            "fuse_unk": False,
            "byte_fallback": False,
            "vocab": {token: i for i, token in enumerate(TOKENS) if token not in ADDED},
            "merges": [list(pair) for pair in MERGES],
        },
    }


def layer_shapes(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    hidden, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head = config.get("head_dim", hidden // heads)
    keys = config.get("num_key_value_heads", heads) * head
    inputs = {"self_attn.q_proj": (heads * head, hidden), "self_attn.k_proj": (keys, hidden)}
    inputs["self_attn.v_proj"] = (keys, hidden)
    attention = inputs | {"self_attn.o_proj": (hidden, heads * head)}
    mlp = {"mlp.gate_proj": (inner, hidden), "mlp.up_proj": (inner, hidden), "mlp.down_proj": (hidden, inner)}
    if config["model_type"] == "granitemoehybrid":
        shared = config["shared_intermediate_size"]
        mlp = {"shared_mlp.input_linear": (2 * shared, hidden), "shared_mlp.output_linear": (hidden, shared)}
    norms = {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
    if config["model_type"] == "qwen3":
        norms |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    biased = inputs if config["model_type"] == "qwen2" else attention if config.get("attention_bias") else {}
    biased = biased | (mlp if config.get("mlp_bias") else {})
    weights = {f"{name}.weight": shape for name, shape in {**attention, **mlp, **norms}.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in biased.items()}


def weights(config: dict[str, Any], seed: int) -> dict[str, np.ndarray]:
    """Scaled so that attention is selective and every part moves the logits, whose spread is about 2."""
    random = np.random.default_rng(seed)
    hidden = config["hidden_size"]

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        noise = random.standard_normal(shape)
        if len(shape) == 2:
            return noise * (1.5 if name.endswith(("q_proj.weight", "k_proj.weight")) else 1) / shape[1] ** 0.5
        return 0.5 * noise if name.endswith(".bias") else 1 + 0.3 * noise

    def table() -> np.ndarray:
        rows = 2 * draw("", (config["vocab_size"], hidden))
        rows[len(TOKENS) - len(ADDED) : len(TOKENS)] *= 0.05  # so a greedy reply never ends or thinks by chance
        return rows

    result = {"model.embed_tokens.weight": table(), "model.norm.weight": draw("", (hidden,))}
    for n in range(config["num_hidden_layers"]):
        result |= {f"model.layers.{n}.{name}": draw(name, shape) for name, shape in layer_shapes(config).items()}
    return result if config.get("tie_word_embeddings") else result | {"lm_head.weight": table()}


def write_json(path: Path, content: object) -> None:
    path.unlink(missing_ok=True)  # it may be a link into a shared fixture
    path.write_text(json.dumps(content, indent=1))


def shard(folder: Path, count: int) -> None:
    """Deals model.safetensors out to `count` files, so that every layer spans them."""
    tensors = read_tensors(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    files = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    where = {name: files[i % count] for i, name in enumerate(tensors)}
    for file in files:
        write_tensors(folder / file, {name: tensor for name, tensor in tensors.items() if where[name] == file})
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": where})


def write_tiny(folder: Path, *, stored: str = "BF16", shards: int = 1, seed: int = 0, **settings: Any) -> Path:
    """A whole model folder. `settings` replace those in CONFIG, and one set to `...` is left out."""
    config = {key: value for key, value in (CONFIG | settings).items() if value is not ...}
    config["architectures"] = [CLASSES[config["model_type"]]]
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config)
    write_json(folder / "generation_config.json", {"eos_token_id": END_TOKEN})
    write_json(folder / "tokenizer.json", tokenizer())
    write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": CHATML},
    )
    write_tensors(folder / "model.safetensors", {n: encode(v, stored) for n, v in weights(config, seed).items()})
    if shards > 1:
        shard(folder, shards)
    return folder


def tiny_folder(**options: Any) -> Path:
    """The cached result of write_tiny with these options. Change only a copy of it."""
    recipe = [Path(__file__), Path(safetensors_file.__file__), sorted(options.items())]
    return cached("tiny", recipe, lambda folder: write_tiny(folder, **options))


def copy_folder(source: Path, to: Path) -> Path:
    """A copy with real files, for a test to change."""
    return Path(shutil.copytree(source, to, copy_function=shutil.copyfile))


@contextmanager
def editing_json(path: Path) -> Iterator[Any]:
    content = json.loads(path.read_text())
    yield content
    write_json(path, content)


def edit_tensors(folder: Path, change: Callable[[dict[str, Tensor]], object]) -> None:
    tensors = read_tensors(folder / "model.safetensors")
    change(tensors)
    write_tensors(folder / "model.safetensors", tensors)
