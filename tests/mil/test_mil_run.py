"""anneal mil run and bench: .npy files, sizes at run time, limits."""

import subprocess

import numpy as np
import pytest

from support.mil_text import NUMPY
from support.programs import evaluate, mil, mil_json, refusal, write_text

X = np.arange(24).reshape(2, 3, 4)


def copier(folder, dtype="fp32"):
    kind = f"tensor<{dtype}, [?, 3, 4]>"
    return write_text(folder, f"{kind} x", f"{kind} y = identity(x = x);", "y")


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bool", "int8", "int16", "int32", "uint8", "uint16"])
def test_every_element_type_goes_in_and_comes_out(anneal, tmp_path, dtype):
    x = (X * 37 - 90).astype(NUMPY[dtype])
    np.testing.assert_array_equal(evaluate(anneal, copier(tmp_path, dtype), {"x": x})["y"], x, strict=True)


@pytest.mark.parametrize(
    "x", [X - 5, np.asfortranarray(X), X.astype(">f4"), (X - 5).astype(">i2"), X.astype("u8"), X > 3, X[:0]]
)
def test_any_layout_of_a_npy_file_is_read(anneal, tmp_path, x):
    np.testing.assert_array_equal(evaluate(anneal, copier(tmp_path), {"x": x})["y"], x)


def test_rounding_an_input_is_announced_and_losing_it_is_refused(anneal, tmp_path):
    np.save(tmp_path / "x.npy", X / 7)
    assert (
        "x was rounded from float64 to fp32"
        in mil(anneal, "run", copier(tmp_path), f"--input=x={tmp_path}/x.npy").stderr
    )
    assert "element 1 is 0.5, which int32 cannot hold" in refusal(anneal, copier(tmp_path, "int32"), {"x": X / 2})
    assert "element 7 is 70000, which fp16 cannot hold" in refusal(anneal, copier(tmp_path, "fp16"), {"x": X * 10000})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "191 bytes of elements, and its header says 192"),
        (lambda data: data[:20], "its header is cut short"),
        (lambda data: b"", "not a .npy file"),
        (lambda data: data.replace(b"<i8", b"<U2"), "its elements are '<U2'"),
        (lambda data: data.replace(b"(2, 3", b"(2; 3"), "no shape"),
    ],
)
def test_a_damaged_npy_file_is_named(anneal, tmp_path, damage, message):
    file = tmp_path / "x.npy"
    np.save(file, X)
    file.write_bytes(damage(file.read_bytes()))
    assert message in mil(anneal, "run", copier(tmp_path), f"--input=x={file}", status=1).stderr


def test_wrong_inputs_are_named(anneal, tmp_path):
    path = copier(tmp_path)
    assert "add --input x=FILE.npy" in refusal(anneal, path, {})
    assert "no input named z; the function takes x" in refusal(anneal, path, {"z": X})
    assert "it is tensor<fp32, [4, 3, 2]>, expected tensor<fp32, [?, 3, 4]>" in refusal(anneal, path, {"x": X.T})
    assert "no default shape" in mil(anneal, "bench", path, status=1).stderr
    assert "expected NAME=FILE.npy" in mil(anneal, "run", path, "--input=x", status=2).stderr


def test_json_holds_the_values_even_those_that_are_not_finite(anneal, tmp_path):
    body = "tensor<fp32, [3]> y = real_div(x = tensor<fp32, [3]>([1, -1, 0]), y = tensor<fp32, [3]>([4, 0, 0]));"
    found = mil_json(anneal, "run", write_text(tmp_path, "", body, "y"))
    assert found["outputs"] == [
        {"name": "y", "dtype": "fp32", "shape": [3], "byte_length": 12, "values": [0.25, "-inf", "nan"]}
    ]
    assert mil_json(anneal, "bench", tmp_path, "--repeat=5")["runs"] == 5


