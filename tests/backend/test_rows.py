"""A model may use any operation that acts on rows, and no other. NumPy gives the expected values."""

import math

import numpy as np
import pytest
from stages import Model, R, T, drive, steps

from support.mil_text import Data

COUNT, WIDTH = 19, 24
TABLE = np.random.default_rng(1).normal(size=(COUNT, WIDTH)).astype(np.float32)
X = TABLE.astype(np.float64)
CUBE = X.reshape(COUNT, 2, 3, 4)
MATRIX = np.random.default_rng(2).normal(size=(5, 4)).astype(np.float32)
LARGE = np.random.default_rng(3).normal(size=(COUNT, 4000)).astype(np.float32)
WHOLE = {"begin_mask": [True, False], "end_mask": [True, False]}


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def cube(m, x):
    return m.reshape(x, 2, 3, 4)


def halves(m, x):
    low, high = m.main.op("split", [("fp32", [T, 12])] * 2, x=x, axis=1, num_splits=2)
    return m.op("concat", [24], values=(high, m.like("sigmoid", low, x=low)), axis=-1)


def top_three(m, x):
    _, indices = m.main.op("topk", [("fp32", [T, 3]), ("int32", [T, 3])], x=x, k=3)
    return m.op("gather_along_axis", [3], x=m.like("exp", x, x=x), indices=indices, axis=1)


def through_fp16(m, x):
    """The narrow value crosses an instruction of the plan on its way."""
    narrow = m.reshape(m.op("cast", [24], "fp16", x=x, dtype="fp16"), 2, 12)
    return m.op("cast", [2, 12], x=m.like("square", narrow, x=narrow), dtype="fp32")


def by_position(m, x):
    angle = m.op("cast", [], x=m.positions, dtype="fp32")
    return m.like("mul", x, x=x, y=m.op("expand_dims", [1], x=m.like("cos", angle, x=angle), axes=[1]))


def one_head_each(m, x):
    heads = m.reshape(x, 6, 4)
    return m.op("matmul", [6, 6], x=heads, y=heads, transpose_y=True)


