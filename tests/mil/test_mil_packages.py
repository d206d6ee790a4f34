""".mlpackage folders as coremltools writes them, and real models against PyTorch."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.cache import ROOT, cached
from support.packages import MODEL_FILE, WEIGHT, small_packages
from support.programs import evaluate, mil, mil_json, refusal


@pytest.fixture(scope="module")
def packages():
    return small_packages()


def test_enumerated_shapes_come_from_the_description(anneal, packages, tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(3, 8)
    mil(anneal, "fmt", packages / "choices.mlpackage", "--output", tmp_path)
    for path in (packages / "choices.mlpackage", tmp_path):
        np.testing.assert_array_equal(evaluate(anneal, path, {"x": x})["y"], x @ WEIGHT.T)
        assert "not one of its enumerated shapes" in refusal(anneal, path, {"x": x[:2]})


def test_a_package_may_have_states_and_several_functions(anneal, packages):
    path, x = packages / "both.mlpackage", np.ones((1, 8), np.float32)
    assert evaluate(anneal, path, {"x": [1, 2]}, "--repeat=3")["y"].tolist() == [3, 6]
    np.testing.assert_array_equal(evaluate(anneal, path, {"x": x}, "--function=first")["y"], x @ WEIGHT.T)
    assert [each["name"] for each in mil_json(anneal, "show", path)["functions"][1]["states"]] == ["total"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (MODEL_FILE, lambda data: data[:-9], "cut short or damaged"),
        (MODEL_FILE, lambda data: b"", "holds no model"),
        (MODEL_FILE, lambda data: b"\xa2\x1f\x00", "a neural network, not an ML program"),
        (MODEL_FILE, lambda data: data.replace(b"weights/weight", b"../../../other"), "[weight-path]"),
        ("Manifest.json", lambda data: data.replace(b"com.apple.CoreML/model", b"../model"), 'free of ".."'),
        ("Manifest.json", lambda data: data[:40], "Manifest.json:"),
        ("Data/com.apple.CoreML/weights/weight.bin", lambda data: data[:200], "[blob-bounds]"),
    ],
)
def test_a_damaged_package_is_named(anneal, packages, tmp_path, name, damage, message):
    path = shutil.copytree(packages / "plain.mlpackage", tmp_path / "a.mlpackage")
    (path / name).write_bytes(damage((path / name).read_bytes()))
    assert message in refusal(anneal, path, {})


# ---- Real models ----


@pytest.fixture(scope="module")
def converted():
    tools = [ROOT / "tools/convert_models.py", ROOT / "tools/torch_models.py"]
    command = [sys.executable, tools[0]]
    return cached(
        "converted",
        [*tools, ROOT / "requirements-convert.txt"],
        lambda folder: subprocess.run([*command, folder, "resnet18", "minilm"], check=True),
    )


def agree(anneal, stem, module, inputs):
    import torch

    with torch.no_grad():
        expected = module(*inputs.values()).numpy()
    for suffix, tolerance in (("-fp32", 2e-5), ("", 1e-2)):
        (found,) = evaluate(
            anneal, f"{stem}{suffix}.mlpackage", {name: each.numpy() for name, each in inputs.items()}
        ).values()
        assert found.shape == expected.shape
        assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()
    return found


@pytest.mark.heavy
@pytest.mark.slow
def test_resnet18_matches_pytorch(anneal, converted):
    import torch_models

    agree(anneal, converted / "resnet18", torch_models.resnet18(), torch_models.image_inputs())


@pytest.mark.heavy
@pytest.mark.slow
def test_minilm_matches_pytorch_at_several_lengths_and_once_ported(anneal, converted, tmp_path):
    import torch_models

    module = torch_models.minilm()
    for length, padding in ((2, 0), (512, 100), (37, 5)):
        inputs = torch_models.token_inputs(length, padding)
        expected = agree(anneal, converted / "minilm", module, inputs)
    mil(anneal, "port", converted / "minilm.mlpackage", "--output", tmp_path)
    (found,) = evaluate(anneal, tmp_path, {name: each.numpy() for name, each in inputs.items()}).values()
    np.testing.assert_array_equal(found, expected)
