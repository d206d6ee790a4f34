"""Writes a single-file BF16 SmolLM2 or Qwen3 folder as GGUF with its weights unchanged, for the peers to run."""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Json = dict[str, Any]


def add_shape(writer: gguf.GGUFWriter, config: Json, head_size: int) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    known = {id_: (text, gguf.TokenType.NORMAL) for text, id_ in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        known[added["id"]] = (added["content"], kind)
    tokens = [known.get(id_, (f"[PAD{id_}]", gguf.TokenType.UNUSED)) for id_ in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2" if config["model_type"] == "qwen3" else "smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: Json, head_size: int) -> None:
    file = np.memmap(folder / "model.safetensors", mode="r")
    header_end = 8 + int.from_bytes(file[:8].tobytes(), "little")
    tensors = json.loads(file[8:header_end].tobytes())
    tensors.pop("__metadata__", None)
    if config["tie_word_embeddings"]:
        tensors.pop("lm_head.weight", None)
    is_llama = config["model_type"] == "llama"
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.QWEN3
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None or tensor["dtype"] != "BF16":
            raise SystemExit(f"{folder}: cannot convert the {tensor['dtype']} tensor {name}")
        bits = file[header_end:][slice(*tensor["data_offsets"])].view("<u2").reshape(tensor["shape"])
        if is_llama and name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF's Llama rotates neighbouring pairs, where the folder's rotates a head's two halves.
            bits = bits.reshape(-1, 2, head_size // 2, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        if bits.ndim == 1:
            writer.add_tensor(gguf_name, (bits.astype("<u4") << 16).view("<f4"))
        else:
            writer.add_tensor(gguf_name, np.ascontiguousarray(bits), raw_dtype=gguf.GGMLQuantizationType.BF16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    config = json.loads((args.folder / "config.json").read_bytes())
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(args.target, config["model_type"])
    add_shape(writer, config, head_size)
    add_vocabulary(writer, args.folder, config)
    add_weights(writer, args.folder, config, head_size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
