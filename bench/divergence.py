"""What quantising costs: the mean KL divergence of each engine's small weights from its own 16-bit run.

llama-perplexity cuts a text into chunks and saves the tokens and the log-probabilities of each chunk's second half.
bench/logits.c gives anneal's logits for the same tokens and positions, and one function here scores them all.
"""

import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from bench.engines import Peer, Setting
from bench.models import FORMATS, Model
from bench.process import WORK, BenchError, run, say
from bench.race import Bench
from bench.results import Figure, Row

Logits = Iterator[NDArray[np.float64]]
# Prose that every machine has in the same version, since the peer's source is pinned, and too new to be memorised.
TEXTS = ("CONTRIBUTING.md", "SECURITY.md")
# A peer's file raises every logit to at least this far below the largest, so the same is done to anneal's.
RANGE = 16


def log_softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted = np.maximum(logits - logits.max(), -RANGE)
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def mean_divergence(reference: Logits, other: Logits) -> float:
    pairs = zip(map(log_softmax, reference), map(log_softmax, other), strict=True)
    return float(np.mean([(np.exp(p) * (p - q)).sum() for p, q in pairs]))


def read_head(file: BinaryIO) -> tuple[int, NDArray[np.int32]]:
    """The vocabulary's size, and the tokens as [chunks, length]."""
    magic, length, vocabulary, chunks = struct.unpack("=8s3i", file.read(20))
    if magic != b"_logits_":
        raise BenchError(f"{file.name} is not in llama-perplexity's format")
    return vocabulary, np.frombuffer(file.read(4 * chunks * length), np.int32).reshape(chunks, length)


def peer_logits(path: Path, expected_tokens: NDArray[np.int32]) -> Logits:
    with path.open("rb") as file:
        vocabulary, tokens = read_head(file)
        if not np.array_equal(tokens, expected_tokens):
            raise BenchError("the peers cut the text into different tokens")
        # A position is a float scale, a float offset and 16-bit steps, padded to whole floats.
        while record := file.read(8 + 2 * (vocabulary + vocabulary % 2)):
            (scale,) = struct.unpack_from("=f", record)
            yield np.frombuffer(record, np.uint16, vocabulary, offset=8).astype(np.float64) * scale


def our_logits(path: Path, vocabulary: int) -> Logits:
    with path.open("rb") as file:
        while record := file.read(4 * vocabulary):
            yield np.frombuffer(record, np.float32).astype(np.float64)


def save_peer(bench: Bench, peer: Peer, model: Model, weights: str, scratch: Path) -> Path:
    say(f"  {peer.name} {weights}")
    path = scratch / f"{peer.name}-{weights}"
    # f16 is the peers' more exact 16-bit run: with bf16 they round the activations to bf16 too.
    setting = Setting(model.gguf(FORMATS[weights][-1]), flash=True)
    sizes = f"-c {bench.size(512, 64)} -b 512 --chunks {bench.size(6, 2)}".split()
    peer.tool("llama-perplexity", setting, "-f", scratch / "text", *sizes, "--kl-divergence-base", path)
    return path


def divergence(bench: Bench, model: Model) -> Iterator[Row]:
    source = max(WORK.glob("llama_cpp_python-*/vendor/llama.cpp"))
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        (scratch / "text").write_bytes(b"\n".join((source / text).read_bytes() for text in TEXTS))
        exact = {peer.name: save_peer(bench, peer, model, "exact", scratch) for peer in bench.peers}
        with exact[bench.peers[0].name].open("rb") as file:
            vocabulary, tokens = read_head(file)
        tokens.tofile(scratch / "tokens")

        def ours(weights: str) -> Logits:
            path = scratch / weights
            if not path.exists():
                say(f"  anneal {weights}")
                sizes = (bench.anneal.threads, tokens.shape[1])
                run(WORK / "logits", model.folder, weights, *sizes, scratch / "tokens", path)
            return our_logits(path, vocabulary)

        # This shows that tokens and positions line up: were they one out, it would be several nats.
        apart = mean_divergence(peer_logits(exact[bench.peers[0].name], tokens), ours("exact"))
        note = f"the 16-bit runs of anneal and llama.cpp are {apart:.1g} apart"
        for weights in ("int8", "int4"):
            found = {"anneal": Figure(mean_divergence(ours("exact"), ours(weights)))}
            for peer in bench.peers:
                small = peer_logits(save_peer(bench, peer, model, weights, scratch), tokens)
                value = mean_divergence(peer_logits(exact[peer.name], tokens), small)
                found[peer.name] = Figure(value, FORMATS[weights][0])
            yield Row(f"{weights} KL divergence", model.name, "nats", found, 1, note)
