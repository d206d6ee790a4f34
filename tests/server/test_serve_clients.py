"""Real clients: tritonclient, and schemathesis on /openapi.json."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.double import FULL
from support.mil_text import NUMPY
from support.serving import DOUBLE, TWO_WAYS, identity, tensor


@pytest.fixture
def client(server):
    server.model("two", TWO_WAYS)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def given(name, array, binary=True):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)


A, B = np.float32([5, 7]), np.float32([1, 3])


def test_tritonclient_reads_health_metadata_and_statistics(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("two", "1")
    assert not client.is_model_ready("two", "2") and not client.is_model_ready("absent")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("two")["inputs"] == [{"name": n, "datatype": "FP32", "shape": [2]} for n in "ab"]
    assert client.get_model_config("two")["output"][1] == {"name": "p", "data_type": "TYPE_FP32", "dims": [2]}
    for _ in range(3):
        client.infer("two", [given("a", A), given("b", B)])
    stats = client.get_inference_statistics("two")
    assert stats == client.get_inference_statistics() and stats["model_stats"][0]["inference_count"] == 3


def test_tritonclient_uses_the_repository(client, server):
    assert [(each["name"], each["state"]) for each in client.get_model_repository_index()] == [("two", "READY")]
    client.load_model("two")
    with pytest.raises(InferenceServerException, match="parameters.config"):
        client.load_model("two", config="{}")
    client.unload_model("two")
    assert server.figure("leases.total") == 0
    with pytest.raises(InferenceServerException, match="POST /models"):
        client.load_model("two")


@pytest.mark.parametrize("packing", [None, "gzip", "deflate"])
def test_tritonclient_mixes_binary_and_json(client, packing):
    wanted = [triton.InferRequestedOutput("p", binary_data=False), triton.InferRequestedOutput("d")]
    options = {"request_compression_algorithm": packing, "response_compression_algorithm": packing}
    for inputs in ([given("b", B), given("a", A)], [given("a", A, False), given("b", B)]):
        result = client.async_infer("two", inputs, "1", wanted, request_id="r-1", **options).get_result()
        assert (result.as_numpy("d").tolist(), result.as_numpy("p").tolist()) == ([4, 4], [5, 21])
        assert result.get_response()["id"] == "r-1" and result.get_output("p")["data"] == [5, 21]
    assert client.infer("two", inputs, outputs=wanted[:1]).as_numpy("d") is None


def test_tritonclient_sends_every_dtype(client, server):
    for dtype in ["fp32", "fp16", "bool", "int8", "int16", "int32", "uint8", "uint16"]:
        server.model("same", identity(dtype, "?, 3"))
        assert client.get_model_metadata("same")["outputs"][0]["shape"] == [-1, 3]
        x = np.arange(6).reshape(2, 3).astype(NUMPY[dtype])
        for binary in (True, False):
            result = client.infer("same", [given("x", x, binary)], outputs=[triton.InferRequestedOutput("y", binary)])
            np.testing.assert_array_equal(result.as_numpy("y"), x, strict=True)


def test_tritonclient_is_told_what_is_wrong_or_unsupported(client):
    inputs = [given("a", A), given("b", B)]
    for arguments, words in [
        ({"inputs": inputs[:1]}, "the input b is missing"),
        ({"inputs": [given("a", A.astype(np.int64))]}, "datatype"),
        ({"inputs": inputs, "outputs": [triton.InferRequestedOutput("z")]}, "no output"),
        ({"inputs": inputs, "outputs": [triton.InferRequestedOutput("d", class_count=1)]}, "classification"),
        ({"inputs": inputs, "sequence_id": 1}, "sequence_id"),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            client.infer("two", **arguments)


def test_binary_framing_is_checked(common):
    common.model("m", DOUBLE)
    item = {"name": "x", "datatype": "FP32", "shape": [2]}
    assert common.post("/v2/models/m/infer", {"inputs": [item | {"data": [[1], [2]]}]})["outputs"][0]["data"] == [2, 4]
    for size, sent, length, words in [
        (8, 7, None, "binary_data_size"),
        (8, 9, None, "no input"),
        (4, 4, None, "takes 8"),
        (8, 8, "9999", "Inference-Header"),
        (8, 8, "-1", "Inference-Header"),
    ]:
        text = json.dumps({"inputs": [item | {"parameters": {"binary_data_size": size}}]}).encode()
        headers = {"Inference-Header-Content-Length": length or str(len(text))}
        assert words in common.post("/v2/models/m/infer", data=text + bytes(sent), headers=headers, status=400)


CONFIGURATION = """
[checks]
not_a_server_error.expected-statuses = ["2xx", "4xx", "503", "504"]
negative_data_rejection.expected-statuses = ["400", "401", "404", "413", "422", "504"]

[[operations]]
include-path-regex = "^/raw/kernels/"
exclude-method = "DELETE"
parameters = { "path.id" = "%s" }

[[operations]]
include-path-regex = "/models/"
exclude-operation-id = ["deleteModel", "v2Unload"]
parameters = { "path.name" = "m", "path.version" = "1" }
"""


@pytest.mark.heavy
def test_schemathesis_finds_no_server_error_or_mismatch(serve, tiny, tmp_path):
    """503 and 504 are right for an absent backend and a deadline of 0. No schema can say which text is valid MIL, so a
    request that fits the schema may still be refused."""
    server = serve(tiny, "--api-key=k", "--context=300", f"--settings={tmp_path}/settings", HF_HUB_CACHE=str(tmp_path))
    server.session.headers["X-Api-Key"] = "k"
    server.model("m", DOUBLE)
    server.post("/tensors", tensor([1]))
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION % server.kernel(DOUBLE).rpartition("/")[2])
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        "--header=Authorization: Bearer k",
        "--checks=all",
        "--exclude-checks=positive_data_acceptance",
        "--seed=1",
        f"--max-examples={100 if FULL else 4}",
        f"--phases={'coverage,fuzzing,stateful' if FULL else 'fuzzing'}",
        "--no-color",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True, timeout=3000
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    count = sum(map(len, server.document["paths"].values()))
    assert f"Tested: {count - 1}" in done.stdout  # it leaves out the schema's own route
