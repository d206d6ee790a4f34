"""For each operation, one random use of it and the result by NumPy in double precision."""

import math
from functools import partial

import numpy as np

INTEGERS = (np.int32, np.int16, np.int8, np.uint8, np.uint16)
erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def any_array(s, shape):
    return s.array(shape, s.pick(np.float32, np.float16, np.int32, np.bool_), -50, 50)


def some_axis(s, rank):
    return s.number(-rank, rank - 1)


def narrowed(s, shape):
    """A shape that broadcasts to this one."""
    return tuple(s.pick(size, size, 1) for size in shape)[s.number(0, len(shape)) if s.flag() else 0 :]


# ---- Elementwise ----

UNARY = {"abs": np.abs, "ceil": np.ceil, "cos": np.cos, "erf": erf, "exp": np.exp, "exp2": np.exp2, "floor": np.floor}
UNARY |= {"identity": lambda x: x, "relu": lambda x: np.maximum(x, 0), "relu6": lambda x: np.clip(x, 0, 6)}
UNARY |= {"round": np.round, "sigmoid": sigmoid, "sign": np.sign, "silu": lambda x: x * sigmoid(x), "sin": np.sin}
UNARY |= {"square": np.square, "tanh": np.tanh, "sqrt": np.sqrt}
WITH_EPSILON = {"log": (np.log, 1e-45), "rsqrt": (lambda x: x**-0.5, 1e-12), "inverse": (lambda x: 1 / x, 1e-4)}
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}
COMPARING = {
    name: getattr(np, name) for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
}
GELU = {
    "EXACT": lambda x: 0.5 * x * (1 + erf(x / 2**0.5)),
    "TANH_APPROXIMATION": lambda x: 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "SIGMOID_APPROXIMATION": lambda x: x * sigmoid(1.702 * x),
}


def unary(name, s):
    x = s.array(s.shape(), None, 0 if name == "sqrt" else -8, 8)
    if name == "round":
        x = np.asarray(np.round(x * 2) / 2, x.dtype)
    s.check(name, np.asarray(UNARY[name](x.astype(float)), x.dtype), x=s.operand(x))


def with_epsilon(name, s):
    (function, usual), x = WITH_EPSILON[name], s.array(s.shape(), None, 0.01, 50)
    epsilon = s.pick(None, x.dtype.type(0.25))
    result = function(x.astype(float) + float(epsilon or x.dtype.type(usual)))
    s.check(name, np.asarray(result, x.dtype), x=s.operand(x), epsilon=epsilon)


def gelu(s):
    x, mode = s.array(s.shape(), None, -6, 6), s.pick(None, *GELU)
    s.check("gelu", np.asarray(GELU[mode or "EXACT"](x.astype(float)), x.dtype), x=s.operand(x), mode=mode)


def leaky_relu(s):
    x = s.array(s.shape())
    s.check("leaky_relu", np.where(x < 0, x * x.dtype.type(0.25), x), x=s.operand(x), alpha=x.dtype.type(0.25))


def sigmoid_hard(s):
    x = s.array(s.shape(), np.float32)
    s.check("sigmoid_hard", np.clip(x * np.float32(0.2) + np.float32(0.5), 0, 1), x=s.operand(x))


def clip(s):
    x = s.array(s.shape())
    low, high = (x.dtype.type(s.pick(*bounds)) for bounds in ((-1, 0.5, -np.inf), (1.5, np.inf)))
    value = s.operand(x)
    if s.flag():
        value, x = s.main.op("relu", s.declared(x), x=value), np.maximum(x, 0)
    s.check("clip", np.clip(x, low, high), x=value, alpha=low, beta=high)


def pair(s, dtype, low=-9, high=9):
    shape = s.shape()
    return (s.array(narrowed(s, shape), dtype, low, high) for _ in range(2))


def binary(name, s):
    x, y = pair(s, s.pick(np.float32, np.float16, np.int32))
    s.check(name, BINARY[name](x, y), x=s.operand(x), y=s.operand(y))


