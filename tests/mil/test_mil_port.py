"""anneal mil port, beyond single operations."""

import re
import struct

import numpy as np
import pytest

from support.mil_text import Program
from support.programs import evaluate, mil, mil_json, write_text

CASTS = """tensor<fp16, [2, 8]> half = cast(x = x, dtype = string("fp16"));
tensor<fp16, [2, 8]> twice = add(x = half, y = half);
tensor<fp32, [2, 8]> y = cast(x = twice, dtype = string("fp32"));"""
X = np.arange(16, dtype=np.float32).reshape(2, 8)


def test_the_old_dialect_has_no_short_scalar_type(anneal, tmp_path):
    old = mil(anneal, "port", write_text(tmp_path, "tensor<fp32, [2, 8]> x", CASTS, "y")).stdout
    info = '[buildInfo = dict<tensor<string, []>, tensor<string, []>>({{"coremlc-version", "3505.4.1"}})]'
    assert old.startswith(f"program(1.0)\n{info}\n{{\n    func main<ios16>(")
    assert 'tensor<string, []>("fp16")' in old and " string(" not in old
    (tmp_path / "model.mil").write_text(old)
    new = mil(anneal, "port", tmp_path, "--to=ios18").stdout
    assert new.startswith("program(1.3)") and "main<ios18>" in new and ", []>" not in new


def test_fp16_io_removes_the_casts_and_gives_the_new_sizes(anneal, tmp_path):
    path = write_text(tmp_path, "tensor<fp32, [2, 8]> x", CASTS, "y")
    done = mil(anneal, "port", path, "--io=fp16", "--output", tmp_path / "out")
    assert "the input x is now tensor<fp16, [2, 8]>: 32 bytes, not 64" in done.stderr
    assert mil_json(anneal, "show", tmp_path / "out")["functions"][0]["operations"] == {"add": 1}
    (function,) = mil_json(anneal, "port", path, "--io=fp16")["functions"]
    assert function["outputs"] == [{"name": "y", "dtype": "fp16", "shape": [2, 8], "byte_length": 32}]
    np.testing.assert_array_equal(
        evaluate(anneal, tmp_path / "out", {"x": X})["y"], 2 * X.astype(np.float16), strict=True
    )


def test_fp16_io_copes_with_values_that_have_other_uses(anneal, tmp_path):
    more = """tensor<fp32, [2, 8]> wide = add(x = x, y = y);
    tensor<fp32, [2, 8]> again = cast(x = twice, dtype = string("fp32"));
    tensor<fp32, [2, 8]> same = cast(x = half, dtype = string("fp32"));"""
    path = write_text(tmp_path, "tensor<fp32, [2, 8]> x", CASTS + more, "y, wide, again, same, half, y")
    mil(anneal, "port", path, "--io=fp16", "--output", tmp_path / "out")
    found = evaluate(anneal, tmp_path / "out", {"x": X})
    for name, times in {"y": 2, "wide": 3, "again": 2, "same": 1, "half": 1}.items():
        np.testing.assert_array_equal(found[name], times * X.astype(np.float16), name, strict=True)


def test_a_state_becomes_an_input_and_an_output(anneal, tmp_path):
    body = """tensor<fp16, [2]> before = read_state(input = s);
    tensor<fp16, [2]> s_next = add(x = before, y = x);
    write_state(input = s, data = s_next);
    tensor<fp16, [2]> after = read_state(input = s);
    tensor<fp16, [2]> y = mul(x = before, y = after);"""
    path = write_text(tmp_path, "state<tensor<fp16, [2]>> s, tensor<fp16, [2]> x", body, "y")
    assert evaluate(anneal, path, {"x": [1, 2]}, "--repeat=3")["y"].tolist() == [6, 24]
    done = mil(anneal, "port", path, "--output", tmp_path / "out")
    assert "the state s is now an input: pass zeros at first, and then the output s_next_" in done.stderr
    found = evaluate(anneal, tmp_path / "out", {"x": [1, 2], "s": [2, 4]})
    assert (found["y"].tolist(), found["s_next_"].tolist()) == ([6, 24], [3, 6])


