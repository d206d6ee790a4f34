"""Each composite's decomposition is held to NumPy, and the whole forms to the decomposition."""

import numpy as np
import pytest
from stages import Model, steps

from support.mil_text import Data, Program
from support.programs import evaluate, refusal

RANDOM = np.random.default_rng(5)
COUNT, HEADS, KV_HEADS, SIZE, SLOTS = 7, 6, 2, 8, 16
POSITIONS = np.arange(3, 3 + COUNT, dtype=np.int32)
FREQUENCIES = np.float32(0.6) ** np.arange(SIZE // 2, dtype=np.float32)
# Against the largest value. The errors are at most 2e-7 in fp32, and one rounding in fp16.
TOLERANCES = {"fp32": 1e-6, "fp16": 1e-3}


def normal(*shape, dtype="fp32"):
    return RANDOM.normal(size=shape).astype({"fp32": np.float32, "fp16": np.float16}[dtype])


def assert_near(found, expected, tolerance):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


# ---- Each gives its inputs, its other arguments, and its value ----


def rms_norm(dtype):
    x, gamma = normal(COUNT, HEADS, SIZE, dtype=dtype) * 300, normal(SIZE, dtype=dtype)  # squares pass fp16's range
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 1000) * gamma
    return {"x": x}, {"gamma": gamma, "epsilon": 1000.0}, expected


def rope(dtype):
    x = normal(COUNT, HEADS, SIZE, dtype=dtype)
    angles = (POSITIONS.astype(np.float32)[:, None, None] * FREQUENCIES).astype(np.float64)
    turned = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :].astype(np.float64)) * 1.25 * np.exp(1j * angles)
    expected = np.concatenate([turned.real, turned.imag], -1)
    return {"x": x, "positions": POSITIONS}, {"frequencies": FREQUENCIES, "scale": 1.25}, expected


def swiglu(dtype):
    gate, up = normal(COUNT, SIZE, dtype=dtype), normal(COUNT, SIZE, dtype=dtype)
    return {"gate": gate, "up": up}, {}, gate / (1 + np.exp(-gate.astype(np.float64))) * up


def program_of(folder, name, dtype, inputs, arguments, shape):
    program = Program()
    main = program.function()
    values = {key: main.input(key, "int32" if key == "positions" else dtype, x.shape) for key, x in inputs.items()}
    main.outputs = [main.op(name, (dtype, shape), named="y", **values, **arguments)]
    return program.write(folder)


def check(anneal, folder, case, dtype, *options):
    inputs, arguments, expected = case(dtype)
    path = program_of(folder, case.__name__, dtype, inputs, arguments, expected.shape)
    assert_near(evaluate(anneal, path, inputs, *options)["y"], expected, TOLERANCES[dtype])
    return path, inputs, expected


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", [rms_norm, rope, swiglu])
def test_it_parses_and_runs_on_the_cpu(anneal, tmp_path, case, dtype):
    check(anneal, tmp_path, case, dtype)
    check(anneal, tmp_path, case, dtype, "--verbatim")


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", [rms_norm, rope, swiglu])
def test_mlx_takes_it_whole(anneal, mlx, tmp_path, case, dtype):
    check(anneal, tmp_path, case, dtype, "--backend=mlx")


# ---- Quantised constants ----


