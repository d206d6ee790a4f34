"""Small changes to a copy of a model folder. Each function gives an edit: something to call with the folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from support.folders import edit_tensors, editing_json, shard, write_json
from support.safetensors_file import Tensor, decode, encode, read_parts, write_parts

Edit = Callable[[Path], object]
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
EMBEDDING, NORM = "model.embed_tokens.weight", "model.norm.weight"


def merge(into: dict[str, Any], changes: dict[str, Any]) -> None:
    """A value of `...` removes the key."""
    for key, value in changes.items():
        if value is ...:
            del into[key]
        else:
            into[key] = value


def steps(*edits: Edit) -> Edit:
    return lambda folder: [edit(folder) for edit in edits]


def in_json(name: str, change: Callable[[Any], object]) -> Edit:
    def edit(folder: Path) -> None:
        with editing_json(folder / name) as content:
            change(content)

    return edit


def settings(name: str) -> Callable[..., Edit]:
    return lambda **changes: in_json(name, lambda content: merge(content, changes))


config = settings("config.json")
generation = settings("generation_config.json")
tokenizer = settings("tokenizer.json")
tokenizer_config = settings("tokenizer_config.json")


def put(name: str, content: Any) -> Edit:
    if isinstance(content, bytes):
        return lambda folder: (folder / name).write_bytes(content)
    return lambda folder: write_json(folder / name, content)


def remove(name: str) -> Edit:
    return lambda folder: (folder / name).unlink()


def in_bytes(name: str, change: Callable[[bytes], bytes]) -> Edit:
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def in_header(change: Callable[[dict[str, Any]], Any]) -> Edit:
    """`change` edits the safetensors header in place, or returns the bytes of another."""

    def edit(folder: Path) -> None:
        header, data = read_parts(folder / WEIGHTS)
        changed = change(header)
        write_parts(folder / WEIGHTS, changed if isinstance(changed, bytes) else header, data)

    return edit


def entry(name: str, **changes: Any) -> Edit:
    return in_header(lambda header: merge(header[name], changes))


def in_tensors(change: Callable[[dict[str, Tensor]], object]) -> Edit:
    return lambda folder: edit_tensors(folder, change)


def tensor(name: str, value: Any) -> Edit:
    return in_tensors(lambda tensors: merge(tensors, {name: value}))


def scaled(name: str, factor: float) -> Edit:
    return in_tensors(lambda tensors: tensors.update({name: encode(factor * decode(tensors[name]), "F32")}))


def ones(*shape: int) -> Tensor:
    return encode(np.ones(shape))


def sharded(folder: Path) -> None:
    shard(folder, 2)
