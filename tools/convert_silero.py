#!/usr/bin/env python3
"""Write Silero VAD 6.0 for 16 kHz as .mlpackage folders, with the weights of its ONNX file.

It writes silero.mlpackage (fp16 around an fp32 LSTM), silero-fp32.mlpackage, and a sample of each input as
silero.INPUT.npy. The inputs and outputs are those of Fluid Inference's Core ML release.
Needs requirements-bench-mil.txt.
"""

import argparse
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import onnx
from coremltools.converters.mil import Builder as mb
from numpy.typing import NDArray

Weights = dict[str, NDArray[np.float32]]
CONTEXT, CHUNK, BINS, HIDDEN = 64, 512, 129, 128


def read_weights(path: Path) -> Weights:
    """The file chooses between two sample rates, and each branch holds its weights as constants."""
    (choice,) = (node for node in onnx.load(path).graph.node if node.op_type == "If")
    nodes = onnx.helper.get_node_attr_value(choice, "then_branch").node
    tensors = {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    return {name.rpartition("__")[2]: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def spectrum(weights: Weights, audio: Any) -> Any:
    padded = mb.expand_dims(x=mb.pad(x=audio, pad=[0, 0, 0, CONTEXT], mode="reflect"), axes=[1])
    both = mb.conv(x=padded, weight=weights["stft.forward_basis_buffer"], strides=[128])
    real = mb.slice_by_index(x=both, begin=[0, 0, 0], end=[1, BINS, 4], end_mask=[True, False, True])
    imaginary = mb.slice_by_index(x=both, begin=[0, BINS, 0], end=[1, 2 * BINS, 4], end_mask=[True, True, True])
    power = mb.add(x=mb.pow(x=real, y=2.0), y=mb.pow(x=imaginary, y=2.0))
    return mb.sqrt(x=mb.add(x=power, y=2.0**-24))


def encode(weights: Weights, x: Any) -> Any:
    for layer, stride in enumerate((1, 2, 2, 1)):
        weight, bias = (weights[f"encoder.{layer}.reparam_conv.{part}"] for part in ("weight", "bias"))
        x = mb.conv(x=x, weight=weight, bias=bias, strides=[stride], pad_type="custom", pad=[1, 1])
        x = mb.clip(x=mb.relu(x=x), alpha=-np.inf, beta=10000.0)
    return x


def decode(weights: Weights, x: Any, hidden: Any, cell: Any) -> tuple[Any, Any, Any]:
    def gates(name: str) -> NDArray[np.float32]:
        entry, forget, candidate, output = np.split(weights[f"decoder.rnn.{name}"], 4)
        return np.concatenate([entry, forget, output, candidate])  # MIL's order, from PyTorch's

    steps, hidden, cell = mb.lstm(
        x=mb.transpose(x=x, perm=[2, 0, 1]),
        initial_h=hidden,
        initial_c=cell,
        weight_ih=gates("weight_ih"),
        weight_hh=gates("weight_hh"),
        bias=gates("bias_ih") + gates("bias_hh"),
        output_sequence=True,
    )
    x = mb.relu(x=mb.transpose(x=steps, perm=[1, 2, 0]))
    x = mb.conv(x=x, weight=weights["decoder.decoder.2.weight"], bias=weights["decoder.decoder.2.bias"])
    return (
        mb.sigmoid(x=x, name="vad_output"),
        mb.identity(x=hidden, name="new_hidden_state"),
        mb.identity(x=cell, name="new_cell_state"),
    )


def sample_inputs() -> Weights:
    """A noisy tone, and a state in the middle of a recording."""
    noise = np.random.default_rng(0).standard_normal
    audio = 0.2 * np.sin(0.08 * np.arange(CONTEXT + CHUNK)) + 0.02 * noise(CONTEXT + CHUNK)
    samples = {"audio_input": audio, "hidden_state": np.tanh(0.3 * noise(HIDDEN)), "cell_state": noise(HIDDEN)}
    return {name: sample[None].astype(np.float32) for name, sample in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("onnx", type=Path, help="silero_vad.onnx from the Python package silero-vad 6.0.0")
    args = parser.parse_args()
    weights, samples = read_weights(args.onnx), sample_inputs()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, sample in samples.items():
        np.save(args.folder / f"silero.{name}.npy", sample)

    def graph(audio_input: Any, hidden_state: Any, cell_state: Any) -> tuple[Any, Any, Any]:
        return decode(weights, encode(weights, spectrum(weights, audio_input)), hidden_state, cell_state)

    inputs, target = [mb.TensorSpec(sample.shape) for sample in samples.values()], ct.target.iOS15
    for suffix, precision in (("", ct.precision.FLOAT16), ("-fp32", ct.precision.FLOAT32)):
        program = mb.program(input_specs=inputs, opset_version=target)(graph)
        package = ct.convert(
            program, minimum_deployment_target=target, compute_precision=precision, skip_model_load=True
        )
        package.save(str(args.folder / f"silero{suffix}.mlpackage"))


if __name__ == "__main__":
    main()
