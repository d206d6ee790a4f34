"""Text in, text out: what the gate's passes leave of a program. tests/mil checks the results, with and without them."""

import re

import pytest
from stages import drive

from support.programs import write_text

TYPES = {"M": "tensor<fp16, [2, 2]>", "W": "tensor<fp32, [2, 2]>", "V": "tensor<fp16, [2]>", "I": "tensor<int32, [2]>"}

# Each has the statements that go in, and after a line of dashes those that come out. The inputs are x and a state s.
CASES = {
    "constants are folded, and dead code goes": """
        I n = shape(x = x);
        V m = cast(x = n, dtype = string("fp16"));
        V e = square(x = m);
        M dead = relu(x = x);
        M y = add(x = x, y = e);
        ---
        M y = add(x = x, y = V([0x1p+2, 0x1p+2]));
    """,
    "equal operations are merged, whatever the order of their arguments": """
        M a = tanh(x = x);
        M b = tanh(x = x);
        M c = sub(x = a, y = x);
        M d = sub(y = x, x = b);
        M e = sub(x = x, y = b);
        M f = mul(x = c, y = d);
        M y = add(x = f, y = e);
        ---
        M a = tanh(x = x);
        M c = sub(x = a, y = x);
        M e = sub(x = x, y = a);
        M f = mul(x = c, y = c);
        M y = add(x = f, y = e);
    """,
    "the order of a variadic argument's values counts": """
        M a = tanh(x = x);
        tensor<fp16, [4, 2]> b = concat(values = (a, x), axis = int32(0));
        tensor<fp16, [4, 2]> c = concat(values = (x, a), axis = int32(0));
        tensor<fp16, [4, 2]> d = concat(axis = int32(0), values = (x, a));
        tensor<fp16, [3, 4, 2]> y = stack(values = (b, c, d), axis = int32(0));
        ---
        M a = tanh(x = x);
        tensor<fp16, [4, 2]> b = concat(values = (a, x), axis = int32(0));
        tensor<fp16, [4, 2]> c = concat(values = (x, a), axis = int32(0));
        tensor<fp16, [3, 4, 2]> y = stack(values = (b, c, c), axis = int32(0));
    """,
    "reads of a state are not merged, and a write stays": """
        M a = read_state(input = s);
        write_state(input = s, data = x);
        M b = read_state(input = s);
        M y = add(x = a, y = b);
        ---
        M a = read_state(input = s);
        write_state(input = s, data = x);
        M b = read_state(input = s);
        M y = add(x = a, y = b);
    """,
    "a cast that loses nothing goes": """
        W a = cast(x = x, dtype = string("fp32"));
        M b = cast(x = a, dtype = string("fp16"));
        M y = tanh(x = b);
        ---
        M y = tanh(x = x);
    """,
    "a cast that rounds stays": """
        W a = cast(x = x, dtype = string("fp32"));
        W b = tanh(x = a);
        M c = cast(x = b, dtype = string("fp16"));
        W y = cast(x = c, dtype = string("fp32"));
        ---
        W a = cast(x = x, dtype = string("fp32"));
        W b = tanh(x = a);
        M c = cast(x = b, dtype = string("fp16"));
        W y = cast(x = c, dtype = string("fp32"));
    """,
    "transposes undo each other": """
        M a = transpose(x = x, perm = I([1, 0]));
        M b = transpose(x = a, perm = I([1, 0]));
        M y = tanh(x = b);
        ---
        M y = tanh(x = x);
    """,
    "a transpose joins a matmul": """
        M a = transpose(x = x, perm = I([1, 0]));
        M y = matmul(x = x, y = a);
        ---
        M y = matmul(transpose_x = bool(false), transpose_y = bool(true), x = x, y = x);
    """,
    "a relu joins a clip": """
        M a = relu(x = x);
        M y = clip(x = a, alpha = fp16(-1), beta = fp16(1));
        ---
        M y = clip(alpha = fp16(0x0p+0), beta = fp16(0x1p+0), x = x);
    """,
    "silu and mul become swiglu": """
        M a = silu(x = x);
        M y = mul(x = x, y = a);
        ---
        M y = swiglu(gate = x, up = x);
    """,
    "a composite that the backend declines is decomposed, and its constants folded": """
        M y = rms_norm(x = x, gamma = V([1, 2]), epsilon = fp32(0.5));
        ---
        W v1 = cast(dtype = string("fp32"), x = x);
        W v2 = square(x = v1);
        tensor<fp32, [2, 1]> v3 = reduce_mean(axes = tensor<int32, [1]>([-1]), keep_dims = bool(true), x = v2);
        tensor<fp32, [2, 1]> v4 = rsqrt(epsilon = fp32(0x1p-1), x = v3);
        W v5 = mul(x = v1, y = v4);
        W v6 = mul(x = v5, y = tensor<fp32, [2]>([0x1p+0, 0x1p+1]));
        M y = cast(dtype = string("fp16"), x = v6);
    """,
}


def statements(text):
    """Without the attributes, and with the values that a pass made numbered in order."""
    numbers = {}
    text = re.sub(r'\[name = string\("\w+"\)\]', "", text)
    text = re.sub(r"\bv\d+\b", lambda name: numbers.setdefault(name[0], f"v{len(numbers) + 1}"), text)
    return [line.strip() for line in text.strip().splitlines()]


@pytest.mark.parametrize("name", CASES)
def test_the_passes(build, tmp_path, name):
    before, after = re.sub(r"\b[MWVI]\b", lambda letter: TYPES[letter[0]], CASES[name]).split("---")
    path = write_text(tmp_path, f"{TYPES['M']} x, state<{TYPES['M']}> s", before, "y")
    body = re.search(r"s\) \{\n(.*)\} -> ", drive(build, "passes", path), re.DOTALL)[1]
    assert statements(body) == statements(after)