def dividing(name, s):
    dtype = s.pick(np.float32, np.float16, *(() if name == "real_div" else (np.int32,)))
    x, y = (np.asarray(each, dtype) for each in pair(s, np.int32, -40, 40))
    y = np.where(y == 0, dtype(7), y)
    function = {"real_div": np.divide, "floor_div": np.floor_divide, "mod": np.mod}[name]
    s.check(name, function(x, y), x=s.operand(x), y=s.operand(y))


def power(s):
    x, y = pair(s, s.pick(np.float32, np.float16), 0.2, 3)
    if s.flag():
        y = np.asarray(s.pick(2, 3, 0.5, -0.5, -1, 1), x.dtype)
    s.check("pow", np.asarray(x.astype(float) ** y, x.dtype), x=s.operand(x), y=s.operand(y) if y.ndim else y)


def comparing(name, s):
    dtype = s.pick(np.float32, np.float16, np.int32)
    x, y = (np.asarray(each, dtype) for each in pair(s, np.int32, -2, 2))
    s.check(name, COMPARING[name](x, y), x=s.operand(x), y=s.operand(y))


def logical(name, s):
    arrays = dict(zip("x" if name == "logical_not" else "xy", pair(s, np.bool_), strict=False))
    s.check(name, getattr(np, name)(*arrays.values()), **{key: s.operand(each) for key, each in arrays.items()})


def select(s):
    a, b = pair(s, s.pick(np.float32, np.float16, np.int32))
    cond = s.array(narrowed(s, np.broadcast_shapes(a.shape, b.shape)), np.bool_)
    s.check("select", np.where(cond, a, b), cond=s.operand(cond), a=s.operand(a), b=s.operand(b))


def cast(s):
    """Through a short integer too, which an older opset's inputs and outputs cannot be."""
    x = s.array(s.shape(), s.pick(np.float32, np.float16, np.int32, np.bool_), -300, 300)
    value = s.operand(x)
    for dtype in (
        s.pick(*INTEGERS, np.float16, np.float32, np.bool_),
        s.pick(np.float32, np.float16, np.int32, np.bool_),
    ):
        x = (x.astype(np.int64) if dtype in INTEGERS else x).astype(dtype) if np.isfinite(x).all() else x
        value = s.main.op("cast", s.declared(x), x=value, dtype=s.declared(x)[0])
    s.expect(value, x)


def chain(s):
    """A tree that the backend runs as one loop, in which every operation still rounds to its type."""
    shape, dtype = s.shape(1) + (s.pick(1, 40),), s.pick(np.float32, np.float16)
    stack = [(s.computed(x), x) for x in (s.array(s.pick(shape, narrowed(s, shape)), dtype, -1, 1) for _ in range(12))]
    while len(stack) > 1:
        (left, x), (right, y) = stack.pop(s.number(0, len(stack) - 1)), stack.pop()
        name = s.pick(*BINARY)
        result = np.asarray(BINARY[name](x, y))
        stack.append((s.main.op(name, s.declared(result), x=left, y=right), result))
    s.expect(*stack[0])


def quantization(s):
    x, integers = s.array(s.shape(1), None, -20, 20), s.pick(np.int8, np.uint8)
    axis = s.pick(None, some_axis(s, x.ndim))
    shape = () if axis is None else (x.shape[axis],)
    scale, zero = s.array(shape, x.dtype.type, 0.05, 0.4), s.pick(None, s.array(shape, integers, -9, 60))
    spread = [1] * x.ndim
    spread[axis or 0] = -1
    step, offset = scale.reshape(spread), 0 if zero is None else zero.reshape(spread).astype(int)
    codes = np.clip(np.round(x / step).astype(int) + offset, np.iinfo(integers).min, np.iinfo(integers).max)
    shared = {"scale": scale, "zero_point": zero, "axis": axis}
    kind = s.declared(codes.astype(integers))
    value = s.main.op("quantize", kind, input=s.operand(x), output_dtype=kind[0], **shared)
    s.expect(s.main.op("cast", ("int32", kind[1]), x=value, dtype="int32"), codes.astype(np.int32))
    source = s.pick(value, s.main.const(codes.astype(integers), blob=True))
    s.check("dequantize", ((codes - offset) * step.astype(float)).astype(x.dtype), input=source, **shared)


