"""Folders made by mlx-lm's own converter, against mlx-lm's logits. Run with -rP to see the errors."""

import itertools
from pathlib import Path
from typing import Any

import agreement
import pytest
from agreement import error_against
from running import validate

from support.folders import GRANITE3, GRANITE4, SMOLLM3, copy_folder, edit_tensors, tiny_folder
from support.safetensors_file import Tensor, read_parts

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("unrounded_cpu")]

TOLERANCE = agreement.TINY["MLX-quantised"]
BITS, GROUPS = [2, 3, 4, 5, 6, 8], [32, 64, 128]
SIZES = {"hidden_size": 128, "intermediate_size": 256, "head_dim": 64}
# mlx-lm takes the width of Granite 4's MLP from intermediate_size.
FAMILIES = {"smollm3": SMOLLM3, "granite 3": GRANITE3, "granite 4": GRANITE4 | {"shared_intermediate_size": 256}}


def converted(source: Path, to: Path, **options: Any) -> Path:
    import mlx_lm

    mlx_lm.convert(str(source), str(to), quantize=True, **options)
    return to


def mlx_logits(folder: Path) -> Any:
    import mlx.core as mx
    import mlx_lm

    model = mlx_lm.load(str(folder))[0]
    model.set_dtype(mx.float32)  # or the reference's own 16-bit rounding would be most of the error
    return lambda ids, count: model(mx.array([ids]))[0, -count:]


def check(anneal: Path, source: Path, folder: Path) -> None:
    report = validate(anneal, folder)
    assert (report["problems"], report["parameters"]) == ([], validate(anneal, source)["parameters"])
    assert error_against(mlx_logits(folder), anneal, folder).is_within(TOLERANCE)


def quantised_modules(folder: Path) -> set[str]:
    names = read_parts(folder / "model.safetensors")[0]
    return {name.split(".")[-2] for name in names if name.endswith(".scales")}


@pytest.mark.parametrize(("bits", "group"), list(itertools.product(BITS, GROUPS)))
def test_every_width_and_group(anneal: Path, tmp_path: Path, bits: int, group: int) -> None:
    source = tiny_folder(model_type="qwen3", **SIZES)
    folder = converted(source, tmp_path / "mlx", q_bits=bits, q_group_size=group)
    assert len(quantised_modules(folder)) == 8
    check(anneal, source, folder)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_each_family(anneal: Path, tmp_path: Path, family: dict[str, Any]) -> None:
    source = tiny_folder(**family, **SIZES)
    folder = converted(source, tmp_path / "mlx")
    assert len(quantised_modules(folder)) == 8
    check(anneal, source, folder)


@pytest.mark.usefixtures("mlx")
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_each_family_on_mlx(anneal: Path, tmp_path: Path, family: dict[str, Any]) -> None:
    """MLX rounds the embedding's rows to the type of their scales, which the reference has widened."""
    folder = converted(tiny_folder(**family, **SIZES), tmp_path / "mlx")
    error = error_against(mlx_logits(folder), anneal, folder, "--backend=mlx")
    assert error.is_within(agreement.TINY["MLX-quantised on mlx"])


def fuse_mlps(tensors: dict[str, Tensor]) -> None:
    """Undoes mlx-lm's cutting of Granite 4's gate and up projections, and keeps them quantised."""
    for layer, part in itertools.product(["model.layers.0", "model.layers.1"], ["weight", "scales", "biases"]):
        gate, up, down = (tensors.pop(f"{layer}.mlp.{name}_proj.{part}") for name in ("gate", "up", "down"))
        fused = Tensor(gate.dtype, [2 * gate.shape[0], gate.shape[1]], gate.data + up.data)
        tensors[f"{layer}.shared_mlp.input_linear.{part}"] = fused
        tensors[f"{layer}.shared_mlp.output_linear.{part}"] = down


@pytest.mark.parametrize(("bits", "stored", "backend"), [(3, "BF16", "cpu"), (4, "F16", "cpu"), (3, "F32", "mlx")])
def test_a_quantised_matrix_is_cut_by_rows(
    anneal: Path, tmp_path: Path, request: Any, bits: int, stored: str, backend: str
) -> None:
    if backend == "mlx":
        request.getfixturevalue("mlx")
    cut = converted(tiny_folder(**FAMILIES["granite 4"], **SIZES, stored=stored), tmp_path / "mlx", q_bits=bits)
    fused = copy_folder(cut, tmp_path / "fused")
    edit_tensors(fused, fuse_mlps)
    assert validate(anneal, fused)["parameters"] == validate(anneal, cut)["parameters"]
    assert error_against(mlx_logits(cut), anneal, fused, f"--backend={backend}").is_within(TOLERANCE)


def test_each_module_with_its_own_settings(anneal: Path, tmp_path: Path) -> None:
    choices = itertools.cycle([False, *({"bits": b, "group_size": GROUPS[i % 3]} for i, b in enumerate(BITS)), True])
    source = tiny_folder(tie_word_embeddings=False, **SIZES)
    check(anneal, source, converted(source, tmp_path / "mlx", quant_predicate=lambda path, module: next(choices)))


def test_a_mixed_recipe(anneal: Path, tmp_path: Path) -> None:
    source = tiny_folder(tie_word_embeddings=False, stored="F32", **SIZES)
    check(anneal, source, converted(source, tmp_path / "mlx", quant_predicate="mixed_3_6"))


def test_biases_f16_scales_and_a_matrix_left_in_floats(anneal: Path, tmp_path: Path) -> None:
    source = tiny_folder(model_type="qwen2", stored="F16", intermediate_size=100, vocab_size=331)
    folder = converted(source, tmp_path / "mlx")
    assert "down_proj" not in quantised_modules(folder)
    check(anneal, source, folder)


def test_the_unquantised_model_would_not_pass_for_its_8_bit_copy(anneal: Path, tmp_path: Path) -> None:
    source = tiny_folder(model_type="qwen3", **SIZES)
    reference = mlx_logits(converted(source, tmp_path / "mlx", q_bits=8))
    assert not error_against(reference, anneal, source).is_within(TOLERANCE)


@pytest.mark.slow
def test_real_weights(anneal: Path, smollm: Path, tmp_path: Path) -> None:
    """A trained model has outlying activations, which 8 bits would not hold."""
    folder = converted(smollm, tmp_path / "mlx", q_bits=4)
    assert error_against(mlx_logits(folder), anneal, folder).is_within(agreement.SMOLLM2["MLX-quantised"])
