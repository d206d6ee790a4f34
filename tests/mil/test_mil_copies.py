"""A copy of a program runs what the original runs, and a program with an empty port runs nowhere."""

import json

import numpy as np
import pytest

from support.programs import evaluate, mil, mil_json, refusal, write_text

TWO = """program(1.3) {
  func main<ios18>(tensor<fp16, [1]> x) { tensor<fp16, [1]> y = mul(x = x, y = fp16(2)); } -> (y);
  func tuned<ios18>(tensor<fp16, [1]> x) { tensor<fp16, [1]> y = mul(x = x, y = fp16(3)); } -> (y);
}"""
COMMANDS = [["fmt"], ["port"], ["port", "--to=ios18"], ["port", "--to=same", "--io=fp16"]]


def factor(anneal, program, *options):
    return evaluate(anneal, program, {"x": np.ones(1, np.float16)}, *options)["y"]


@pytest.fixture
def original(tmp_path):
    folder = tmp_path / "original.mlmodelc"
    folder.mkdir()
    (folder / "model.mil").write_text(TWO)
    (folder / "metadata.json").write_text('[{"defaultFunctionName": "tuned"}]')
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_a_copy_keeps_the_default_function(anneal, original, tmp_path, command):
    mil(anneal, *command, original, "--output", tmp_path / "copy")
    assert factor(anneal, original) == factor(anneal, tmp_path / "copy") == 3
    (tmp_path / "printed.mil").write_text(mil(anneal, *command, original).stdout)
    (tmp_path / "again.mil").write_text(mil_json(anneal, *command, tmp_path / "printed.mil")["mil"])
    assert factor(anneal, tmp_path / "printed.mil") == factor(anneal, tmp_path / "again.mil") == 3


def test_the_other_functions_stay_within_reach(anneal, original, tmp_path):
    mil(anneal, "fmt", original, "--output", tmp_path / "copy")
    assert json.loads((tmp_path / "copy/metadata.json").read_text()) == [{"defaultFunctionName": "tuned"}]
    assert factor(anneal, tmp_path / "copy", "--function=main") == 2
    assert "only the default, tuned, is kept" in mil(anneal, "port", original).stderr
    mil(anneal, "port", tmp_path / "copy", "--function=main", "--output", tmp_path / "one")
    assert factor(anneal, tmp_path / "one") == 2


def test_a_copy_does_not_inherit_the_default_of_the_program_that_it_replaces(anneal, original, tmp_path):
    (tmp_path / "plain.mil").write_text(TWO)
    mil(anneal, "fmt", tmp_path / "plain.mil", "--output", original)
    assert factor(anneal, original) == 2


def test_a_default_that_the_text_lacks_is_an_error(anneal, original, tmp_path):
    (tmp_path / "cut.mil").write_text(mil(anneal, "fmt", original).stdout.replace("func tuned", "func other"))
    assert "the default function tuned, which is missing" in refusal(anneal, tmp_path / "cut.mil", {})
    (original / "metadata.json").write_text('[{"defaultFunctionName": "gone"}]')
    assert "the default function gone, which is missing" in refusal(anneal, original, {})


EMPTY, PAIR = "tensor<fp32, [0]>", "tensor<fp32, [2]>"
NOTHING = f"{EMPTY} e = slice_by_size(x = x, begin = tensor<int32, [1]>([0]), size = tensor<int32, [1]>([0]));"


@pytest.mark.parametrize(
    ("signature", "body", "output", "port"),
    [
        (f"{PAIR} x, tensor<fp32, [?, 0]> e", "", "x", "input e"),
        (f"{PAIR} x, state<{EMPTY}> e", "", "x", "input e"),
        (f"{PAIR} x", NOTHING, "e", "output e"),
    ],
)
def test_a_declared_input_or_output_has_a_positive_size(anneal, tmp_path, signature, body, output, port):
    path = write_text(tmp_path, signature, body, output)
    for options in ([], ["--verbatim"]):
        said = refusal(anneal, path, {}, *options)
        assert f"the {port} is" in said and "[zero-size]" in said
    assert not mil_json(anneal, "lint", path, status=1)["valid"]


def test_an_inner_tensor_may_be_empty(anneal, tmp_path):
    path = write_text(tmp_path, f"{PAIR} x", f"{NOTHING} {PAIR} y = concat(values = (e, x), axis = int32(0));", "y")
    assert evaluate(anneal, path, {"x": np.array([1, 2], np.float32)})["y"].tolist() == [1, 2]
