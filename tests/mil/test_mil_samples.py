"""Programs that Apple's compiler and other generators wrote, against the values published for them."""

import json
import re
import subprocess

import numpy as np
import pytest

from support.mil_text import BLOB_CODES, NUMPY
from support.programs import evaluate, mil, mil_json, refusal

# From an independent NumPy evaluation of each folder: eight chunks of a signal, and four of silence.
SILERO = {
    "silero-v6": ".06268 .02856 .02460 .02463 .01558 .01597 .01722 .01136 .04115 .01481 .00898 .00422",
    "silero-v6-int8": ".06599 .02946 .02418 .02479 .01587 .01706 .01793 .01183 .03902 .01463 .00872 .00427",
    "silero-v6-sparse-int8": ".05475 .02837 .02511 .02302 .01605 .01608 .01727 .01157 .04047 .01434 .00860 .00415",
    "silero-v6-lut6": ".04632 .03551 .02595 .02168 .01429 .01423 .02092 .01143 .03697 .01007 .00657 .00337",
    "silero-v6-lut4": ".06920 .06271 .03301 .03023 .03234 .06072 .05447 .01835 .06571 .03819 .03037 .01738",
}
BLOB = re.compile(
    r'tensor<(\w+), ?\[([\d, ]*)\]>\(BLOBFILE\(path ?= ?[^"]*"@model_path/([^"]+)"\), ?offset ?= ?[^(]*\((\d+)\)'
)


def programs(samples):
    found = sorted([*samples.glob("*.mil"), *samples.glob("*.mlmodelc")])
    assert len(found) == 28
    return found


def text_of(path):
    return (path / "model.mil" if path.is_dir() else path).read_text()


def detect(anneal, program, samples, *options):
    padded = np.concatenate([np.zeros(64), samples]).astype(np.float32)
    state = {name: np.zeros((1, 128), np.float32) for name in ("hidden_state", "cell_state")}
    for start in range(0, len(samples), 512):
        outputs = evaluate(anneal, program, state | {"audio_input": padded[None, start : start + 576]}, *options)
        state = {name: outputs[f"new_{name}"] for name in state}
        yield outputs["vad_output"].item()


def probabilities(anneal, program, *options):
    n = np.arange(4096)
    signal = ((7 * n * n + 13 * n) % 2001 - 1000) / 4096
    return [*detect(anneal, program, signal, *options), *detect(anneal, program, np.zeros(2048), *options)]


@pytest.mark.parametrize("name", SILERO)
def test_silero_gives_the_recorded_probabilities(anneal, samples, name):
    expected = np.array(SILERO[name].split(), float)
    np.testing.assert_allclose(probabilities(anneal, samples / f"{name}.mlmodelc"), expected, atol=3e-4)


def test_silero_gives_them_ported_up_and_down_with_fp16_at_its_boundary(anneal, samples, tmp_path):
    mil(anneal, "port", samples / "silero-v6-lut6.mlmodelc", "--to=ios18", "--output", tmp_path / "new")
    mil(anneal, "port", tmp_path / "new", "--io=fp16", "--output", tmp_path / "old")
    expected = np.array(SILERO["silero-v6-lut6"].split(), float)
    np.testing.assert_allclose(probabilities(anneal, tmp_path / "old", "--verbatim"), expected, atol=3e-4)


def test_every_sample_verifies_and_survives_printing(anneal, samples, tmp_path):
    for path in programs(samples):
        printed = mil(anneal, "fmt", path).stdout
        (tmp_path / "again.mil").write_text(printed)
        assert mil(anneal, "fmt", tmp_path / "again.mil").stdout == printed, path
        summary = mil_json(anneal, "show", path)
        assert mil_json(anneal, "show", tmp_path / "again.mil") == summary, path
        statements = re.findall(
            r"(?:^ *|= )(\w+)\([^;]*;$", re.sub(r"(?m)^ *(func|program|\[|\}).*$", "", text_of(path)), re.MULTILINE
        )
        assert sum(sum(each["operations"].values()) for each in summary["functions"]) == len(statements), path


def test_printing_keeps_every_number_as_apple_wrote_it(anneal, samples):
    def numbers(text):
        return re.findall(r"val = [^(]*\((\[?-?(?:0x|\d|inf|nan).*?)\)\]", text)

    for name in ("parakeet-encoder.mil", "minilm-w8a8.mil", "small-subnormals.mil", "silero-v6.mlmodelc"):
        assert numbers(mil(anneal, "fmt", samples / name).stdout) == numbers(text_of(samples / name)) != []


