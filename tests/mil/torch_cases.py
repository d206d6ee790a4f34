"""For each operation, one random use of it and the result by PyTorch in double precision."""

from functools import partial

import numpy as np
from numpy_cases import narrowed, weights


def functional(name):
    def call(*arguments, **options):
        import torch

        def wide(each):
            is_array = isinstance(each, np.ndarray)
            return torch.from_numpy(each.astype(bool if each.dtype == bool else float)) if is_array else each

        return getattr(torch.nn.functional, name)(*map(wide, arguments), **options).numpy()

    return call


def numbers(s, count, low, high):
    return [s.number(low, high) for _ in range(count)]


def padding(s, kind, sizes, reach, strides):
    if kind in ("valid", "custom"):
        return [numbers(s, 2, 0, 2 if kind == "custom" else 0) for _ in sizes]
    totals = [
        max(0, (-(-n // stride) - 1) * stride + k - n) for n, k, stride in zip(sizes, reach, strides, strict=True)
    ]
    return [[total // 2, total - total // 2][:: -1 if kind == "same_lower" else 1] for total in totals]


def convolve(s, x, weight, groups, strides, dilations):
    kind, bias = s.pick("valid", "custom", "same", "same_lower"), s.pick(None, s.array(len(weight), x.dtype.type))
    reach = [(k - 1) * step + 1 for k, step in zip(weight.shape[2:], dilations, strict=True)]
    pairs = padding(s, kind, x.shape[2:], reach, strides)
    result = functional(f"conv{x.ndim - 2}d")(
        np.pad(x, [[0, 0]] * 2 + pairs), weight, bias, strides, 0, dilations, groups
    )
    pad = np.ravel(pairs) if kind == "custom" else [9] * 2 * len(pairs)  # it counts only for custom
    how = {"strides": strides, "dilations": dilations, "groups": groups, "pad_type": kind, "pad": pad}
    bias = None if bias is None else weights(s, bias)
    s.check(
        "conv",
        result.astype(x.dtype),
        2e-3 if x.dtype == np.float16 else 1e-5,
        x=s.operand(x),
        weight=weights(s, weight),
        bias=bias,
        **how,
    )


def conv(s):
    axes, groups = s.number(1, 3), s.pick(1, 1, 2, 19)
    inputs, outputs = s.pick((1, 1), numbers(s, 2, 1, 4), numbers(s, 2, 1, 40 // groups))
    kernel, dilations = numbers(s, axes, 1, 3), s.pick([1] * axes, numbers(s, axes, 1, 2))
    x = s.array([s.number(1, 2), inputs * groups, *numbers(s, axes, 5, 7 + 24 // axes**2)])
    convolve(
        s, x, s.array([outputs * groups, inputs, *kernel], x.dtype.type), groups, numbers(s, axes, 1, 3), dilations
    )


def conv_3x3(s):
    """Wide enough for Winograd's method."""
    x = s.array([s.number(1, 2), s.number(32, 41), *numbers(s, 2, 9, 19)])
    convolve(s, x, s.array([s.pick(32, 45, 70), x.shape[1], 3, 3], x.dtype.type), 1, [1, 1], [1, 1])


def conv_transpose(s):
    axes, groups, kind = s.number(1, 3), s.pick(1, 3), s.pick("valid", "custom", "same")
    x = s.array([s.number(1, 2), groups * s.number(1, 9), *numbers(s, axes, 5, 7)])
    strides, dilations = numbers(s, axes, 1, 2), numbers(s, axes, 1, 2)
    weight = s.array([x.shape[1], s.number(1, 9), *numbers(s, axes, 2, 3)], x.dtype.type)
    bias = s.array(weight.shape[1] * groups, x.dtype.type)
    whole = functional(f"conv_transpose{axes}d")(x, weight, bias, strides, 0, 0, groups, dilations)
    reach = [(k - 1) * step + 1 for k, step in zip(weight.shape[2:], dilations, strict=True)]
    pairs = padding(s, kind, np.multiply(x.shape[2:], strides), reach, strides)
    result = whole[
        (..., *(slice(before, size - after) for (before, after), size in zip(pairs, whole.shape[2:], strict=True)))
    ]
    how = {"strides": strides, "dilations": dilations, "groups": groups, "pad_type": kind, "pad": np.ravel(pairs)}
    weight = weights(s, weight) if s.flexible else s.constant(weight)
    shape = s.pick(None, list(result.shape))
    s.check(
        "conv_transpose",
        result.astype(x.dtype),
        1e-5,
        x=s.operand(x),
        weight=weight,
        bias=s.constant(bias),
        output_shape=shape,
        **how,
    )


def pool(name, s):
    axes, rounds_up, excluded = s.number(1, 3), s.flag(), s.flag()
    x = s.array([s.number(1, 2), s.number(1, 20), *numbers(s, axes, 4, 9)])
    kernel = numbers(s, axes, 1, 4)
    strides, pad = [s.number(1, k) for k in kernel], [s.number(0, k // 2) for k in kernel]
    options = {"count_include_pad": not excluded} if name == "avg_pool" else {}
    result = functional(f"{name}{axes}d")(x, kernel, strides, pad, ceil_mode=rounds_up, **options)
    how = {
        "kernel_sizes": kernel,
        "strides": strides,
        "pad_type": "custom",
        "pad": np.repeat(pad, 2),
        "ceil_mode": rounds_up,
    }
    how["exclude_padding_from_average"] = excluded if name == "avg_pool" else None
    s.check(name, result.astype(x.dtype), 1e-5, x=s.operand(x), **how)


def upsample(name, s):
    x, bilinear = s.array(numbers(s, 4, 2, 7)), name == "upsample_bilinear"
    factors = [s.pick(1, 2, 3, *((1.5, 0.75) if bilinear else ())) for _ in range(2)]
    size = [int(n * factor) for n, factor in zip(x.shape[2:], factors, strict=True)]
    corners = s.flag() if bilinear else None
    result = functional("interpolate")(x, size, mode="bilinear" if bilinear else "nearest", align_corners=corners)
    how = {"scale_factor_height": factors[0], "scale_factor_width": factors[1], "align_corners": corners}
    s.check(name, result.astype(x.dtype), 1e-5, x=s.operand(x), **how)


def attention(s):
    batch, (rows, keys, width, values) = tuple(numbers(s, s.number(1, 2), 1, 3)), numbers(s, 4, 1, 24)
    query = s.array(batch + (rows, width), None, -1, 1)
    key, value = (s.array(batch + (keys, size), query.dtype.type, -1, 1) for size in (width, values))
    mask = s.pick(None, *(s.array(narrowed(s, batch) + (rows, keys), kind) for kind in (np.bool_, query.dtype.type)))
    if mask is not None and mask.dtype == bool:
        mask[..., 0] = True
    result = functional("scaled_dot_product_attention")(query, key, value, mask).astype(query.dtype)
    arrays = {"query": query, "key": key, "value": value} | ({} if mask is None else {"attn_mask": mask})
    tolerance = 4e-3 if query.dtype == np.float16 else 1e-5  # the ported form rounds its scores
    s.check(
        "scaled_dot_product_attention", result, tolerance, **{name: s.operand(each) for name, each in arrays.items()}
    )


def lstm(s):
    import torch

    steps, batch, inputs, hidden = s.number(1, 5), s.number(1, 3), s.number(1, 20), s.number(1, 20)
    direction, every_step = s.pick("forward", "reverse", "bidirectional"), s.flag()
    ways, x = 1 + (direction == "bidirectional"), s.array((steps, batch, inputs))
    module, arguments = torch.nn.LSTM(inputs, hidden, bidirectional=ways == 2).double().requires_grad_(False), {}
    for name, parameter in module.named_parameters():
        array = s.array(parameter.shape, x.dtype.type, -0.5, 0.5) * ("bias_hh" not in name)
        parameter.copy_(torch.from_numpy(array))
        entry, forget, cell, output = np.split(array, 4)
        if "bias_hh" not in name:
            ours = name.replace("_l0", "").replace("reverse", "back").replace("bias_ih", "bias")
            arguments[ours] = s.pick(s.constant, partial(s.fed, exact=True))(
                np.concatenate([entry, forget, output, cell])
            )
    first = [s.array((batch, ways * hidden), x.dtype.type, -1, 1) for _ in range(2)]
    state = tuple(torch.from_numpy(np.stack(np.split(each, ways, 1)).astype(float)) for each in first)
    order = -1 if direction == "reverse" else 1
    sequence, last = module(torch.from_numpy(x[::order].astype(float)), state)
    h, c = (np.concatenate(list(each.numpy()), 1).astype(x.dtype) for each in last)
    results = [sequence.numpy()[::order].astype(x.dtype) if every_step else h[None], h, c]
    how = {
        "initial_h": s.operand(first[0]),
        "initial_c": s.operand(first[1]),
        "direction": direction,
        "output_sequence": every_step,
    }
    s.check("lstm", results, 1e-5, x=s.operand(x), **how, **arguments)


CASES = {each.__name__: each for each in (conv, conv_3x3, conv_transpose, attention, lstm)}
CASES |= {name: partial(pool, name) for name in ("max_pool", "avg_pool")}
CASES |= {name: partial(upsample, name) for name in ("upsample_bilinear", "upsample_nearest_neighbor")}
