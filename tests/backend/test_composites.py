"""Each composite's decomposition is held to NumPy, and the whole forms to the decomposition."""

import numpy as np
import pytest
from stages import Model, steps

from support.mil_text import Data, Program
from support.programs import evaluate, mil, refusal, write_text

RANDOM = np.random.default_rng(5)
COUNT, HEADS, KV_HEADS, SIZE, SLOTS = 7, 6, 2, 8, 16
HEADS_OF = {"query": HEADS, "key": KV_HEADS, "value": KV_HEADS}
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


def test_lint_reads_bf16(anneal, tmp_path):
    body = "tensor<fp32, [2]> y = rms_norm(x = x, gamma = tensor<bf16, [2]>([nan, 1]), epsilon = fp32(1));"
    assert "NaN in 1 of its 2" in refusal(
        anneal, write_text(tmp_path, "tensor<fp32, [2]> x", body, "y"), {"x": normal(2)}
    )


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


def test_port_refuses_one_that_another_constant_is_made_from(anneal, tmp_path):
    one = "tensor<fp32, [1, 1]>([[1]])"
    body = f"""
        tensor<fp32, [1, 1]> s = constexpr_scale_bias(data = tensor<uint8, [1, 1]>([[1]]), scale = {one}, bias = {one});
        tensor<fp32, [1, 1]> w = constexpr_blockwise_shift_scale(data = tensor<int8, [1, 1]>([[3]]), scale = s);
        tensor<fp32, [1, 1]> y = add(x = x, y = w);"""
    path = write_text(tmp_path, "tensor<fp32, [1, 1]> x", body, "y")
    assert evaluate(anneal, path, {"x": np.ones((1, 1), np.float32)})["y"] == 7
    assert "expected a constant" in mil(anneal, "port", path, "--output", tmp_path / "old", status=1).stderr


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


@pytest.mark.parametrize(("first", "outside"), [(SLOTS - COUNT + 1, SLOTS), (-1, -1)])
def test_a_position_outside_the_cache_is_an_error(anneal, tmp_path, first, outside):
    _, inputs = attention_inputs(4, np.arange(COUNT) + first)
    assert f" {outside}" in refusal(anneal, attention_in_two_calls(tmp_path, "paged", 4), inputs)


def attention_of_any_length(folder):
    ports = ", ".join(f"tensor<fp32, [s0, {heads}, {SIZE}]> {name}" for name, heads in HEADS_OF.items())
    cache = f"state<tensor<fp16, [{SLOTS}, 2, {KV_HEADS}, {SIZE}]>, paged> cache"
    arguments = ", ".join(f"{name} = {name}" for name in [*HEADS_OF, "cache", "positions"])
    body = f"tensor<fp32, [?, ?, ?]> y = attention({arguments}, scale = fp32(0.3));"
    inputs = {name: normal(COUNT, heads, SIZE) for name, heads in HEADS_OF.items()}
    return write_text(folder, f"{ports}, tensor<int32, [s0]> positions, {cache}", body, "y"), inputs


def test_its_sizes_may_be_left_open(anneal, tmp_path):
    path, inputs = attention_of_any_length(tmp_path)
    found = evaluate(anneal, path, inputs | {"positions": np.arange(COUNT, dtype=np.int32)})["y"]
    assert_near(found, attention_reference(**inputs, window=SLOTS), 1e-6)


@pytest.mark.parametrize("short", ["positions", "query", "key", "value"])
def test_one_row_does_not_stand_for_many(anneal, tmp_path, short):
    path, inputs = attention_of_any_length(tmp_path)
    inputs["positions"] = np.arange(COUNT, dtype=np.int32)
    assert "as many elements" in refusal(anneal, path, inputs | {short: inputs[short][:1]})


def test_nor_does_one_position_in_rope(anneal, tmp_path):
    settings = "frequencies = tensor<fp32, [1]>([1]), scale = fp32(1)"
    body = f"tensor<fp32, [s0, 1, 2]> y = rope(x = x, positions = p, {settings});"
    path = write_text(tmp_path, "tensor<fp32, [s0, 1, 2]> x, tensor<int32, [s0]> p", body, "y")
    assert "as many elements" in refusal(anneal, path, {"x": normal(3, 1, 2), "p": np.ones(1, np.int32)})


def check_overflow(folder, run):
    """Token 2's value passes fp16's range. Those before it cannot see it, and those from it on must not hide it."""
    table = normal(5, 16)
    table[2, 8] = 1e6
    m = Model()
    key, value = m.main.op(
        "split", [("fp32", ["s0", 1, 8])] * 2, x=m.reshape(m.embed(table), 2, 8), axis=1, num_splits=2
    )
    mixed = m.attend(key, key, value, m.cache("cache", 1, 8))
    found = run(m.write(folder, m.pick(m.reshape(mixed, 8), named="y")))
    assert np.isfinite(found).all(1).tolist() == [True, True, False, False, False]


def test_a_value_that_overflows_fails_only_the_tokens_that_see_it(anneal, build, tmp_path):
    inputs = dict.fromkeys(["tokens", "positions", "rows"], np.arange(5, dtype=np.int32))
    check_overflow(tmp_path, lambda path: evaluate(anneal, path, inputs)["y"])
    check_overflow(tmp_path, lambda path: steps(build, path, 5, "y"))


@pytest.mark.parametrize("precision", ["half", "full"])
def test_on_mlx_too(build, mlx, tmp_path, monkeypatch, precision):
    monkeypatch.setenv("ANNEAL_MLX_PRECISION", precision)
    check_overflow(tmp_path, lambda path: steps(build, path, 5, "y", backend="mlx"))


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
