"""Programs of one operation, in the shapes that leave it fewest places to stop."""

from math import isqrt

from support.serving import text_of


def of(dtype, *shape):
    return f"tensor<{dtype}, [{', '.join(map(str, shape))}]>"


def f32(*shape):
    return of("fp32", *shape)


def ints(*numbers):
    return f"{of('int32', len(numbers))}({list(numbers)})"


def one(inputs, result, call):
    return text_of(", ".join(f"{kind} {name}" for name, kind in inputs.items()), f"{result} y = {call};")


def pool(op, *kernel, x="x"):
    ones, zeros = ints(*[1] * len(kernel)), ints(*[0, 0] * len(kernel))
    return f'{op}(x = {x}, kernel_sizes = {ints(*kernel)}, strides = {ones}, pad_type = string("valid"), pad = {zeros})'


def expanding(rows, width):
    """A table of vectors turns a few kilobytes of text into `rows` x `width` floats, as `w`."""
    indices = f"{of('uint1', rows, 1)}({[[i % 2] for i in range(rows)]})"
    table = f"{f32(1, 1, 2, width)}({[[[[1] * width, [2] * width]]]})"
    return f"{f32(rows, width)} w = constexpr_lut_to_dense(indices = {indices}, lut = {table}, vector_axis = int32(1));"


