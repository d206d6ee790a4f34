"""Time an ONNX model in ONNX Runtime on the inputs in STEM.NAME.npy, and print the median in seconds."""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def inputs_for(session: Any, stem: Path) -> dict[str, Any]:
    def load(name: str) -> Any:
        return np.load(f"{stem}.{name}.npy")

    names = [each.name for each in session.get_inputs()]
    if "sr" in names:  # Silero's own file
        state = np.stack([load("hidden_state"), load("cell_state")])
        return {"input": load("audio_input"), "state": state, "sr": np.array(16000)}
    return {name: load(name) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("stem", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = args.threads, 1
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    # Bound ahead, so that Python's conversions of the arguments are not counted against it.
    binding = session.io_binding()
    for name, array in inputs_for(session, args.stem).items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    times: list[float] = []
    end = time.perf_counter() + args.seconds
    while not times or time.perf_counter() < end:
        began = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - began)
    print(statistics.median(times))


if __name__ == "__main__":
    main()
