"""Reading MIL text and weight files: what is accepted, and how each fault is reported."""

import struct

import numpy as np
import pytest

from support.mil_text import Program
from support.programs import evaluate, mil, mil_json, refusal, write_text

X = "tensor<fp32, [2]> x"
BLOCKS = """int32 one = const()[val = int32(1)];
int32 n = while_loop(loop_vars = (one)) (int32 i) { bool go = less(x = i, y = int32(9)); } -> (go)
    (int32 i) { int32 next = add(x = i, y = one); } -> (next);"""


def constant(anneal, folder, value):
    kind = value.partition("(")[0]
    return evaluate(anneal, write_text(folder, "", f"{kind} y = const()[val = {value}];", "y"), {})["y"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("fp16(0.00001)", np.float16(0.00001)),
        ("fp16(0x1p-24)", 2.0**-24),
        ("fp16(1.00048828125000001)", 1),  # a double holds only the tie, which goes to even
        ("fp16(1.0004883)", 1 + 2**-10),  # rounding through a float would make it a tie
        ("fp32(-0x1.80000000000000000000p+2)", -6),
        ("fp32(1e-45)", 2.0**-149),
        ("fp32(+.5E1)", 5),
        ("fp32(123456789012345678901234567890)", np.float32(123456789012345678901234567890)),
        ("fp32(-inf)", -np.inf),
        ("tensor<int32, []>(-2147483648)", -(2**31)),
        ("tensor<uint8, [2, 1]>([[3], [255]])", [[3], [255]]),
        ("tensor<bool, [2]>([true, false])", [True, False]),
    ],
)
def test_a_literal_has_its_exact_value_and_keeps_it_when_printed(anneal, tmp_path, value, expected):
    np.testing.assert_array_equal(constant(anneal, tmp_path, value), expected)
    (tmp_path / "again.mil").write_text(mil(anneal, "fmt", tmp_path).stdout)
    np.testing.assert_array_equal(evaluate(anneal, tmp_path / "again.mil", {})["y"], expected)


def test_an_empty_literal_keeps_its_shape_when_printed(anneal, tmp_path):
    write_text(tmp_path, "", "tensor<int32, [2]> y = shape(x = tensor<fp32, [2, 0]>([]));", "y")
    (tmp_path / "again.mil").write_text(mil(anneal, "fmt", tmp_path).stdout)
    assert evaluate(anneal, tmp_path / "again.mil", {})["y"].tolist() == [2, 0]


def test_text_as_people_save_it_gives_the_same_program(anneal, tmp_path):
    body = 'tensor<fp32, [2]> input = relu(x = x)[name = string("a \\"b\\"]"), milId = uint64(3)];'
    clean = write_text(tmp_path, X, body, "input").read_text()
    expected = mil(anneal, "fmt", tmp_path).stdout
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    (folder / "link.mil").symlink_to(tmp_path / "model.mil")
    for text in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", " // é }\n\t"),
        clean.replace(", ", ",").strip(),
    ):
        (tmp_path / "model.mil").write_bytes(text.encode())
        assert mil(anneal, "fmt", folder / "link.mil").stdout == expected


def test_an_error_shows_its_place_its_line_and_a_caret(anneal, tmp_path):
    path = write_text(tmp_path, X, "  tensor<fp32, [2]> y = relu(x = z);", "y")
    lines = mil(anneal, "fmt", path, status=1).stderr.splitlines()
    assert lines == [
        f"anneal: {path}:4:34: error: z is not defined [syntax]",
        "  tensor<fp32, [2]> y = relu(x = z);",
        " " * 33 + "^",
    ]
    (found,) = mil_json(anneal, "lint", path, status=1)["diagnostics"]
    assert (found["line"], found["column"], found["rule"]) == (4, 34, "syntax")