# ---- Shapes ----


def reshape(s):
    x = any_array(s, s.shape())
    shape = [int(size) for size in s.random.permutation(x.shape)] + [1] * s.number(0 if x.ndim else 1, 1)
    if len(shape) > 2 and s.flag():
        shape[:2] = [shape[0] * shape[1]]
    result = x.reshape(shape)
    if x.ndim and shape[-1] == x.shape[-1] and (len(shape) == x.ndim or not s.flexible):
        shape[-1] = 0
    shape[0] = s.pick(shape[0], -1)
    s.check("reshape", result, x=s.operand(x), shape=s.sizes(shape))


def squeeze(s):
    x = any_array(s, s.shape(1))
    axes = sorted({some_axis(s, x.ndim + 1) % (x.ndim + 1)})
    wide = np.expand_dims(x, axes)
    value = s.check("expand_dims", wide, x=s.operand(x), axes=[axis - s.pick(0, wide.ndim) for axis in axes])
    s.check("squeeze", x, x=value, axes=axes)
    s.check("squeeze", wide.squeeze(), x=s.fed(wide, exact=True))


def transpose(s):
    x = any_array(s, s.shape(1, 5))
    perm = s.random.permutation(x.ndim)
    s.check("transpose", x.transpose(perm), x=s.operand(x), perm=perm - s.pick(0, x.ndim))


def random_slice(s, x, steps):
    index, arguments = [], {key: [] for key in ("begin", "end", "stride", "begin_mask", "end_mask", "squeeze_mask")}
    for size in x.shape:
        squeezed = s.number(0, 4) == 0
        begin = some_axis(s, size) if squeezed else s.number(-size - 1, size)
        numbers = begin, s.number(-size - 1, size + 1), s.pick(*steps), not squeezed and s.flag(), s.flag(), squeezed
        for each, number in zip(arguments.values(), numbers, strict=True):
            each.append(number)
        index.append(
            begin if squeezed else slice(None if numbers[3] else begin, None if numbers[4] else numbers[1], numbers[2])
        )
    return tuple(index), arguments | {key: s.sizes(arguments[key]) for key in ("begin", "end")}


def slice_by_index(s):
    x = any_array(s, s.shape(1))
    index, arguments = random_slice(s, x, (1, 1, 2, 3, -1, -2))
    s.check("slice_by_index", x[index], x=s.operand(x), **arguments)


def slice_update(s):
    x = any_array(s, s.shape(1))
    index, arguments = random_slice(s, x, (1, 2, -1) if s.flexible else (1,))
    update, result = s.array(x[index].shape, x.dtype.type, 60, 99), x.copy()
    result[index] = update
    s.check("slice_update", result, x=s.operand(x), update=s.fed(update), **arguments)


def slice_by_size(s):
    x = any_array(s, s.shape(1))
    begin = [s.number(0, size - 1) for size in x.shape]
    sizes = [s.pick(-1, s.number(1, size - start)) for size, start in zip(x.shape, begin, strict=True)]
    result = x[
        tuple(slice(start, None if size < 0 else start + size) for start, size in zip(begin, sizes, strict=True))
    ]
    begin = [start - s.pick(0, size) for start, size in zip(begin, x.shape, strict=True)]
    s.check("slice_by_size", result, x=s.operand(x), begin=s.sizes(begin), size=s.sizes(sizes))


def concat(s):
    first, interleave = any_array(s, s.shape(1)), s.flag()
    axis, parts = some_axis(s, first.ndim), [first]
    for _ in range(s.number(0, 3)):
        shape = list(first.shape)
        shape[axis] = shape[axis] if interleave else s.number(0, 6)
        parts.append(s.array(shape, first.dtype.type))
    result = np.concatenate(parts, axis)
    if interleave:
        result = np.stack(parts, axis % first.ndim + 1).reshape(result.shape)
    s.check("concat", result, values=tuple(map(s.operand, parts)), axis=axis, interleave=interleave)