ROWWISE = {
    "a scalar": (lambda m, x: m.like("mul", x, x=x, y=12.0), 12 * X),
    "a vector": (lambda m, x: m.like("sub", x, x=TABLE[0], y=x), X[0] - X),
    "gelu": (lambda m, x: m.like("gelu", x, x=x), X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
    "softmax": (lambda m, x: m.op("softmax", [2, 3, 4], x=cube(m, x), axis=2), softmax(CUBE, 2)),
    "layer_norm": (
        lambda m, x: m.like("layer_norm", x, x=x, axes=[1], epsilon=0.0),
        (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True),
    ),
    "reduce": (lambda m, x: m.op("reduce_max", [2, 4], x=cube(m, x), axes=[2]), CUBE.max(2)),
    "cumsum": (lambda m, x: m.like("cumsum", x, x=x, axis=1), X.cumsum(1)),
    "transpose": (
        lambda m, x: m.op("transpose", [4, 2, 3], x=cube(m, x), perm=[0, 3, 1, 2]),
        CUBE.transpose(0, 3, 1, 2),
    ),
    "slice_by_index": (lambda m, x: m.op("slice_by_index", [5], x=x, begin=[0, 3], end=[0, 8], **WHOLE), X[:, 3:8]),
    "slice_by_size": (lambda m, x: m.op("slice_by_size", [5], x=x, begin=[0, 3], size=[-1, 5]), X[:, 3:8]),
    "tile": (lambda m, x: m.op("tile", [48], x=x, reps=[1, 2]), np.tile(X, (1, 2))),
    "pad": (lambda m, x: m.op("pad", [27], x=x, pad=[1, 2]), np.pad(X, ((0, 0), (1, 2)))),
    "split and concat": (halves, np.hstack([X[:, 12:], 1 / (1 + np.exp(-X[:, :12]))])),
    "topk": (top_three, np.exp(-np.sort(-X)[:, :3])),
    "linear on each head": (lambda m, x: m.op("linear", [2, 3, 5], x=cube(m, x), weight=MATRIX), CUBE @ MATRIX.T),
    "matmul of two activations": (one_head_each, X.reshape(-1, 6, 4) @ X.reshape(-1, 6, 4).swapaxes(1, 2)),
    "fp16": (through_fp16, np.square(TABLE.astype(np.float16))),
    "positions": (by_position, X * np.cos(np.arange(COUNT))[:, None]),
    "a large table by position": (
        lambda m, _: m.op("gather", [4000], x=Data(LARGE, blob=True), indices=m.positions),
        LARGE,
    ),
}


def model_of(tmp_path, build_case):
    m = Model()
    y = build_case(m, m.embed(TABLE))
    return m.write(tmp_path, m.pick(m.reshape(y, math.prod(y.shape[1:])), named="y"))


def assert_near(found, expected):
    """The errors are at most 3e-7 of the largest value."""
    expected = np.reshape(expected, (COUNT, -1))
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.threads
@pytest.mark.parametrize("name", ROWWISE)
def test_it_runs_with_the_same_bits_however_the_work_is_cut(build, tmp_path, name):
    build_case, expected = ROWWISE[name]
    path = model_of(tmp_path, build_case)
    whole = steps(build, path, COUNT, "y", threads=3)
    assert_near(whole, expected)
    assert np.array_equal(steps(build, path, COUNT, "y", chunk=1), whole)
    assert np.array_equal(steps(build, path, COUNT, "y", threads=2, chunk=9), whole)


@pytest.mark.parametrize("name", ROWWISE)
def test_it_runs_on_mlx(build, mlx, tmp_path, name):
    build_case, expected = ROWWISE[name]
    assert_near(steps(build, model_of(tmp_path, build_case), COUNT, "y", backend="mlx", chunk=9), expected)


def less_the_mean_of_the_step(m, x):
    return m.like("sub", x, x=x, y=m.main.op("reduce_mean", ("fp32", [24]), x=x, axes=[0]))


ACROSS_ROWS = {
    "softmax": lambda m, x: m.like("softmax", x, x=x, axis=0),
    "cumsum": lambda m, x: m.like("cumsum", x, x=x),
    "layer_norm": lambda m, x: m.like("layer_norm", x, x=x),
    "l2_norm": lambda m, x: m.op("l2_norm", [2, 12], x=m.reshape(x, 2, 12)),
    "gather": lambda m, x: m.like("gather", x, x=x, indices=m.positions),
    "reduce_mean": less_the_mean_of_the_step,
}


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_one_that_would_mix_tokens_is_refused_by_name(build, tmp_path, name):
    message = drive(build, "plan", model_of(tmp_path, ACROSS_ROWS[name]), "exact", status=1)
    assert f"the cpu backend cannot run {name} " in message
    assert "row" in message


def test_a_token_cannot_learn_its_place_in_the_step(build, tmp_path):
    m = Model()
    place = m.op("expand_dims", [1], rows=R, x=m.op("cast", [], rows=R, x=m.rows, dtype="fp32"), axes=[1])
    assert "the input rows serves only to gather" in drive(build, "plan", m.write(tmp_path, place), "exact", status=1)


def test_a_failure_in_a_row_ends_the_step(build, tmp_path):
    path = model_of(tmp_path, lambda m, _: m.op("gather", [24], x=TABLE[:7], indices=m.positions))
    assert steps(build, path, 7, "y").shape == (7, 24)
    assert "7" in drive(build, "steps", path, "cpu", 3, COUNT, COUNT, "y", status=1)


def test_logits_are_one_output_among_others(build, tmp_path):
    m = Model()
    hidden = m.pick(m.embed(TABLE), named="hidden")
    path = m.write(tmp_path, hidden, m.op("tanh", [24], rows=R, x=hidden, named="logits"))
    assert_near(steps(build, path, COUNT, "hidden"), np.hstack([np.tanh(X), X]))
    assert "no output named pooled" in drive(build, "steps", path, "cpu", 1, 1, 1, "pooled", status=1)


def test_state_that_steps_do_not_keep_is_refused_by_name(build, tmp_path):
    m = Model()
    path = m.write(tmp_path, m.pick(m.layer(m.embed(TABLE), kind="window(4)")))
    assert "cannot run attention" in drive(build, "plan", path, "exact", status=1)
    assert "only paged state" in drive(build, "plan", path, "exact", status=1)