FAULTS = {
    "fp33 y = relu(x = x);": "expected a type, found 'fp33'",
    "tensor<fp32, [2]> x = relu(x = x);": "x is defined twice",
    "tensor<fp32, [2]> y = relu(x = x)": "expected ';', found '}'",
    "tensor<fp32, [2]> y = relu(x = x, x = x);": "the argument x is given twice",
    "tensor<fp32, [3]> y = relu(x = x);": "y is declared tensor<fp32, [3]>, but relu gives tensor<fp32, [2]>",
    "tensor<fp32, [2]> y = add(x = x, y = fp16(1));": "y is fp16, expected the element type of x",
    "tensor<fp32, [2]> y = add(x = x);": "add: the argument y is missing",
    "tensor<fp32, [2]> y = softmax(x = x, axis = int32(1));": "axis names axis 1, but the rank is 1",
    'tensor<fp32, [2]> y = gelu(x = x, mode = string("exact"));': 'mode is "exact", expected one of: EXACT',
    "tensor<fp32, [2]> y = rellu(x = x);": "MIL has no operation named rellu",
    "tensor<fp32, [2]> y = softsign(x = x);": "the cpu backend cannot run softsign (y)",
    "tensor<fp32, [2]> y, fp32 z = relu(x = x);": "relu gives 1 result, not 2",
    "tensor<fp32, [-2]> y = relu(x = x);": "expected a size or '?', found '-'",
    "tensor<fp32, [2147483647, 2147483647, 9]> y = relu(x = x);": "is too large",
    "tensor<fp32, [1, 1, 1, 1, 1, 1, 1, 1, 2]> y = relu(x = x);": "at most 8 axes",
    "tensor<fp32, [65536, 131072]> y = fill(shape = tensor<int32, [2]>([65536, 131072]));": "the most for a tensor is",
    "tensor<fp32, [2000000000]> y = const()[val = tensor<fp32, [2000000000]>([1])];": "the text ends before",
    "tensor<fp32, [2]> y = const()[val = tensor<fp32, [2]>([1])];": "this list has 1 items",
    "tensor<fp32, [2]> y = const()[val = tensor<fp32, [2]>([1, 2, 3])];": "more than the 2 items",
    "tensor<fp32, [2]> y = const()[val = tensor<fp32, [2]>(" + "[" * 100000: "expected a number, found '['",
    "int8 y = const()[val = int8(128)];": "128 does not fit int8",
    "int32 y = const()[val = int32(1.5)];": "expected a whole number",
    "fp32 y = const()[val = fp32(1,5)];": "expected ')', found ','",
    "fp32 y = const()[val = fp32(nan)];": "y has NaN in 1 of its 1 elements",
    "fp32 y = const()[val = fp32(" + "1" * 5000 + ")];": "800 digits or more",
    'string y = const()[val = string("a\\q")];': "wrong escape",
    'string y = const()[val = string("a")];': "which no caller can pass or receive",
    "state<" * 100000: "expected a type, found 'state'",
    "cond() () { " * 100000: "nested more than 64 deep",
    "fp32 " + "y" * 5000: "a name has 5000 characters",
    "\0": "found the byte 0x00",
    BLOCKS + "int32 y = identity(x = n);": "the cpu backend cannot run while_loop (n)",
}


@pytest.mark.parametrize("body", FAULTS, ids=FAULTS.values())
def test_a_fault_is_named(anneal, tmp_path, body):
    message = refusal(anneal, write_text(tmp_path, X, body, "y"), {"x": np.zeros(2)})
    assert FAULTS[body] in message
    assert f"{tmp_path}/model.mil:" in message and "^" in message and len(message) < 1100


def test_nested_blocks_survive_printing(anneal, tmp_path):
    printed = mil(anneal, "fmt", write_text(tmp_path, "", BLOCKS, "n")).stdout
    assert "} -> (go) (int32 i) {" in printed
    (tmp_path / "model.mil").write_text(printed)
    assert mil(anneal, "fmt", tmp_path).stdout == printed


