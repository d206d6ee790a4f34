"""Every form of compressed weights, against coremltools' own decoding."""

import numpy as np
import pytest
from sheet import Sheet

from support.mil_text import Data, dtype_of, pack_bits
from support.programs import mil, mil_json, refusal

SHAPE = (6, 8, 3)


def decoded(op, opset, **arguments):
    """What coremltools makes of the operation. Data with a narrow type is given that type there too."""
    import coremltools as ct
    from coremltools.converters.mil import Builder, Function
    from coremltools.converters.mil.mil import types

    def theirs(value):
        if not isinstance(value, Data):
            return value
        return value.array.astype(
            types.nptype_from_builtin(types.string_to_builtin(value.dtype or dtype_of(value.array)))
        )

    with Function({}, opset_version=getattr(ct.target, f"iOS{opset}")):
        results = getattr(Builder, op)(
            **{name: theirs(value) for name, value in arguments.items() if value is not None}
        )
        return (results[0] if isinstance(results, list | tuple) else results).op.materialized_val_inference()


def add(sheet, op, **arguments):
    old = sheet.main.opset < 18
    expected = np.asarray(decoded(op, sheet.main.opset, **arguments))
    value = sheet.main.op(op, (dtype_of(expected), expected.shape), **({"attributes": arguments} if old else arguments))
    sheet.check("add", expected, 1e-6, x=value, y=sheet.fed(np.zeros_like(expected)))


def codes(s, shape, dtype):
    bits, signed = int(dtype[-1]), dtype[0] == "i"
    low = -(2 ** (bits - 1)) if signed else 0
    return Data(s.array(shape, np.int8 if signed else np.uint8, low, low + 2**bits - 1), dtype, blob=bool(shape))


def blocks(s):
    return tuple(s.pick(1, size, size // 2 or 1) if size % 2 == 0 else s.pick(1, size) for size in SHAPE)


def old_forms(s):
    for dtype in ("int8", "uint8"):
        for axis in (0, 1, -1):
            scale, zero = (
                s.array(s.pick((), SHAPE[axis:][:1]), None, 0.01, 1),
                codes(s, s.pick((), SHAPE[axis:][:1]), dtype),
            )
            add(
                s,
                "constexpr_affine_dequantize",
                quantized_data=codes(s, SHAPE, dtype),
                scale=scale,
                zero_point=zero,
                axis=axis,
            )
    shape = np.array(SHAPE, np.uint32)
    for bits in (1, 2, 4, 6, 8):
        packed = Data(pack_bits(codes(s, SHAPE, f"uint{bits}").array, bits), blob=True)
        add(s, "constexpr_lut_to_dense", indices=packed, lut=s.array(2**bits), shape=shape)
    mask = s.array(SHAPE, np.bool_)
    add(
        s,
        "constexpr_sparse_to_dense",
        nonzero_data=s.array(mask.sum()),
        mask=Data(pack_bits(mask, 1), blob=True),
        shape=shape,
    )
    add(s, "constexpr_cast", source_val=Data(s.array(SHAPE, np.float16), blob=True), output_dtype="fp32")


def table(s, bits, width=None):
    width = width or s.pick(1, 1, 2)
    return {
        "lut": s.array(s.pick((1, 1, 1), blocks(s)) + (2**bits, width)),
        "vector_axis": s.number(0, 2) if width > 1 else None,
    }


def scaling(s, dtype):
    shape = s.pick((1, 1, 1), (1, 8, 1), blocks(s))
    scale = s.array(shape, None, 0.01, 1)
    return {"scale": scale, "offset": s.pick(None, codes(s, shape, dtype), s.array(shape, scale.dtype.type))}


def add_sparse(s, op, **arguments):
    mask, data = (np.asarray(each) for each in decoded(op, 18, **arguments))
    parts = s.main.op(op, [("uint1", mask.shape), (dtype_of(data), data.shape)], **arguments)
    expected = decoded("constexpr_sparse_to_dense", 18, mask=Data(mask, "uint1"), nonzero_data=data)
    value = s.main.op("constexpr_sparse_to_dense", (dtype_of(data), mask.shape), mask=parts[0], nonzero_data=parts[1])
    s.check("add", expected, 1e-6, x=value, y=s.fed(np.zeros_like(expected)))


def new_forms(s):
    for dtype in ("int8", "uint8", "int4", "uint4") * 3:
        add(s, "constexpr_blockwise_shift_scale", data=codes(s, SHAPE, dtype), **scaling(s, dtype))
    for bits in (1, 2, 3, 4, 6, 8) * 2:
        add(s, "constexpr_lut_to_dense", indices=codes(s, SHAPE, f"uint{bits}"), **table(s, bits))
    mask = codes(s, SHAPE, "uint1")
    count = (int(mask.array.sum()),)
    add(s, "constexpr_sparse_to_dense", nonzero_data=s.array(count), mask=mask)
    for dtype in ("int8", "uint4"):
        add_sparse(
            s,
            "constexpr_sparse_blockwise_shift_scale",
            data_mask=mask,
            nonzero_data=codes(s, count, dtype),
            **scaling(s, dtype),
        )
    for bits, width in ((2, 1), (4, 1), (3, 2), (4, 3)):
        add_sparse(
            s,
            "constexpr_lut_to_sparse",
            indices_mask=mask,
            indices_nonzero_data=codes(s, count, f"uint{bits}"),
            **table(s, bits, width),
        )


@pytest.mark.parametrize(("opset", "forms", "other"), [(16, old_forms, 18), (18, new_forms, 16)])
def test_weights_decode_as_in_coremltools_before_and_after_a_port(anneal, tmp_path, opset, forms, other):
    sheet = Sheet(opset, opset)
    forms(sheet)
    path = sheet.program.write(tmp_path)
    sheet.verify(anneal, path)
    mil(anneal, "port", path, f"--to=ios{other}", "--output", tmp_path / "ported")
    sheet.verify(anneal, tmp_path / "ported")
    operations = mil_json(anneal, "show", tmp_path / "ported")["functions"][0]["operations"]
    assert {"constexpr_affine_dequantize", "constexpr_lut_to_dense", "constexpr_sparse_to_dense"} <= operations.keys()
    assert "opset" not in {
        each["rule"] for each in mil_json(anneal, "lint", tmp_path / "ported", status=1)["diagnostics"]
    }


def test_a_mask_that_does_not_match_its_data_is_refused(anneal, tmp_path):
    s = Sheet(0)
    mask = Data(np.array([1, 0, 1, 1]), "uint1")
    s.main.outputs = [s.main.op("constexpr_sparse_to_dense", ("fp32", [4]), mask=mask, nonzero_data=[1.0, 2.0])]
    assert "its mask has 3 bits set, but it has 2 elements" in refusal(anneal, s.program.write(tmp_path), {})
