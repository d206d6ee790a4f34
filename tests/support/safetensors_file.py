"""Safetensors files taken apart and put together, so that a test can break any rule of the format."""

import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes


def encode(values: np.ndarray, dtype: str = "BF16") -> Tensor:
    single = np.ascontiguousarray(values, dtype="<f4")
    if dtype == "BF16":
        return Tensor(dtype, list(single.shape), (single.view("<u4") >> 16).astype("<u2").tobytes())
    return Tensor(dtype, list(single.shape), single.astype({"F16": "<f2", "F32": "<f4"}[dtype]).tobytes())


def decode(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == "BF16":
        return (np.frombuffer(tensor.data, "<u2").astype("<u4") << 16).view("<f4").reshape(tensor.shape)
    return np.frombuffer(tensor.data, {"F16": "<f2", "F32": "<f4"}[tensor.dtype]).astype("<f4").reshape(tensor.shape)


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))


def read_parts(path: Path) -> tuple[dict[str, Any], bytes]:
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def write_parts(path: Path, header: dict[str, Any] | bytes, data: bytes) -> None:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.unlink(missing_ok=True)  # it may be a link into a shared fixture
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_tensors(path: Path) -> dict[str, Tensor]:
    header, data = read_parts(path)
    header.pop("__metadata__", None)
    return {name: Tensor(e["dtype"], e["shape"], data[slice(*e["data_offsets"])]) for name, e in header.items()}


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + len(tensor.data)
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    write_parts(path, header, b"".join(tensor.data for tensor in tensors.values()))
