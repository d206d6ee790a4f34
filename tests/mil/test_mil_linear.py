"""linear and matmul by a constant matrix, which run on a language model's kernels, against NumPy in fp64."""

import itertools

import numpy as np
import pytest
from sheet import Sheet

from support.mil_text import Data, dtype_of
from support.programs import evaluate

# On the integer kernels, and with so many that a processor without dot products dequantises instead.
FEW, MANY = 5, 70


def quantised(s, dtype, shape, blocks, offset=None, floats=np.float16, scales=(0.002, 0.02)):
    """The weight as a value, and as the program declares it. `offset` is None, "codes" or "floats"."""
    bits, signed = int(dtype[-1]), dtype[0] == "i"
    low = -(2 ** (bits - 1)) if signed else 0

    def codes(size):
        return s.array(size, np.int8 if signed else np.uint8, low, low + 2**bits - 1)

    def spread(table):
        return np.kron(table, np.ones((shape[0] // blocks[0], shape[1] // blocks[1])))

    data, scale = codes(shape), s.array(blocks, floats, *scales)
    shift = {None: np.zeros(blocks), "codes": codes(blocks), "floats": s.array(blocks, floats)}[offset]
    value = s.main.op(
        "constexpr_blockwise_shift_scale",
        (dtype_of(scale), shape),
        data=Data(data, dtype, blob=True),
        scale=Data(scale, blob=True),
        offset=offset and Data(shift, dtype if offset == "codes" else None, blob=True),
    )
    with np.errstate(over="ignore"):
        return value, (spread(scale) * (data - spread(shift))).astype(floats)


def product(x, weights):
    with np.errstate(all="ignore"):
        return x.astype(float) @ weights.astype(float).T


def check(s, value, weights, rows, turned=False):
    """`turned` weights have a column for each output."""
    weights = weights.T if turned else weights
    x = s.array((*rows, weights.shape[1]), weights.dtype.type)
    if turned:
        s.check("matmul", product(x, weights).astype(x.dtype), 1e-5, x=s.computed(x), y=value)
        return
    bias = s.pick(None, s.array(len(weights), x.dtype.type))
    expected = product(x, weights) + (0 if bias is None else bias)
    s.check("linear", expected.astype(x.dtype), 1e-5, x=s.computed(x), weight=value, bias=bias)


def floats(s):
    shapes = [(32, 32), (94, 300), (320, 128)]
    for dtype, shape, rows in itertools.product((np.float32, np.float16), shapes, [(1,), (3,), (2, 7), (MANY,)]):
        weights = s.array(shape, dtype)
        check(s, s.constant(weights), weights, rows, turned=s.flag())
    for dtype in (np.float32, np.float16):
        weights = s.array((63, 31), np.float16).astype(dtype)
        value = s.constant(weights)
        for turned in (False, False, True):
            check(s, value, weights, (3, 401), turned)


def blockwise(s):
    forms = [((40, 1152), (40, 36)), ((40, 1152), (8, 3)), ((96, 77), (96, 1)), ((64, 600), (1, 1))]
    for dtype, (shape, blocks) in itertools.product(("int4", "uint4", "int8", "uint8"), forms):
        value, weights = quantised(s, dtype, shape, blocks, s.pick(None, "codes", "floats"))
        for rows in (1, FEW, MANY):
            check(s, value, weights, (rows,))
        value, weights = quantised(s, dtype, shape[::-1], blocks[::-1], s.pick(None, "codes"))
        check(s, value, weights, (FEW,), turned=True)


def affine(s):
    for dtype, axis, turned in itertools.product((np.int8, np.uint8), (0, -1), (False, True)):
        limits, along = np.iinfo(dtype), (64, 96)[axis]
        data = s.array((64, 96), dtype, limits.min, limits.max)
        scale = s.array(s.pick((), along), np.float16, 0.002, 0.02)
        zero = s.array(s.pick((), along), dtype, limits.min, limits.max)
        table = (-1, 1) if axis == 0 else (1, -1)
        weights = (scale.reshape(table) * (data.astype(float) - zero.reshape(table))).astype(np.float16)
        arguments = {"quantized_data": Data(data, blob=True), "scale": scale, "zero_point": zero, "axis": axis}
        value = s.main.op("constexpr_affine_dequantize", ("fp16", (64, 96)), **arguments)
        check(s, value, weights, (FEW,), turned)


def scale_bias(s):
    for bits, group in itertools.product((1, 2, 3, 4, 5, 6, 8), (32, 128)):
        data = s.array((33, 256), np.uint8, 0, 2**bits - 1)
        scale = s.array((33, 256 // group), np.float16, 0.002, 0.02)
        bias = (-scale * s.array(scale.shape, np.float16, 0.3, 0.7) * 2**bits).astype(np.float16)
        weights = (scale.repeat(group, 1) * data.astype(float) + bias.repeat(group, 1)).astype(np.float16)
        codes = Data(data, f"uint{bits}")
        value = s.main.op("constexpr_scale_bias", ("fp16", data.shape), data=codes, scale=scale, bias=bias)
        check(s, value, weights, (FEW,))
        check(s, value, weights, (MANY,))


def expanded(s):
    """Those whose codes are not kept: fp32 is held to its own tolerance, and panels have no groups of 16 or 48."""
    for blocks, dtype in [((64, 3), np.float32), ((64, 6), np.float16), ((64, 2), np.float16)]:
        check(s, *quantised(s, "int4", (64, 96), blocks, "codes", dtype), (FEW,))


@pytest.mark.threads
@pytest.mark.parametrize("forms", [floats, blockwise, affine, scale_bias, expanded])
def test_a_constant_matrix_multiplies_as_declared_on_any_threads(anneal, tmp_path, forms):
    sheet = Sheet(3, flexible=forms is floats)
    forms(sheet)
    path = sheet.program.write(tmp_path)
    sheet.verify(anneal, path, "--threads=3")
    sheet.verify(anneal, path, "--threads=1", "--verbatim", ANNEAL_KERNELS="portable")
    one, several = (evaluate(anneal, path, sheet.inputs, f"--threads={threads}") for threads in (1, 4))
    assert all(one[name].tobytes() == several[name].tobytes() for name in one)


def multiplied(anneal, folder, s, value, x):
    s.main.outputs = [s.main.op("linear", ("fp16", (len(x), value.shape[0])), named="y", x=s.fed(x), weight=value)]
    return evaluate(anneal, s.program.write(folder), s.inputs)["y"]


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("every", [2, 9, 256])
def test_huge_activations_do_not_drown_the_others(anneal, tmp_path, offset, every):
    """The huge ones meet weights of zero, so the results come from the small ones alone."""
    s = Sheet(every)
    data, x = s.array((64, 256), np.int8, -8, 7), s.array((FEW, 256), np.float16)
    data[:, ::every], x[:, ::every] = offset, s.array(x[:, ::every].shape, np.float16, 5000, 60000)
    scale = s.array((64, 4), np.float16, 0.002, 0.02)
    shift = Data(np.full(scale.shape, offset), "int4")
    value = s.main.op(
        "constexpr_blockwise_shift_scale", ("fp16", data.shape), data=Data(data, "int4"), scale=scale, offset=shift
    )
    expected = product(x, (scale.repeat(64, 1) * (data - offset)).astype(np.float16))
    np.testing.assert_allclose(multiplied(anneal, tmp_path, s, value, x), expected, 0, 1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("rows", [FEW, MANY])
@pytest.mark.parametrize(("dtype", "offset"), [("int4", None), ("uint8", "codes")])
def test_outliers_count_and_what_is_not_finite_spreads_as_in_a_plain_sum(anneal, tmp_path, rows, dtype, offset):
    s = Sheet(rows)
    value, weights = quantised(s, dtype, (96, 160), (96, 5), offset)
    x = s.array((rows, 160), np.float16)
    x[0, 7], x[1, 40], x[2, [3, 150]], x[3, ::13] = np.inf, np.nan, (np.inf, -np.inf), 900
    found = multiplied(anneal, tmp_path, s, value, x)
    with np.errstate(invalid="ignore"):
        expected = (x.astype(float)[:, None] * weights.astype(float)).sum(-1)
    np.testing.assert_array_equal(found[:3], expected[:3])
    for row in range(3, rows):
        np.testing.assert_allclose(found[row], expected[row], 0, 1e-3 * np.abs(expected[row]).max())


def test_a_weight_that_overflows_its_type_is_infinite(anneal, tmp_path):
    s = Sheet(0)
    value, weights = quantised(s, "int8", (32, 32), (32, 1), scales=(600, 700))
    x = np.full((1, 32), 2**-14, np.float16)
    assert np.isinf(weights).any(1).all()
    assert not np.isfinite(multiplied(anneal, tmp_path, s, value, x)).any()