def quantised(folder, bits, group=32):
    codes = RANDOM.integers(0, 1 << bits, (5, 64))
    scale, bias = normal(5, 64 // group), normal(5, 64 // group)
    program = Program()
    main = program.function()
    x = main.input("x", "fp32", [5, 64])
    arguments = {"data": Data(codes, f"uint{bits}"), "scale": scale, "bias": bias}
    main.outputs = [
        main.op(
            "add", ("fp32", [5, 64]), named="y", x=x, y=main.op("constexpr_scale_bias", ("fp32", [5, 64]), **arguments)
        )
    ]
    return program.write(folder), codes * scale.repeat(group, 1).astype(np.float64) + bias.repeat(group, 1)


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_a_quantised_constant_has_its_values(anneal, tmp_path, bits):
    path, expected = quantised(tmp_path, bits)
    assert_near(evaluate(anneal, path, {"x": np.zeros((5, 64), np.float32)})["y"], expected, TOLERANCES["fp32"])


@pytest.mark.parametrize("group", [32, 8])
def test_mlx_takes_it_or_its_parts(anneal, mlx, tmp_path, group):
    """MLX has no groups of 8."""
    path, expected = quantised(tmp_path, 5, group)
    found = evaluate(anneal, path, {"x": np.zeros((5, 64), np.float32)}, "--backend=mlx")["y"]
    assert_near(found, expected, TOLERANCES["fp32"])


# ---- Attention ----


def attention_reference(query, key, value, window):
    """One token and one head at a time. The cache holds fp16."""
    key, value = key.astype(np.float16).astype(np.float64), value.astype(np.float16).astype(np.float64)
    out = np.zeros(query.shape)
    for token, head in np.ndindex(query.shape[:2]):
        seen = slice(max(token + 1 - window, 0), token + 1)
        shared = head // (HEADS // KV_HEADS)
        weights = np.exp(key[seen, shared] @ query[token, head] * 0.3)
        out[token, head] = weights @ value[seen, shared] / weights.sum()
    return out


def attention_in_two_calls(folder, kind, first):
    """The second call finds the first one's keys and values in the state."""
    program = Program()
    main = program.function()
    cache = main.input("cache", "fp16", [SLOTS, 2, KV_HEADS, SIZE], state=True)
    for call, count in enumerate((first, COUNT - first)):
        shapes = {"query": [count, HEADS, SIZE], "key": [count, KV_HEADS, SIZE], "value": [count, KV_HEADS, SIZE]}
        values = {name: main.input(f"{name}{call}", "fp32", shape) for name, shape in shapes.items()}
        values["positions"] = main.input(f"positions{call}", "int32", [count])
        main.outputs.append(
            main.op("attention", ("fp32", shapes["query"]), f"y{call}", cache=cache, scale=0.3, **values)
        )
    path = program.write(folder)
    path.write_text(path.read_text().replace("]>> cache", f"]>, {kind}> cache"))
    return path


def attention_inputs(first, positions):
    whole = {
        "query": normal(COUNT, HEADS, SIZE),
        "key": normal(COUNT, KV_HEADS, SIZE),
        "value": normal(COUNT, KV_HEADS, SIZE),
    }
    named = (whole | {"positions": positions.astype(np.int32)}).items()
    return whole, {f"{name}{call}": part for name, x in named for call, part in enumerate(np.split(x, [first]))}


def check_attention(anneal, folder, kind, window, *options):
    whole, inputs = attention_inputs(4, np.arange(COUNT))
    found = evaluate(anneal, attention_in_two_calls(folder, kind, 4), inputs, *options)
    assert_near(np.concatenate([found["y0"], found["y1"]]), attention_reference(**whole, window=window), 1e-6)


@pytest.mark.parametrize(("kind", "window"), [("paged", SLOTS), ("window(3)", 3), ("window(1)", 1)])
def test_attention_runs_on_the_cpu(anneal, tmp_path, kind, window):
    check_attention(anneal, tmp_path, kind, window)


def test_its_parts_run_on_mlx(anneal, mlx, tmp_path):
    check_attention(anneal, tmp_path, "window(3)", 3, "--backend=mlx")


def test_a_position_past_the_cache_is_an_error(anneal, tmp_path):
    _, inputs = attention_inputs(4, np.arange(COUNT) + SLOTS - COUNT + 1)
    assert str(SLOTS) in refusal(anneal, attention_in_two_calls(tmp_path, "paged", 4), inputs)


def test_attention_needs_a_state_with_positions(anneal, tmp_path):
    _, inputs = attention_inputs(4, np.arange(COUNT))
    message = refusal(anneal, attention_in_two_calls(tmp_path, "recurrent", 4), inputs)
    assert "expected state<tensor<fp16, [16, 2, 2, 8]>, paged>" in message


# ---- A whole model: the steps' fused instructions against the same text, decomposed ----


def check_model(anneal, build, folder, backend):
    count = 300
    m = Model()
    x = m.layer(m.embed(normal(count, 24)), branch_scale=0.5)
    path = m.write(folder, m.linear("head", m.norm("final_norm", m.pick(x)), 50, named="logits"))
    indices = np.arange(count, dtype=np.int32)
    decomposed = evaluate(anneal, path, {"tokens": indices, "positions": indices, "rows": indices})["logits"]
    # A key that lies between two halves may round either way. The errors are at most 4e-5.
    assert_near(steps(build, path, count, backend=backend, threads=2, chunk=70), decomposed, 2e-4)


def test_the_cpus_steps_agree_with_the_decomposed_model(anneal, build, tmp_path):
    check_model(anneal, build, tmp_path, "cpu")


def test_mlxs_steps_agree_with_it(anneal, build, mlx, tmp_path):
    check_model(anneal, build, tmp_path, "mlx")