def stack(s):
    first = any_array(s, s.shape())
    parts, axis = (
        [first] + [s.array(first.shape, first.dtype.type) for _ in range(s.number(0, 2))],
        some_axis(s, first.ndim + 1),
    )
    s.check("stack", np.stack(parts, axis), values=tuple(map(s.operand, parts)), axis=axis)


def split(s):
    shape, even = list(s.shape(1)), s.flag()
    axis, sizes = some_axis(s, len(shape)), [s.number(1, 4) for _ in range(s.number(1, 4))]
    sizes = [sizes[0]] * len(sizes) if even else sizes
    shape[axis] = sum(sizes)
    x, how = any_array(s, shape), {"num_splits": len(sizes)} if even else {"split_sizes": s.sizes(sizes)}
    s.check("split", np.split(x, np.cumsum(sizes)[:-1], axis), x=s.operand(x), axis=axis, **how)


def pad(s):
    x, mode = s.array(s.shape(1)), s.pick("constant", "reflect", "replicate")
    padded = x.shape[s.number(0, x.ndim - 1) :]
    pairs = [[s.number(0, min(3, size - 1) if mode == "reflect" else 3) for _ in range(2)] for size in padded]
    how = {"constant_values": 1.5} if mode == "constant" else {"mode": "edge" if mode == "replicate" else mode}
    result = np.pad(x, [[0, 0]] * (x.ndim - len(pairs)) + pairs, **how)
    s.check("pad", result, x=s.operand(x), pad=s.sizes(np.ravel(pairs)), mode=mode, constant_val=x.dtype.type(1.5))


def tile(s):
    x = any_array(s, s.shape(1))
    times = [s.number(1, 3) for _ in x.shape]
    s.check("tile", np.tile(x, times), x=s.operand(x), reps=s.sizes(times))


def gather(s):
    x = any_array(s, s.shape(1))
    axis = s.number(0, x.ndim - 1)
    batch, low = s.number(0, axis), -x.shape[axis] if s.main.opset < 17 else 0
    indices = s.array(x.shape[:batch] + s.shape(0, 2), np.int32, low, x.shape[axis] - 1)
    items = [np.take(x[i], indices[i], axis - batch) for i in np.ndindex(x.shape[:batch])]
    result = np.reshape(items, x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :])
    checked = s.pick(None, True) if s.main.opset >= 17 else None
    s.check(
        "gather",
        result,
        x=s.operand(x),
        indices=s.operand(indices),
        axis=axis,
        batch_dims=batch,
        validate_indices=checked,
    )


def gather_along_axis(s):
    x = any_array(s, s.shape(1))
    axis, shape = some_axis(s, x.ndim), list(x.shape)
    shape[axis] = s.number(1, 6)
    indices = s.array(shape, np.int32, -x.shape[axis] if s.main.opset < 17 else 0, x.shape[axis] - 1)
    s.check(
        "gather_along_axis", np.take_along_axis(x, indices, axis), x=s.operand(x), indices=s.operand(indices), axis=axis
    )


def fill(s):
    x, value = any_array(s, s.shape(1)), any_array(s, ())
    shape = s.check("shape", np.array(x.shape, np.int32), x=s.operand(x))
    s.check("fill", np.full(x.shape, value), shape=shape, value=s.operand(value))
    s.check("fill_like", np.full(x.shape, value), ref_tensor=s.operand(x), value=value)


def range_1d(s):
    dtype = s.pick(np.int32, np.float32)
    numbers = {
        "start": s.number(-9, 9),
        "end": s.number(-30, 30),
        "step": s.pick(1, 3, -2) * (1 if dtype is np.int32 else 0.25),
    }
    arguments = {key: s.operand(np.asarray(number, dtype)) for key, number in numbers.items()}
    s.check("range_1d", np.arange(*numbers.values(), dtype=dtype), **arguments)


# ---- Along axes ----

REDUCING = {"reduce_sum": np.sum, "reduce_mean": np.mean, "reduce_max": np.max, "reduce_min": np.min}
REDUCING["reduce_l2_norm"] = lambda x, **how: np.sqrt(np.sum(x * x, **how))