def cases(n):
    """By name. Each works on about n elements; n is an even power of two."""
    side, row, half = isqrt(n), {"x": f32(n)}, of("fp16", n)
    image, square, zero = {"x": f32(1, 1, side, side)}, f32(side, side), "axis = int32(0)"
    tall, edge, steps = n // 64, isqrt(n // 32), n // 256
    along = {"softmax": "", "layer_norm": f", axes = {ints(0)}", "cumsum": ""}
    found = {op: one(row, f32(n), f"{op}(x = x{more})") for op, more in along.items()}
    found |= {op: one(row, "fp32", f"{op}(x = x)") for op in ("reduce_sum", "reduce_max", "reduce_l2_norm")}
    found |= {op: one(image, f32(1, 1, side, side), f"{op}(x = x)") for op in ("l2_norm", "instance_norm", "sin")}
    found |= {op: one(image, f32(1, 1, 1, 2), pool(op, side, side - 1)) for op in ("avg_pool", "max_pool")}
    return found | {
        "integer sum": one({"x": of("int32", n)}, "int32", "reduce_sum(x = x)"),
        "argmax": one(row, "int32", f"reduce_argmax(x = x, {zero})"),
        "topk": text_of(
            f"{f32(n // 8)} x", f"{f32(n // 16)} y, {of('int32', n // 16)} at = topk(x = x, k = int32({n // 16}));"
        ),
        "halves": one({"x": half}, half, "identity(x = x)"),
        "bytes": one({"x": of("int8", n)}, of("int8", n), "identity(x = x)"),
        "transpose": one({"x": f32(n // 4, 4)}, f32(4, n // 4), f"transpose(x = x, perm = {ints(1, 0)})"),
        "tile": one({"x": f32(1)}, f32(n), f"tile(x = x, reps = {ints(n)})"),
        "pad": one({"x": f32(1)}, f32(n), f"pad(x = x, pad = {ints(0, n - 1)})"),
        "concat": one(row, f32(2 * n), f"concat(values = (x, x), {zero}, interleave = bool(true))"),
        "range": one({}, f32(n), f"range_1d(start = fp32(0), end = fp32({n}), step = fp32(1))"),
        "gather a row": one({"x": f32(1, n), "i": of("int32", 2)}, f32(2, n), "gather(x = x, indices = i)"),
        "gather along": one(
            {"x": f32(1, n), "i": of("int32", 1, n)}, f32(1, n), "gather_along_axis(x = x, indices = i)"
        ),
        "upsample": one(
            {"x": f32(1, 1, 1, 2)},
            f32(1, 1, 1, n),
            f"upsample_bilinear(x = x, scale_factor_height = int32(1), scale_factor_width = int32({n // 2}))",
        ),
        "state": text_of(f"state<{f32(n)}> s", f"{f32(n)} y = read_state(input = s);"),
        "matmul": one({"x": f32(96, side), "w": square}, f32(96, side), "matmul(x = x, y = w)"),
        "deep matmul": one({"x": f32(6, n // 4), "w": f32(n // 4)}, f32(6), "matmul(x = x, y = w)"),
        "integer matmul": one(
            {"x": of("int32", 4, n // 4), "w": of("int32", n // 4, 1)}, of("int32", 4, 1), "matmul(x = x, y = w)"
        ),
        "small pools": one(image, f32(1, 1, side - 1, side - 1), pool("max_pool", 2, 2)),
        "conv": one(
            {"x": f32(1, 2, side, side // 4), "w": f32(1, 2, side - 3, side // 4 - 3)},
            f32(1, 1, 4, 4),
            "conv(x = x, weight = w)",
        ),
        "depthwise": one(
            {"x": f32(1, 2, n // 2 + 3), "w": f32(2, 1, n // 2)},
            f32(1, 2, 4),
            "conv(x = x, weight = w, groups = int32(2))",
        ),
        "conv_transpose": one(
            {"x": f32(1, 1, 2), "w": f32(1, 1, side)}, f32(1, 1, side + 1), "conv_transpose(x = x, weight = w)"
        ),
        "winograd": text_of(
            f"{f32(1, 32, edge + 2, edge + 2)} x",
            f"{f32(32, 32, 3, 3)} w = fill(shape = {ints(32, 32, 3, 3)}, value = fp32(0.5));"
            f"{f32(1, 32, edge, edge)} y = conv(x = x, weight = w);",
        ),
        "lstm": text_of(
            f"{f32(steps, 1, 1)} x, {f32(1, 4)} h, {f32(16, 1)} a, {f32(16, 4)} b",
            f"{f32(1, 1, 4)} y, {f32(1, 4)} h2, {f32(1, 4)} c2 = "
            "lstm(x = x, initial_h = h, initial_c = h, weight_ih = a, weight_hh = b);",
        ),
        "attention": one(
            {"q": f32(1, side, 8)}, f32(1, side, 8), "scaled_dot_product_attention(query = q, key = q, value = q)"
        ),
        "weights": text_of(
            f"{f32(64, side)} x", f"{expanding(side, side)} {f32(64, side)} y = linear(x = x, weight = w);"
        ),
        "batches": one({"x": f32(tall, 1, 8), "w": f32(tall, 8, 1)}, f32(tall, 1, 1), "matmul(x = x, y = w)"),
    }


def filled(name, kind, *shape):
    """A tensor that depends on the input x, which has two elements, so that nothing folds it."""
    return f"fp32 {name}_each = reduce_sum(x = x); {kind} {name} = fill(shape = {ints(*shape)}, value = {name}_each);"


IMAGE, SQUARE = f32(1, 1, 2048, 2048), f32(8192, 8192)
# Each is one operation that takes from half a minute to hours.
ENDLESS_POOL = text_of(
    f"{f32(2)} x",
    f"{filled('a', IMAGE, 1, 1, 2048, 2048)} {f32(1, 1, 1025, 1025)} y = {pool('avg_pool', 1024, 1024, x='a')};",
)
LONG_PRODUCT = text_of(
    f"{f32(2)} x", f"{filled('m', SQUARE, 8192, 8192)} {SQUARE} p = matmul(x = m, y = m); fp32 y = reduce_sum(x = p);"
)


def pools_of_constants(side, kernel, count=1):
    """Sums `count` pools, each over an image of its own number, and adds x."""
    lines, out = ["fp32 s0 = reduce_sum(x = x);"], side - kernel + 1
    for i in range(1, count + 1):
        lines += [
            f"{f32(1, 1, side, side)} a{i} = fill(shape = {ints(1, 1, side, side)}, value = fp32({i}));",
            f"{f32(1, 1, out, out)} p{i} = {pool('max_pool', kernel, kernel, x=f'a{i}')};",
            f"fp32 m{i} = reduce_mean(x = p{i}); fp32 s{i} = add(x = s{i - 1}, y = m{i});",
        ]
    return text_of(f"{f32(2)} x", "\n".join(lines), f"s{count}")


def slow_to_compile(mark=0):
    """Its constants take a gigabyte and several seconds to expand. Programs with different marks are different."""
    return text_of(f"{f32(2)} x", f"{expanding(16384, 16384)} fp32 y = reduce_sum(x = w); // {mark}")