def test_a_file_past_the_limit_is_refused_unread(anneal, tmp_path):
    with open(tmp_path / "model.mil", "wb") as file:
        file.truncate(1 << 40)
    assert "expected at most 268435456" in mil(anneal, "fmt", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.espresso.net", "older format"), ("model0", "a pipeline"), ("other", "neither model.mil nor")],
)
def test_a_folder_of_another_kind_is_named(anneal, tmp_path, name, message):
    (tmp_path / name).touch()
    assert message in mil(anneal, "show", tmp_path, status=1).stderr


def test_a_folder_may_name_its_default_function(anneal, tmp_path):
    program = Program()
    for name, number in (("first", 1.0), ("second", 2.0)):
        function = program.function(name)
        function.outputs = [function.const(number, name="y")]
    program.write(tmp_path)
    (tmp_path / "metadata.json").write_text('[{"defaultFunctionName": "second"}]')
    assert evaluate(anneal, tmp_path, {})["y"] == 2


# ---- Weight files ----

WEIGHTS = np.arange(3000, dtype=np.float16) % 7


@pytest.fixture
def weighted(tmp_path):
    program = Program()
    main = program.function()
    main.outputs = [main.const(WEIGHTS, blob=True, name="y")]
    return program.write(tmp_path / "model").parent


def patch(folder, offset, form, number):
    with open(folder / "weights/weight.bin", "r+b") as file:
        file.seek(offset)
        file.write(struct.pack(form, number))


@pytest.mark.parametrize(
    ("offset", "form", "number", "rule", "message"),
    [
        (0, "<I", 0xDEADBEEF, "weight-file", "lacks the 64-byte header"),
        (4, "<I", 1, "weight-file", "its version is 1, expected 2"),
        (64, "<I", 0, "blob-offset", "no record begins at offset 64"),
        (68, "<I", 2, "blob-type", "the type code 2, which is not that of fp16"),
        (72, "<Q", 524288, "blob-size-field", "holds 524288 bytes, but tensor<fp16, [3000]> takes 6000"),
        (80, "<Q", 64, "blob-offset", "puts its payload at 64, expected 128"),
        (80, "<Q", 192, "blob-bounds", "6000 bytes at 192, lies outside"),
        (80, "<Q", 2**64 - 8, "blob-bounds", "lies outside"),
        (6126, "<H", 0x7E00, "non-finite-constant", "NaN in 1 of its 3000"),
    ],
)
def test_a_bad_record_is_named(anneal, weighted, offset, form, number, rule, message):
    patch(weighted, offset, form, number)
    error = refusal(anneal, weighted, {})
    assert message in error and f"[{rule}]" in error


def test_a_record_without_a_payload_offset_is_read_with_a_warning(anneal, weighted):
    patch(weighted, 72, "<Q", 0x80000)
    patch(weighted, 80, "<Q", 0)
    np.testing.assert_array_equal(evaluate(anneal, weighted, {})["y"], WEIGHTS)
    assert [each["rule"] for each in mil_json(anneal, "run", weighted)["warnings"]] == ["blob-offset"]


def test_an_offset_past_the_file_is_refused(anneal, weighted):
    text = weighted / "model.mil"
    text.write_text(text.read_text().replace("uint64(64)", f"uint64({2**64 - 1})"))
    assert "[blob-bounds]" in refusal(anneal, weighted, {})


@pytest.mark.parametrize(
    "path",
    ["@model_path/../outside.bin", "@model_path/weights/../../outside.bin", "@model_path/{}", "{}", "outside.bin"],
)
def test_a_weight_path_cannot_leave_the_folder(anneal, weighted, path):
    outside = (weighted / "weights/weight.bin").rename(weighted.parent / "outside.bin")
    text = weighted / "model.mil"
    text.write_text(text.read_text().replace("@model_path/weights/weight.bin", path.format(outside)))
    assert "is not inside the model's folder [weight-path]" in refusal(anneal, weighted, {})


def test_a_weight_file_may_be_a_link(anneal, weighted):
    (weighted / "weights/weight.bin").symlink_to((weighted / "weights/weight.bin").rename(weighted.parent / "blob"))
    np.testing.assert_array_equal(evaluate(anneal, weighted, {})["y"], WEIGHTS)
