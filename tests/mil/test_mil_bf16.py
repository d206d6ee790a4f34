"""bf16 tensors and constants, against PyTorch. No port may be bf16, so each program casts at both ends."""

import numpy as np
import pytest
import torch

from support.mil_text import literal
from support.programs import evaluate, write_text

ROWS, WIDTH = 5, 40
GENERATOR = torch.Generator().manual_seed(0)
X, W, BIAS = (torch.randn(shape, generator=GENERATOR) for shape in [(ROWS, WIDTH), (WIDTH, WIDTH), (WIDTH,)])
NARROW, WIDE = f"tensor<bf16, [{ROWS}, {WIDTH}]>", f"tensor<fp32, [{ROWS}, {WIDTH}]>"
# Each is a call on a, w and b, and the same in fp32 on operands that are already rounded.
CALLS = {
    "identity(x = a)": lambda a, w, b: a,
    "add(x = a, y = b)": lambda a, w, b: a + b,
    "tanh(x = a)": lambda a, w, b: a.tanh(),
    "softmax(x = a)": lambda a, w, b: a.softmax(-1),
    "cumsum(x = a, axis = int32(1))": lambda a, w, b: a.cumsum(1),
    "linear(x = a, weight = w, bias = b)": lambda a, w, b: a @ w.T + b,
    "matmul(x = a, y = w)": lambda a, w, b: a @ w,
    "gather(x = w, indices = tensor<int32, [5]>([3, 1, 4, 1, 5]))": lambda a, w, b: w[[3, 1, 4, 1, 5]],
}


def rounded(tensor):
    return tensor.bfloat16().float()


def constant(name, tensor):
    kind = f"tensor<bf16, {list(tensor.shape)}>"
    return f"{kind} {name} = const()[val = {kind}({literal(rounded(tensor).tolist())})];"


def run(anneal, folder, body, x, *options):
    """The body goes from a to r, both bf16."""
    before = f'{constant("w", W)} {constant("b", BIAS)} {NARROW} a = cast(x = x, dtype = string("bf16"));'
    path = write_text(folder, f"{WIDE} x", f'{before} {body} {WIDE} y = cast(x = r, dtype = string("fp32"));', "y")
    return torch.from_numpy(evaluate(anneal, path, {"x": x.numpy()}, *options)["y"])


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.partition("(")[0])
def test_a_result_is_rounded_to_bf16(anneal, tmp_path, call):
    found = run(anneal, tmp_path, f"{NARROW} r = {call};", X)
    expected = rounded(CALLS[call](rounded(X), rounded(W), rounded(BIAS)))
    assert torch.equal(found, rounded(found))
    # A sum in another order may fall on the other side of a tie.
    torch.testing.assert_close(found, expected, rtol=2**-7, atol=0)
    assert (found != expected).sum() <= 1


@pytest.mark.parametrize("options", [[], ["--verbatim"]])
def test_each_operation_of_a_chain_rounds(anneal, tmp_path, options):
    body = f"{NARROW} p = mul(x = a, y = b); {NARROW} q = add(x = p, y = a); {NARROW} r = mul(x = q, y = b);"
    a, b = X.bfloat16(), BIAS.bfloat16()
    assert torch.equal(run(anneal, tmp_path, body, X, *options), ((a * b + a) * b).float())


def test_ties_go_to_even_and_what_is_not_finite_stays_so(anneal, tmp_path):
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0xFF800000, 0x7F800001, 0x7FFFFFFF, 0x00018000]
    x = torch.from_numpy(np.resize(np.array(bits, np.uint32), (ROWS, WIDTH)).view(np.float32))
    np.testing.assert_array_equal(run(anneal, tmp_path, f"{NARROW} r = identity(x = a);", x), rounded(x))


@pytest.mark.parametrize("options", [[], ["--verbatim"]])
def test_constants_fold_in_bf16_and_widen_without_loss(anneal, tmp_path, options):
    body = f"""{constant("b", BIAS)} tensor<bf16, [{WIDTH}]> s = mul(x = b, y = b);
    tensor<fp32, [{WIDTH}]> f = cast(x = s, dtype = string("fp32")); {WIDE} y = add(x = x, y = f);"""
    found = evaluate(anneal, write_text(tmp_path, f"{WIDE} x", body, "y"), {"x": X.numpy()}, *options)["y"]
    np.testing.assert_array_equal(found, X + (BIAS.bfloat16() * BIAS.bfloat16()).float())


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_a_quantised_linear_takes_the_whole_range_of_bf16(anneal, tmp_path, size):
    codes = torch.randint(-8, 8, (WIDTH, 64), generator=torch.Generator().manual_seed(1))
    scale = rounded(W[:, :2].abs() + 0.1)
    body = f"""{constant("scale", scale)} tensor<bf16, [{WIDTH}, 64]> q = constexpr_blockwise_shift_scale(
        data = tensor<int4, [{WIDTH}, 64]>({codes.tolist()}), scale = scale);
    tensor<bf16, [{ROWS}, 64]> p = pad(x = a, pad = tensor<int32, [2]>([0, {64 - WIDTH}]));
    {NARROW} r = linear(x = p, weight = q);"""
    x = rounded(X * size)
    expected = x.double() @ rounded(scale.repeat_interleave(32, 1) * codes)[:, :WIDTH].double().T
    found = run(anneal, tmp_path, body, x).double()
    torch.testing.assert_close(found, expected, rtol=0, atol=2**-7 * expected.abs().max().item())