@pytest.mark.parametrize(
    ("body", "sizes", "message"),
    [
        (
            "tensor<fp32, [2]> y = gather(x = x, indices = n);",
            [1, 4],
            "line 4: y: gather: the index 4 is outside an axis of 4",
        ),
        ("tensor<fp32, [?, ?]> y = reshape(x = x, shape = n);", [3, 2], "expected as many elements as the new shape"),
        (
            "tensor<fp32, [2, 2]> y = reshape(x = x, shape = n);",
            [1, 4],
            "it is declared tensor<fp32, [2, 2]>, but reshape gives",
        ),
        ("tensor<fp32, [?, ?]> y = fill(shape = n);", [-1, 4], "shape holds -1"),
        ("tensor<fp32, [?, ?]> y = fill(shape = n);", [2**31 - 1] * 2, "is too large"),
        ("tensor<fp32, [?, ?]> y = fill(shape = n);", [1000, 1000], "bytes of memory, and the limit is 1048576"),
    ],
)
def test_a_fault_that_shows_only_at_run_time_is_named(anneal, tmp_path, body, sizes, message):
    path = write_text(tmp_path, "tensor<fp32, [4]> x, tensor<int32, [2]> n", body, "y")
    assert message in refusal(anneal, path, {"x": np.zeros(4), "n": sizes}, "--memory-limit=1M")


def test_a_peephole_lstm_follows_its_formulas(anneal, tmp_path):
    """With weights of zero, each gate is its bias plus its peephole times the cell."""
    zeros = "tensor<fp32, [4, 1]>([[0], [0], [0], [0]])"
    body = f"""tensor<fp32, [1, 1, 1]> y, tensor<fp32, [1, 1]> h, tensor<fp32, [1, 1]> c = lstm(x = x, initial_h = s,
        initial_c = s, weight_ih = {zeros}, weight_hh = {zeros}, bias = tensor<fp32, [4]>([1, 2, 3, 4]),
        clip = fp32(1.5), peephole = tensor<fp32, [3]>([0.25, -0.5, 0.75]), cell_activation = string("relu"),
        activation = string("linear"));"""
    found = evaluate(
        anneal,
        write_text(tmp_path, "tensor<fp32, [1, 1, 1]> x, tensor<fp32, [1, 1]> s", body, "h, c"),
        {"x": [[[0]]], "s": [[-3]]},
    )
    entry, forget = 1 / (1 + np.exp([-0.25, -3.5]))
    cell = -3 * forget + 4 * entry
    np.testing.assert_allclose(
        [found["c"].item(), found["h"].item()], [cell, cell / (1 + np.exp(-3 - 0.75 * cell))], rtol=1e-5
    )


def test_threads_change_no_bit(anneal, tmp_path):
    body = """tensor<fp32, [1, 40, 30, 30]> a = conv(x = x, weight = w, pad_type = string("same"));
    tensor<fp32, [1, 40, 30, 30]> b = matmul(x = a, y = a);
    tensor<fp32, [1, 40, 30, 30]> y = softmax(x = b, axis = int32(1));"""
    path = write_text(tmp_path, "tensor<fp32, [1, 40, 30, 30]> x, tensor<fp32, [40, 40, 3, 3]> w", body, "y")
    random = np.random.default_rng(0)
    inputs = {
        "x": random.standard_normal((1, 40, 30, 30), "f4"),
        "w": random.standard_normal((40, 40, 3, 3), "f4") / 50,
    }
    assert len({evaluate(anneal, path, inputs, f"--threads={threads}")["y"].tobytes() for threads in (1, 2, 5)}) == 1


def test_the_example_runs_a_program(build, tmp_path):
    path = write_text(tmp_path, "tensor<fp16, [2, 3]> x", "tensor<fp16, [2, 3]> y = exp(x = x);", "y")
    assert subprocess.check_output([build / "examples/program", path], text=True) == "y: 12 bytes of fp16\n"