def test_the_small_programs_give_their_published_values(anneal, samples):
    def output(name, inputs, *options):
        (found,) = evaluate(anneal, samples / name, inputs, *options).values()
        return found.tolist()

    assert output("small-affine.mlmodelc", {"input": np.zeros(4)}) == [-63.5, 0, 0.5, 64]
    assert output("small-subnormals.mil", {"input": np.zeros(5)}) == [n / 2**24 for n in (1, 168, 1023, 1024, -168)]
    for times, expected in ((1, 2), (2, 5), (3, 9)):
        assert output("small-state-pair.mil", {"x": np.ones((1, 4))}, f"--repeat={times}") == [[expected] * 4]
    data = np.arange(6.0).reshape(3, 2)
    assert output("small-gather.mil", {"data": data, "indices": [[-1, 7, -9, 1]]}) == [data[[2, 2, 0, 1]].tolist()]
    assert output("small-gather.mil", {"data": data, "indices": np.zeros((2, 0), int)}) == [[], []]
    assert output("small-two-functions.mil", {"input": [-1.0, 2.0]}, "--function=second") == [0, 2]
    assert output("small-enumerated.mil", {"input": [-1.0, 2.0]}) == [0, 2]
    assert output("transpose-flexible.mlmodelc", {"x": data[None]}) == [data.T.tolist()]


def test_a_shape_or_a_function_that_the_program_lacks_is_refused(anneal, samples):
    assert "not one of its enumerated shapes" in refusal(
        anneal, samples / "small-enumerated.mil", {"input": np.zeros(3)}
    )
    two = samples / "small-two-functions.mil"
    assert "axis 0 is 5, expected at most 4" in refusal(anneal, two, {"input": np.zeros(5)}, "--function=first")
    assert "name one of first, second" in refusal(anneal, two, {"input": np.zeros(2)})
    assert "no function third" in refusal(anneal, two, {}, "--function=third")


def invent_weights(path, folder):
    """The program in a folder, with small random weights at the offsets that its text names."""
    random = np.random.default_rng(0)
    # The MiniLM samples multiply their mask by minus infinity, which gives NaN, and one has NaN for its scales.
    text = text_of(path).replace("(nan)", "(0x1p-4)").replace("(-inf)", "(-0x1p+13)")
    (folder / "weights").mkdir(parents=True)
    (folder / "model.mil").write_text(text)
    for dtype, shape, name, offset in set(BLOB.findall(text)):
        count, record = np.prod(json.loads(f"[{shape}]")), int(offset)
        array = (
            random.random(count, np.float32) * 0.1 - 0.05 if "fp" in dtype else random.integers(0, 3, count, np.uint8)
        )
        if path.stem == "parakeet-preprocessor":  # it takes the logarithm of what its filters give
            array = np.abs(array)
        payload = array.astype(NUMPY[dtype]).tobytes()
        with open(folder / name, "r+b" if (folder / name).exists() else "wb") as file:
            file.write(np.array([1, 2], "<u4").tobytes())
            file.seek(record)
            file.write(
                np.array(
                    [0xDEADBEEF + (BLOB_CODES[dtype] << 32), len(payload), record + 64, 0, 0, 0, 0, 0], "<u8"
                ).tobytes()
            )
            file.write(payload)
    return folder


def invent_inputs(function):
    random = np.random.default_rng(1)
    shapes = {each["name"]: (each.get("usual") or each["shape"], each["dtype"]) for each in function["inputs"]}
    if "audio_signal" in shapes and len(shapes["audio_signal"][0]) == 2:
        shapes["audio_signal"] = ([1, 2000], "fp32")
    return {
        name: (random.uniform(-1, 1, shape) if "fp" in dtype else np.ones(shape)).astype(NUMPY[dtype])
        for name, (shape, dtype) in shapes.items()
    }


@pytest.mark.heavy
def test_a_ported_sample_gives_the_results_of_the_original(anneal, samples, tmp_path):
    for path in programs(samples):
        if path.stem in ("small-two-functions", "small-state-pair"):  # their inputs change: see test_mil_port.py
            continue
        source = path if path.is_dir() else invent_weights(path, tmp_path / "source")
        inputs = invent_inputs(mil_json(anneal, "show", source)["functions"][0])
        expected = evaluate(anneal, source, inputs)
        mil(anneal, "port", source, "--output", tmp_path / "ported")
        assert re.match(r"program\(1\.0\)\n.*\n\{\n +func main<ios16>", (tmp_path / "ported/model.mil").read_text())
        for name, found in evaluate(anneal, tmp_path / "ported", inputs).items():
            assert np.isfinite(found).all(), path
            np.testing.assert_allclose(
                found.astype(float), expected[name].astype(float), atol=2e-3, err_msg=f"{path} {name}"
            )
        subprocess.run(["rm", "-rf", tmp_path / "source", tmp_path / "ported"], check=True)


def test_lint_finds_the_known_faults_of_the_samples(anneal, samples):
    def rules(name, *options):
        return [each["rule"] for each in mil_json(anneal, "lint", samples / name, *options, status=1)["diagnostics"]]

    assert rules("minilm-w8a8.mil").count("non-finite-constant") >= 200
    assert {"multi-weight-file", "rmsnorm-square-overflow"} <= set(rules("ane-rmsnorm-classifier.mil"))
    for path in programs(samples):
        found = json.loads(subprocess.run([anneal, "mil", "lint", path, "--json"], capture_output=True).stdout)
        assert not {"type", "opset", "unknown-op"} & {each["rule"] for each in found["diagnostics"]}, path
