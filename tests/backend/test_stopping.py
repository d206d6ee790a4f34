"""The CPU can be stopped within any operation, and cutting an operation up changes no result."""

import json
import subprocess
from math import isqrt

import numpy as np
import pytest

from support.long_programs import cases, f32, of, one, pool, pools_of_constants
from support.serving import text_of


def quantised(n):
    """Linears of about n int8 weights, which a table of vectors makes from a little text."""
    side = isqrt(n)
    indices = f"{of('uint1', side, 1)}({[[i % 2] for i in range(side)]})"
    table = f"{of('int8', 1, 1, 2, side)}({[[[[1] * side, [-2] * side]]]})"
    weights = f"""{of("int8", side, side)} q = constexpr_lut_to_dense(indices = {indices}, lut = {table},
        vector_axis = int32(1));
    {of("fp16", side, side)} w = constexpr_blockwise_shift_scale(data = q, scale = {of("fp16", 1, 1)}([[0.5]]));"""
    return {
        f"weights as codes, {rows} rows": text_of(
            f"{of('fp16', rows, side)} x", f"{weights} {of('fp16', rows, side)} y = matmul(x = x, y = w);"
        )
        for rows in (8, 64)
    }


CASES = cases(1 << 22) | quantised(1 << 22)


def drive(build, tmp_path, text, threads=1, tries=1):
    (tmp_path / "model.mil").write_text(text)
    command = [build / "tests/backend/drive_stopping", tmp_path / "model.mil", str(threads), str(tries)]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def least_share(reports, stage):
    """Of the time that passed with no look. A share is the same on any machine, and the best try has no hiccup."""
    return min(each["longest_s"] / each["total_s"] for each in reports if each["stage"] == stage)


@pytest.mark.heavy
@pytest.mark.parametrize("name", CASES)
def test_no_operation_goes_long_without_a_look(build, tmp_path, name):
    reports = drive(build, tmp_path, CASES[name], tries=3)
    assert least_share(reports, "evaluate") < 0.25, reports
    assert not name.startswith("weights") or least_share(reports, "compile") < 0.25, reports


@pytest.mark.threads
def test_a_stop_anywhere_leaves_the_program_as_it_was(build, tmp_path):
    """The driver stops each at several places, and compares the next results with the first."""
    for text in (cases(1 << 18) | quantised(1 << 18)).values():
        assert len([each for each in drive(build, tmp_path, text, threads=2) if each["stage"] == "stop"]) == 4


def run(anneal, tmp_path, text, *options, **inputs):
    (tmp_path / "model.mil").write_text(text)
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    given = [f"--input={name}={tmp_path / name}.npy" for name in inputs]
    command = [anneal, "mil", "run", tmp_path / "model.mil", "--backend=cpu", "--json", *given, *options]
    output = json.loads(subprocess.check_output(command, timeout=100))["outputs"][0]
    return np.reshape(output["values"], output["shape"])


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_a_product_too_deep_for_one_call_is_summed_whole_and_rounded_once(anneal, tmp_path, dtype):
    k, kind = 530_001, np.float32 if dtype == "fp32" else np.float16
    x, w, bias = whole_numbers(3, k, dtype=kind), whole_numbers(2, k, dtype=kind) / 4, np.array([5, -7], kind)
    text = one(
        {"x": of(dtype, 3, k), "w": of(dtype, 2, k), "b": of(dtype, 2)},
        of(dtype, 3, 2),
        "linear(x = x, weight = w, bias = b)",
    )
    expected = (x.astype(np.float64) @ w.T.astype(np.float64) + bias).astype(kind)
    assert np.array_equal(run(anneal, tmp_path, text, x=x, w=w, b=bias), expected)


@pytest.mark.parametrize(("height", "width"), [(800, 700), (80_000, 7)])
def test_a_window_too_long_for_one_call(anneal, tmp_path, height, width):
    x, w = whole_numbers(1, 1, height, width + 1), whole_numbers(1, 1, height, width)
    windows = np.stack([x[0, 0, :, :-1], x[0, 0, :, 1:]])
    text = one({"x": f32(*x.shape), "w": f32(*w.shape)}, f32(1, 1, 1, 2), "conv(x = x, weight = w)")
    assert np.array_equal(run(anneal, tmp_path, text, x=x, w=w).ravel(), (windows * w[0]).sum((1, 2)))
    text = one({"x": f32(*x.shape)}, f32(1, 1, 1, 2), pool("avg_pool", height, width))
    assert run(anneal, tmp_path, text, x=x).ravel() == pytest.approx(windows.mean((1, 2), np.float64), rel=1e-6)


def test_rows_longer_than_a_stretch(anneal, tmp_path):
    n = 40_003
    x = np.random.default_rng(1).normal(size=(2, n)).astype(np.float32)
    wide, last = x.astype(np.float64), "axes = tensor<int32, [1]>([1])"
    for call, expected in {
        "softmax(x = x)": np.exp(wide) / np.exp(wide).sum(1, keepdims=True),
        f"layer_norm(x = x, {last})": (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5),
        f"reduce_sum(x = x, {last})": wide.sum(1),
        f"reduce_max(x = x, {last})": wide.max(1),
        "gather(x = x, indices = tensor<int32, [2]>([1, 0]))": wide[::-1],
        "concat(values = (x, x), axis = int32(1))": np.hstack([wide, wide]),
    }.items():
        found = run(anneal, tmp_path, one({"x": f32(2, n)}, f32(*expected.shape), call), x=x)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6, err_msg=call)


def test_what_is_too_much_work_to_fold_still_runs(anneal, build, tmp_path):
    """Each pool is within the budget for one operation, and together they are half as much again as the whole."""
    text = pools_of_constants(96, 32, count=12)
    assert run(anneal, tmp_path, text, x=np.array([1, 2], np.float32)) == 3 + sum(range(1, 13))


@pytest.mark.heavy
def test_many_medium_folds_share_one_budget(build, tmp_path):
    looks = {each["stage"]: each["looks"] for each in drive(build, tmp_path, pools_of_constants(96, 32, count=16))}
    assert 0.5 < looks["evaluate"] / looks["compile"] < 2, "seven should be folded, and nine left"
