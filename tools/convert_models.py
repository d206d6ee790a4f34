#!/usr/bin/env python3
"""Convert ResNet-18 and all-MiniLM-L6-v2 to .mlpackage folders with coremltools.

For each NAME it writes NAME.mlpackage (fp16, coremltools' default), NAME-fp32.mlpackage, and a sample of each input as
NAME.INPUT.npy. MiniLM takes 2 to 512 tokens. Needs requirements-convert.txt; --onnx needs requirements-bench-mil.txt.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch

import torch_models


@dataclass(frozen=True)
class Source:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    output: str
    target: Any  # the two differ, so that both an old and a new opset are exercised
    max_length: int | None = None  # of every input's second axis, if it is flexible


def source(name: str) -> Source:
    if name == "resnet18":
        return Source(torch_models.resnet18(), torch_models.image_inputs(), "logits", ct.target.iOS16)
    inputs = torch_models.token_inputs(128)
    return Source(torch_models.minilm(), inputs, "last_hidden_state", ct.target.iOS18, torch_models.MINILM_MAX_TOKENS)


def write_packages(model: Source, stem: Path) -> None:
    shapes = None
    if model.max_length:
        length = torch.export.Dim("length", min=2, max=model.max_length)
        shapes = [{1: length} for _ in model.inputs]
    exported = torch.export.export(model.module, tuple(model.inputs.values()), dynamic_shapes=shapes)
    exported = exported.run_decompositions({})
    for suffix, precision in (("", ct.precision.FLOAT16), ("-fp32", ct.precision.FLOAT32)):
        package = ct.convert(
            exported,
            inputs=input_types(model),
            outputs=[ct.TensorType(model.output, dtype=np.float32)],
            minimum_deployment_target=model.target,
            compute_precision=precision,
            skip_model_load=True,
        )
        package.save(f"{stem}{suffix}.mlpackage")


def input_types(model: Source) -> list[Any]:
    shape = list(next(iter(model.inputs.values())).shape)
    if model.max_length:
        shape[1] = ct.RangeDim(2, model.max_length, default=shape[1])
    return [ct.TensorType(name, shape, sample.numpy().dtype) for name, sample in model.inputs.items()]


def write_onnx(model: Source, stem: Path) -> None:
    """In fp32 and at the samples' shapes, which is what ONNX Runtime optimises best on a CPU."""
    samples = tuple(model.inputs.values())
    torch.onnx.export(
        model.module,
        samples,
        f"{stem}.onnx",
        input_names=list(model.inputs),
        output_names=[model.output],
        external_data=False,
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=["resnet18", "minilm"])
    parser.add_argument("--onnx", action="store_true", help="also write NAME.onnx")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        model = source(name)
        for input_name, sample in model.inputs.items():
            np.save(args.folder / f"{name}.{input_name}.npy", sample.numpy())
        write_packages(model, args.folder / name)
        if args.onnx:
            write_onnx(model, args.folder / name)


if __name__ == "__main__":
    main()
