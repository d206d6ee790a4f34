"""The measure of agreement with a reference, and how much error each kind of model and weights may have.

A tolerance is about 1.5 times the largest error that was measured (docs/models.md has those). The margin is for other
kernel sets, whose last bits differ and can lead a greedy continuation elsewhere. Even exact weights have an error,
since the KV cache is fp16. "Rounded" is for the avx512-bf16 kernels, which round activations to bf16.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from running import PROMPT, TOP, continuation
from tokenizers import Tokenizer


class Error(NamedTuple):
    """In log-probabilities."""

    mean: float
    worst: float

    def is_within(self, tolerance: "Error") -> bool:
        return self.mean <= tolerance.mean and self.worst <= tolerance.worst


TINY = {
    "BF16": Error(0.0022, 0.011),
    "BF16, rounded": Error(0.03, 0.14),
    "F16": Error(0.0011, 0.005),
    "F32": Error(0.0014, 0.006),
    "int8": Error(0.14, 0.6),
    "int4": Error(1.1, 5.5),
    "MLX-quantised": Error(0.0022, 0.01),
    "MLX-quantised on mlx": Error(0.0085, 0.04),
    "mlx": Error(0.0013, 0.005),
    "ane": Error(0.004, 0.02),
}
QWEN3 = {"BF16": Error(0.0005, 0.0018), "BF16, rounded": Error(0.008, 0.03)}
SMOLLM2 = {
    "BF16": Error(0.0016, 0.006),
    "BF16, rounded": Error(0.017, 0.08),
    "int8": Error(0.08, 0.3),
    "int4": Error(0.8, 3),
    "MLX-quantised": Error(0.0012, 0.011),
}
GRANITE = {
    "BF16": Error(0.0042, 0.022),
    "BF16, rounded": Error(0.035, 0.16),
    "int8": Error(0.14, 0.46),
    "int4": Error(1.3, 4.9),
    "mlx": Error(0.0027, 0.022),
    "ane": Error(0.004, 0.02),
}
SMOLLM3 = {"BF16": Error(0.0014, 0.011), "BF16, rounded": Error(0.014, 0.1)}


def measure(reference: Any, folder: Path, prompt: str, result: dict[str, Any]) -> Error:
    """How far the top log-probabilities of a greedy continuation are from the reference's, along the same tokens.

    `reference(ids, count)` gives the logits after each of the last `count` ids.
    """
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids, steps = tokenizer.encode(prompt).ids, result["logprobs"]
    assert result["usage"]["prompt_tokens"] == len(ids)
    assert len(steps) >= 8
    logits = reference(ids + [step["id"] for step in steps[:-1]], len(steps))
    logits = np.asarray(logits, dtype=np.float64)[:, : tokenizer.get_vocab_size()]  # spare rows are not tokens
    theirs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    top_ids = np.array([[entry["id"] for entry in step["top"]] for step in steps])
    ours = np.array([[entry["logprob"] for entry in step["top"]] for step in steps])
    assert ours.shape == (len(steps), TOP)
    # By rank as well as by id, or a likely token that we left out would go unseen.
    by_id, by_rank = np.take_along_axis(theirs, top_ids, axis=1), -np.sort(-theirs, axis=1)[:, :TOP]
    errors = np.maximum(abs(ours - by_id), abs(ours - by_rank))
    print(f"error: mean {errors.mean():.5f}, worst {errors.max():.5f}, after {len(ids)} tokens")
    return Error(float(errors.mean()), float(errors.max()))


def error_against(reference: Any, anneal: Path, folder: Path, *options: str, prompt: str = PROMPT) -> Error:
    return measure(reference, folder, prompt, continuation(anneal, folder, *options, prompt=prompt))