def test_ios16_takes_one_function_at_a_time(anneal, tmp_path):
    program = Program()
    for name, number in (("first", 1.0), ("second", 2.0)):
        function = program.function(name)
        function.outputs = [function.const(number, name="y")]
    path = program.write(tmp_path)
    assert "choose first, second or another with --function" in mil(anneal, "port", path, status=1).stderr
    mil(anneal, "port", path, "--function=second", "--output", tmp_path / "out")
    assert evaluate(anneal, tmp_path / "out", {}, "--function=main")["y"] == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tensor<fp32, [1, 1, 4]> y = resize(x = x);", "cannot port resize (y): the operation is not in ios16"),
        ("tensor<fp32, [1, 1, 4]> y = gru(x = x, reset_after = bool(true));", "cannot port gru (y): reset_after is"),
        ("tensor<fp32, [1, 1, 7]> y = conv_transpose(x = x, weight = x);", "conv_transpose (y): a computed weight"),
        ('tensor<int8, [1, 1, 4]> y = cast(x = x, dtype = string("int8"));', "an input or output of int8"),
        (
            "tensor<fp32, [1, 1, 4]> y = slice_update(x = x, update = x, begin = at, end = at, "
            "end_mask = tensor<bool, [3]>([true, true, true]));",
            "cannot port slice_update (y)",
        ),
    ],
)
def test_what_cannot_be_lowered_is_refused_by_name(anneal, tmp_path, body, message):
    path = write_text(tmp_path, "tensor<fp32, [1, 1, 4]> x, tensor<int32, [3]> at", body, "y")
    assert message in mil(anneal, "port", path, "--output", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_weights_are_merged_into_one_correct_file(anneal, tmp_path):
    first, second = np.arange(50, dtype=np.float16), np.arange(64, dtype=np.float16)
    lines = []
    for name, array in (("a", first), ("b", second), ("a", first)):
        header = struct.pack("<II56xIIQQ40x", 1, 2, 0xDEADBEEF, 1, array.nbytes, 128)
        (tmp_path / f"{name}.bin").write_bytes(header + array.tobytes())
        kind = f"tensor<fp16, [{array.size}]>"
        blob = f'BLOBFILE(path = string("@model_path/{name}.bin"), offset = uint64(64))'
        lines.append(f"{kind} y{len(lines)} = const()[val = {kind}({blob})];")
    path = write_text(tmp_path, "", "\n".join(lines), "y0, y1, y2")
    mil(anneal, "port", path, "--output", tmp_path / "out")
    expected = struct.pack("<II56xIIQQ40x", 2, 2, 0xDEADBEEF, 1, 100, 128) + first.tobytes() + bytes(28)
    expected += struct.pack("<IIQQ40x", 0xDEADBEEF, 1, 128, 320) + second.tobytes()
    assert (tmp_path / "out/weights/weight.bin").read_bytes() == expected
    assert [each.tolist() for _, each in sorted(evaluate(anneal, tmp_path / "out", {}).items())] == [
        first.tolist(),
        second.tolist(),
        first.tolist(),
    ]


def test_a_program_is_never_written_over_itself(anneal, tmp_path):
    before = write_text(tmp_path, "tensor<fp32, [2, 8]> x", CASTS, "y").read_text()
    assert "is the program's own file" in mil(anneal, "port", tmp_path, "--output", tmp_path, status=1).stderr
    assert (tmp_path / "model.mil").read_text() == before


# ---- anneal's own additions to MIL ----

TARGETS = ["ios16", "ios18", "same"]
OWN = re.compile(r"\b(rms_norm|rope|swiglu|attention|constexpr_scale_bias|s\d+|paged|window|uint5|bf16)\b")
HEADS = "tensor<fp32, [s0, 2, 4]>"


def ported(anneal, path, target):
    out = path.parent / "out"
    mil(anneal, "port", path, f"--to={target}", "--output", out)
    assert OWN.search((out / "model.mil").read_text()) is None
    findings = mil_json(anneal, "lint", out, status=1)["diagnostics"]  # the Neural Engine needs fixed sizes
    assert "opset" not in {item["rule"] for item in findings}
    return out


@pytest.mark.parametrize("opset", [16, 18])
@pytest.mark.parametrize("target", TARGETS)
def test_composites_become_their_parts(anneal, tmp_path, target, opset):
    codes = np.array([[0, 31, 7, 16], [3, 9, 30, 1]])
    body = f"""
    tensor<fp32, [2, 4]> w = constexpr_scale_bias(data = tensor<uint5, [2, 4]>({codes.tolist()}),
        scale = tensor<fp32, [2, 1]>([[0.5], [0.25]]), bias = tensor<fp32, [2, 1]>([[-8], [-4]]));
    {HEADS} normed = rms_norm(x = x, gamma = tensor<fp32, [4]>([1, 2, 3, 4]), epsilon = fp32(0.125));
    {HEADS} turned = rope(x = normed, positions = at, frequencies = tensor<fp32, [2]>([1, 0.25]), scale = fp32(1));
    {HEADS} gated = swiglu(gate = turned, up = x);
    {HEADS} y = mul(x = gated, y = w);"""
    path = write_text(tmp_path, f"{HEADS} x, tensor<int32, [s0]> at", body, "y", opset)
    x, at = np.random.default_rng(0).normal(size=(3, 2, 4)).astype(np.float32), np.array([0, 5, 9], np.int32)

    normed = x / np.sqrt((x.astype(np.float64) ** 2).mean(-1, keepdims=True) + 0.125) * [1, 2, 3, 4]
    pairs = (normed[..., :2] + 1j * normed[..., 2:]) * np.exp(1j * at[:, None, None] * [1, 0.25])
    turned = np.concatenate([pairs.real, pairs.imag], -1)
    expected = turned / (1 + np.exp(-turned)) * x * (codes * [[0.5], [0.25]] + [[-8], [-4]])
    found = evaluate(anneal, ported(anneal, path, target), {"x": x, "at": at})["y"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("kind, reach", [("paged", 8), ("window(2)", 2)])
@pytest.mark.parametrize("target", TARGETS)
def test_attention_keeps_its_reach_on_a_plain_state(anneal, tmp_path, target, kind, reach):
    signature = f"{HEADS} q, {HEADS} k, {HEADS} v, tensor<int32, [s0]> at, state<tensor<fp16, [8, 2, 2, 4]>, {kind}> c"
    body = f"{HEADS} y = attention(query = q, key = k, value = v, cache = c, positions = at, scale = fp32(0.5));"
    q, k, v = np.random.default_rng(0).normal(size=(3, 5, 2, 4)).astype(np.float16).astype(np.float32)
    inputs = {"q": q, "k": k, "v": v, "at": np.arange(5, dtype=np.int32)}
    if target == "ios16":
        inputs["c"] = np.zeros((8, 2, 2, 4), np.float16)

    behind = inputs["at"][:, None] - inputs["at"]
    weights = np.exp(0.5 * np.einsum("thd,shd->hts", q, k, dtype=np.float64)) * ((behind >= 0) & (behind < reach))
    expected = np.einsum("hts,shd->thd", weights / weights.sum(-1, keepdims=True), v)
    found = evaluate(anneal, ported(anneal, write_text(tmp_path, signature, body, "y"), target), inputs)["y"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


PAIR = "tensor<fp32, [2]>"
LEFT_OVER = {
    "narrow: bf16": 'tensor<bf16, [2]> narrow = cast(x = x, dtype = string("bf16"));'
    f'{PAIR} y = cast(x = narrow, dtype = string("fp32"));',
    "codes: uint5": "tensor<uint5, [2]> codes = const()[val = tensor<uint5, [2]>([1, 2])];"
    f"{PAIR} y = one_hot(indices = codes);",
    "inner: swiglu": f"{PAIR} y = cond(pred = bool(true)) () {{ {PAIR} inner = swiglu(gate = x, up = x); }} -> (inner)"
    "() { } -> (x);",
}


@pytest.mark.parametrize("what", LEFT_OVER)
@pytest.mark.parametrize("target", TARGETS)
def test_an_addition_that_cannot_be_taken_out_is_refused_by_name(anneal, tmp_path, target, what):
    path = write_text(tmp_path, f"{PAIR} x", LEFT_OVER[what], "y")
    said = mil(anneal, "port", path, f"--to={target}", status=1).stderr
    assert f"cannot port {what} is anneal's own" in said and "model.mil:4:" in said