def some_axes(s, rank):
    return [int(axis) - s.pick(0, rank) for axis in sorted(s.random.permutation(rank)[: s.number(1, rank)])]


def reducing(name, s):
    integers = (np.int32,) if name in ("reduce_sum", "reduce_max", "reduce_min") else ()
    x, keep = s.array(s.shape(1), s.pick(np.float32, np.float16, *integers)), s.flag()
    axes = s.pick(None, some_axes(s, x.ndim))
    result = REDUCING[name](x.astype(float), axis=axes and tuple(axes), keepdims=keep)
    s.check(name, np.asarray(result, x.dtype), x=s.operand(x), axes=axes, keep_dims=keep)


def distinct(s):
    shape = s.shape(1, 3)
    return (s.random.permutation(math.prod(shape)) - 9).reshape(shape).astype(s.pick(np.float32, np.float16, np.int32))


def picking(name, s):
    x, keep = distinct(s), s.flag()
    axis = s.pick(None, some_axis(s, x.ndim))
    result = getattr(np, name[7:])(x, -1 if axis is None else axis, keepdims=keep)
    s.check(
        name,
        np.asarray(result, np.int32),
        x=s.operand(x),
        axis=axis,
        keep_dims=keep,
        output_dtype=s.pick(None, "int32"),
    )


def topk(s):
    x, ascending = distinct(s), s.flag()
    axis = some_axis(s, x.ndim)
    k = s.number(1, x.shape[axis])
    indices = np.take(np.argsort(x if ascending else -x, axis), range(k), axis).astype(np.int32)
    results = [np.take_along_axis(x, indices, axis), indices][: s.number(1, 2)]
    s.check(
        "topk", results, x=s.operand(x), k=s.sizes(k), axis=axis, ascending=ascending, return_indices=len(results) == 2
    )


def cumsum(s):
    x, exclusive, reverse = s.array(s.shape(1), s.pick(np.float32, np.float16, np.int32)), s.flag(), s.flag()
    axis, turn = some_axis(s, x.ndim), np.flip if reverse else lambda array, _: array
    result = turn(np.cumsum(turn(x.astype(float), axis), axis), axis) - exclusive * x.astype(float)
    s.check("cumsum", result.astype(x.dtype), x=s.operand(x), axis=axis, exclusive=exclusive, reverse=reverse)


def softmax(s):
    x = s.array(s.shape(1), None, 80, 99)
    axis = s.pick(None, some_axis(s, x.ndim))
    along = -1 if axis is None else axis
    if x.shape[along] > 1:
        np.moveaxis(x, along, 0)[0] = -np.inf
    weights = np.exp(x.astype(float))
    s.check("softmax", (weights / weights.sum(along, keepdims=True)).astype(x.dtype), x=s.operand(x), axis=axis)


def standardised(x, axes, epsilon):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def affine(s, x, normal, shape, spread):
    """The result with an optional gamma and beta, and those as arguments. They may be of the other float type."""
    gamma, beta = (s.pick(None, s.array(shape, s.pick(x.dtype.type, np.float16))) for _ in range(2))
    result = normal * (1 if gamma is None else gamma.reshape(spread)) + (0 if beta is None else beta.reshape(spread))
    return result.astype(x.dtype), {
        key: s.constant(each) for key, each in {"gamma": gamma, "beta": beta}.items() if each is not None
    }


def layer_norm(s):
    x = s.array(s.shape(1))
    axes = s.pick(None, some_axes(s, x.ndim))
    chosen = tuple(sorted(axis % x.ndim for axis in axes or range(x.ndim)))
    spread = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    result, arguments = affine(s, x, standardised(x, chosen, 0.125), [x.shape[axis] for axis in chosen], spread)
    s.check("layer_norm", result, 1e-5, x=s.operand(x), axes=axes, epsilon=x.dtype.type(0.125), **arguments)


