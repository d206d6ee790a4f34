"""One suite for every backend: the CPU, real MLX, and the Neural Engine's code on the test double."""

import json
import subprocess

import numpy as np
import pytest
from client import Client, Code, letters
from test_mil_operations import CASES, sheet_of
from test_mil_samples import SILERO, probabilities
from test_mlx_parity import SIZES, converted, mlx_logits

from support.folders import tiny_folder
from support.programs import evaluate, write_text

pytestmark = pytest.mark.usefixtures("unrounded_cpu")
BACKENDS = ["cpu", "ane", "ane-prefill", pytest.param("mlx", marks=pytest.mark.heavy)]
GREEDY = {"max_tokens": 6, "ignore_eos": True, "temperature": 0, "logprobs": 5}


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "mlx":
        request.getfixturevalue("mlx")
    return request.param


@pytest.fixture
def machine(backend, build, request):
    """The command line, the API's driver and the variables that they need."""
    if not backend.startswith("ane"):
        return build / "anneal", build / "tests/api/drive_api", None
    double = request.getfixturevalue("double")
    return double.anneal, double.driver, double.environment("m4")


@pytest.fixture
def api(machine):
    with Client(*machine[1:]) as client:
        yield client


def check_close(found, expected, tolerance=0.02):
    assert found["tokens"] == expected["tokens"]
    np.testing.assert_allclose(
        np.array(found["logprobs"])[..., 1], np.array(expected["logprobs"])[..., 1], atol=tolerance
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_type": "qwen3", "head_dim": 48},
        {"model_type": "qwen2", "stored": "F16"},
        {"tie_word_embeddings": False, "stored": "F32"},
    ],
    ids=["llama", "qwen3", "qwen2", "untied"],
)
def test_each_architecture_agrees_with_the_cpu_across_pages(api, backend, settings):
    folder, request = tiny_folder(**settings), {"tokens": letters(510, 0), **GREEDY}
    (expected,) = api.alone(folder, [request], backend="cpu")
    api("load", folder=folder, backend=backend, prefill_chunk=200)
    found = api("generate", **request)
    assert (found["backend"], found["fallbacks"]) == (backend, [])
    check_close(found, expected)


def test_batches_shared_prefixes_and_drafts(api, backend, tiny):
    stem = letters(300, 1)
    requests = [{"tokens": stem[: 100 * i] + letters(7, i) * 4, **GREEDY} for i in range(4)]
    expected = api.alone(tiny, requests, backend="cpu")
    api("load", folder=tiny, backend=backend)
    api("generate", tokens=stem, max_tokens=1)
    found = api.together(requests)
    assert found[3]["cached_tokens"] >= 299
    for ours, theirs in zip(found, expected, strict=True):
        check_close(ours, theirs)


def test_cancelling_unloading_and_limits(api, backend, tiny):
    request = {"tokens": letters(40, 2), **GREEDY}
    api("load", folder=tiny, backend=backend, no_prefix_cache=True)
    first = api("generate", **request)
    assert api("generate", **request, at=2, decline=True)["finish"] == "cancelled"
    assert api("generate", **request)["logprobs"] == first["logprobs"]
    api("unload")
    api.refusal(Code.NOT_LOADED, "generate", **request)
    api.refusal(Code.CANCELLED, "load", folder=tiny, backend=backend, at=1, decline=True)
    assert "needs" in api.refusal(Code.NO_MEMORY, "load", folder=tiny, backend=backend, memory_limit=1000)


def test_a_program(machine, backend, tmp_path):
    image, random = "tensor<fp16, [1, 8, 1, 32]>", np.random.default_rng(0)
    weight, x = random.integers(-3, 4, (8, 8)), random.uniform(-1, 1, (1, 8, 1, 32)).astype(np.float16)
    matrix = "tensor<fp16, [8, 8, 1, 1]>"
    body = f"""{matrix} w = const()[val = {matrix}({weight[..., None, None].tolist()})];
        {image} c = conv(x = x, weight = w);
        {image} s = silu(x = c);
        {image} y = mul(x = s, y = x);"""
    found = evaluate(
        machine[0], write_text(tmp_path, f"{image} x", body, "y"), {"x": x}, f"--backend={backend}", **machine[2] or {}
    )
    c = np.einsum("oi,bihw->bohw", weight, x.astype(float))
    np.testing.assert_allclose(found["y"], c / (1 + np.exp(-c)) * x, rtol=3e-3, atol=1e-3)


# ---- What MLX takes, and the Neural Engine does not ----


@pytest.mark.heavy
@pytest.mark.parametrize("flexible", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_an_operation_on_mlx_agrees_with_its_oracle(anneal, mlx, tmp_path, name, flexible):
    sheet = sheet_of(name, flexible=flexible)
    sheet.verify(anneal, sheet.program.write(tmp_path), "--backend=mlx")


@pytest.mark.heavy
def test_a_state_operation_may_stand_anywhere_in_a_program_on_mlx(anneal, mlx, tmp_path):
    """The plug-in evaluates at every 16th operation. With three in a round, each of them is the 16th in its turn."""
    pair = "tensor<fp16, [2]>"
    rounds = [
        f"""{pair} old{i} = read_state(input = s);
        {pair} new{i} = add(x = old{i}, y = x);
        write_state(input = s, data = new{i});"""
        for i in range(16)
    ]
    path = write_text(tmp_path, f"state<{pair}> s, {pair} x", "\n".join(rounds), "new15")
    assert evaluate(anneal, path, {"x": [1, 2]}, "--backend=mlx", "--repeat=2")["new15"].tolist() == [32, 64]


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["silero-v6", "silero-v6-lut4"])
def test_silero_on_mlx(anneal, mlx, shared, name):
    found = probabilities(anneal, shared / f"data/mil/{name}.mlmodelc", "--backend=mlx")
    np.testing.assert_allclose(found, np.array(SILERO[name].split(), float), atol=3e-4)


@pytest.mark.heavy
@pytest.mark.parametrize("bits", [2, 3, 4, 6, 8])
def test_a_quantised_folder_on_mlx_agrees_with_mlx_lm(anneal, mlx, tmp_path, bits):
    folder = converted(tiny_folder(model_type="qwen3", **SIZES), tmp_path / "mlx", q_bits=bits)
    command = [anneal, "run", folder, "1234", "--raw", "--backend=mlx", "--logprobs=5", "--max-tokens=1", "--json"]
    (step,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["logprobs"]
    logits = np.asarray(mlx_logits(folder)(list(b"1234"), 1), float)[0]
    for each in step["top"]:
        assert each["logprob"] - step["top"][0]["logprob"] == pytest.approx(
            logits[each["id"]] - logits[step["top"][0]["id"]], abs=0.05
        )


@pytest.mark.heavy
def test_the_plug_in_is_found_beside_the_program_and_once_installed(anneal, mlx, build, tmp_path):
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path], check=True, capture_output=True)
    for program in (anneal, tmp_path / "bin/anneal"):
        subprocess.run([program, "doctor", "--backend=mlx"], env={"ANNEAL_HOME": tmp_path}, check=True)