def channel_norm(name, s):
    x = s.array(s.shape(3, 5))
    spread, statistics = (-1,) + (1,) * (x.ndim - 2), {}
    normal = standardised(x, tuple(range(2, x.ndim)), 0.125)
    if name == "batch_norm":
        mean, variance = (s.array(x.shape[1], x.dtype.type, 0, 2) for _ in range(2))
        normal = (x.astype(float) - mean.reshape(spread)) / np.sqrt(variance.reshape(spread).astype(float) + 0.125)
        statistics = {"mean": s.constant(mean), "variance": s.constant(variance)}
    result, arguments = affine(s, x, normal, x.shape[1], spread)
    s.check(name, result, 1e-5, x=s.operand(x), epsilon=x.dtype.type(0.125), **statistics, **arguments)


def l2_norm(s):
    x = s.array(s.shape(3, 5))
    result = x / np.sqrt(np.sum(x.astype(float) ** 2, (-3, -2, -1), keepdims=True) + 1e-6)
    s.check("l2_norm", result.astype(x.dtype), x=s.operand(x))


# ---- Products ----


def side(s):
    return s.pick(1, s.number(2, 20), s.number(21, 140))


def weights(s, array):
    return s.pick(s.constant, s.constant, s.computed)(array)


def linear(s):
    dtype = s.pick(np.float32, np.float16, np.int32)
    x = s.array(s.shape(0, 2) + (side(s),), dtype)
    weight = s.array((side(s), x.shape[-1]), s.pick(dtype, dtype if dtype is np.int32 else np.float16))
    bias = s.pick(None, s.array(len(weight), weight.dtype.type))
    result = x.astype(float) @ weight.T.astype(float) + (0 if bias is None else bias)
    s.check(
        "linear",
        result.astype(dtype),
        1e-5,
        x=s.operand(x),
        weight=weights(s, weight),
        bias=None if bias is None else s.constant(bias),
    )


def matmul(s):
    dtype, batch, k = (
        s.pick(np.float32, np.float16, np.int32),
        tuple(s.number(1, 3) for _ in range(s.number(0, 2))),
        side(s),
    )
    x, y = (s.array(s.pick((k,), *[narrowed(s, batch) + matrix] * 3), dtype) for matrix in ((side(s), k), (k, side(s))))
    result, arguments = np.asarray(x.astype(float) @ y.astype(float), dtype), {}
    for name, array in (("x", x), ("y", y)):
        turned = arguments[f"transpose_{name}"] = s.flag()
        arguments[name] = s.operand(array.swapaxes(-1, -2).copy() if turned and array.ndim > 1 else array)
    s.check("matmul", result, 1e-5, **arguments)


def einsum(s):
    batch, (c, h, w, u) = s.shape(0, 1), (s.number(1, 12) for _ in range(4))
    x = s.array(batch + (c, h, w))
    y, equation = s.array(batch + (w, h, u), x.dtype.type), "nchw,nwhu->nchu" if batch else "abc,cbd->abd"
    result = np.einsum(equation, x.astype(float), y.astype(float)).astype(x.dtype)
    s.check("einsum", result, 1e-5, values=(s.operand(x), s.operand(y)), equation=equation)


CASES = {
    each.__name__: each for each in (gelu, leaky_relu, sigmoid_hard, clip, power, select, cast, chain, quantization)
}
CASES |= {
    each.__name__: each for each in (reshape, squeeze, transpose, slice_by_index, slice_by_size, slice_update, concat)
}
CASES |= {
    each.__name__: each for each in (stack, split, pad, tile, gather, gather_along_axis, fill, range_1d, topk, cumsum)
}
CASES |= {each.__name__: each for each in (softmax, layer_norm, l2_norm, linear, matmul, einsum)}
for family, names in {
    unary: UNARY,
    with_epsilon: WITH_EPSILON,
    binary: BINARY,
    dividing: ("real_div", "floor_div", "mod"),
    comparing: COMPARING,
    logical: ("logical_and", "logical_or", "logical_xor", "logical_not"),
    reducing: REDUCING,
    picking: ("reduce_argmax", "reduce_argmin"),
    channel_norm: ("batch_norm", "instance_norm"),
}.items():
    CASES |= {name: partial(family, name) for name in names}
