"""Pipelines, comparisons and the tensor store."""

import numpy as np
import pytest

from support.serving import DOUBLE, SQUARED, TOTAL, TWO_WAYS, X, array_of, identity, lists_of, scale, tensor, text_of

OCTETS = {"Content-Type": "application/octet-stream"}
X16 = np.linspace(-2, 2, 128).astype(np.float16).reshape(1, 4, 1, 32)


def test_a_pipeline_chains_kernels_models_and_programs(server):
    server.model("two", TWO_WAYS)
    steps = [
        {"name": "first", "kernel_id": server.kernel(DOUBLE).rpartition("/")[2], "inputs": ["x"]},
        {"name": "both", "model": "two", "inputs": {"b": "x", "a": "first.y"}},
        {"mil": scale(10), "inputs": {"x": "both.p"}},
    ]
    body = {"inputs": [tensor([1, 3], "x")], "steps": steps}
    assert lists_of(server.post("/pipeline", body)) == {"2.y": [20, 180]}
    reply = server.post("/pipeline", body | {"outputs": ["both.d", "x", "2.y"]})
    assert lists_of(reply) == {"both.d": [1, 3], "x": [1, 3], "2.y": [20, 180]}
    assert [(step["name"], step["backend"]) for step in reply["steps"]] == [(n, "cpu") for n in ("first", "both", "2")]
    assert server.figure("leases.total") == 2


@pytest.mark.parametrize(
    ("last", "more", "status", "field"),
    [
        ({"model": "absent", "inputs": ["x"]}, {}, 404, "steps[1].model"),
        ({"kernel_id": "absent", "inputs": ["x"]}, {}, 404, "steps[1].kernel_id"),
        ({"mil": DOUBLE, "inputs": ["1.y"]}, {}, 400, "steps[1].inputs"),
        ({"mil": DOUBLE, "inputs": {"z": "x"}}, {}, 400, "steps[1].inputs"),
        ({"mil": DOUBLE, "inputs": []}, {}, 400, "steps[1].inputs"),
        ({"mil": DOUBLE, "inputs": [3]}, {}, 400, "steps[1].inputs[0]"),
        ({"mil": DOUBLE, "inputs": "x"}, {}, 400, "steps[1].inputs"),
        ({"mil": identity("fp32", 3), "inputs": ["0.y"]}, {}, 400, "steps[1].inputs"),
        ({"mil": identity("int32", 2), "inputs": ["0.y"]}, {}, 400, "steps[1].inputs"),
        ({"mil": DOUBLE, "model": "total", "inputs": ["x"]}, {}, 400, "steps[1]"),
        ({"model": "total", "backend": "mlx", "inputs": ["x"]}, {}, 400, "steps[1].backend"),
        ({"name": "0", "mil": DOUBLE, "inputs": ["x"]}, {}, 400, "steps[1].name"),
        ({"mil": "program", "inputs": ["x"]}, {}, 422, None),
        ("step", {}, 400, "steps[1]"),
        ({"mil": DOUBLE, "inputs": ["x"]}, {"outputs": ["1.z"]}, 400, "outputs[0]"),
        ({"mil": DOUBLE, "inputs": ["x"]}, {"steps": []}, 400, "steps"),
        ({"mil": DOUBLE, "inputs": ["x"]}, {"steps": {}}, 400, "steps"),
        ({"mil": DOUBLE, "inputs": ["x"]}, X, 400, "inputs[0].name"),
    ],
)
def test_a_pipeline_is_checked_whole_before_any_step_runs(common, last, more, status, field):
    model, leases = common.model("total", TOTAL), common.figure("leases.total")
    body = {"inputs": [tensor([1, 2], "x")], "steps": [{"model": "total", "inputs": ["x"]}, last]} | more
    assert common.post("/pipeline", body, status=status)["param"] == (field or "steps[1]")
    assert (common.run(model, [0, 0]), common.figure("leases.total")) == ({"y": [0, 0]}, leases)


@pytest.mark.heavy
def test_a_pipeline_crosses_backends(mlx, serve_mac):
    steps = [
        {"mil": SQUARED, "backend": b, "inputs": [source]}
        for b, source in [("ane", "x"), ("mlx", "0.y"), ("cpu", "1.y")]
    ]
    reply = serve_mac().post("/pipeline", {"inputs": [tensor(X16, "x")], "steps": steps})
    assert [step["backend"] for step in reply["steps"]] == ["ane", "mlx", "cpu"]
    assert lists_of(reply)["2.y"] == np.square(np.square(np.square(X16))).tolist()


# ---- Comparing ----


@pytest.mark.heavy
def test_with_no_body_the_neural_engine_is_compared_with_mlx(mlx, serve_mac):
    server = serve_mac()
    report = server.post("/mlx/compare")
    assert [side["backend"] for side in report["timings"]] == report["backends"] == ["ane", "mlx"]
    assert report["agree"] and report["outputs"][0]["cosine"] > 0.9999
    assert all(0 < side["best_s"] <= side["median_s"] for side in report["timings"])
    found = server.post("/mlx/diff")
    assert (found["agree"], found["first_difference"], found["compared"]) == (True, None, 4)
    assert server.figure("leases.total") == 0


def test_a_device_that_goes_wrong_is_measured_against_numpy(serve_mac):
    """The double zeroes the first half of the rows, from the evaluation after the check that follows loading."""
    body = {"mil": SQUARED, "backends": ["ane", "cpu"], "inputs": [tensor(X16)]}
    report = serve_mac("wrong-numbers=4").post("/mlx/compare", body)
    right = np.square(X16).astype(np.float64).ravel()
    wrong = np.concatenate([np.zeros(64), right[64:]])
    expected = {
        "max_abs_error": 4,
        "worst_index": 0,
        "mean_abs_error": np.abs(right - wrong).mean(),
        "relative_error": np.linalg.norm(right - wrong) / np.linalg.norm(right),
        "cosine": right @ wrong / np.linalg.norm(right) / np.linalg.norm(wrong),
    }
    assert not report["agree"]
    assert {key: report["outputs"][0][key] for key in expected} == pytest.approx(expected, rel=2e-3)


def test_diff_names_the_first_operation_whose_results_part(serve_mac):
    """A sum of products passes 32,768 on the way, which the device cannot hold."""
    square = "tensor<fp16, [1, 1, 32, 32]>"
    body = f"""{square} a = abs(x = x);
    {square} b = add(x = a, y = fp16(1));
    {square} product = matmul(x = b, y = b, transpose_x = bool(false), transpose_y = bool(false));
    {square} y = sqrt(x = product);"""
    server, request = serve_mac(), {"mil": text_of(f"{square} x", body), "backends": ["ane", "cpu"]}
    assert server.post("/mlx/diff", request | {"inputs": [tensor(np.full((1, 1, 32, 32), 2, np.float16))]})["agree"]
    found = server.post("/mlx/diff", request | {"inputs": [tensor(np.full((1, 1, 32, 32), 32, np.float16))]})
    first = found["first_difference"]
    assert (found["agree"], found["compared"], first["name"], first["operation"], first["line"]) == (
        False,
        2,
        "product",
        "matmul",
        5,
    )


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"backends": ["cpu"]}, "backends"),
        ({"backends": ["cpu", "mlx,cpu"]}, "backends[1]"),
        ({"backends": ["auto", "cpu"]}, "backends[0]"),
        ({"iterations": 0}, "iterations"),
        ({"iterations": "3"}, "iterations"),
        ({"tolerance": -1}, "tolerance"),
        ({"inputs": []}, "inputs"),
    ],
)
def test_a_bad_comparison_names_its_field(common, body, field):
    assert common.post("/mlx/compare", {"backends": ["cpu", "cpu"]} | body, status=400)["param"] == field


# ---- The store ----


def test_a_tensor_goes_in_and_out_as_json_or_raw_bytes(server):
    x = np.arange(6, dtype=np.int16).reshape(2, 3)
    first = server.post("/tensors", tensor(x, "grid"))
    second = server.post("/tensors?dtype=int16&shape=2,3&name=a%20b%2F%C3%A9", data=x.tobytes())
    assert first["id"].startswith("local:") and second["name"] == "a b/é"
    assert [each["id"] for each in server.get("/tensors")["tensors"]] == [first["id"], second["id"]]
    for path in (f"/tensors/{first['id']}", f"/tensors/{second['id'].replace(':', '%3A')}"):
        np.testing.assert_array_equal(array_of(server.get(path)), x, strict=True)
        assert server.get(f"{path}?format=values")["values"] == list(range(6))
        for raw in (
            server.send("GET", f"{path}?format=raw"),
            server.send("GET", path, headers={"Accept": OCTETS["Content-Type"]}),
        ):
            assert (raw.content, raw.headers["X-Tensor-Dtype"], raw.headers["X-Tensor-Shape"]) == (
                x.tobytes(),
                "int16",
                "[2,3]",
            )
        server.delete(path)
        server.get(path, status=404)
    assert server.figure("memory.store_bytes") == 0


def test_a_ref_stands_wherever_a_tensor_does(common):
    ref = {"ref": common.post("/tensors", tensor([1, 2]))["id"]}
    kernel, model, inputs = common.kernel(DOUBLE), common.model("m", DOUBLE), {"inputs": [ref]}
    replies = [
        common.post(f"{kernel}/eval", inputs),
        common.post(f"{model}/run", inputs),
        common.outcome(common.submit(kernel, inputs)),
        common.post(f"{kernel}/batch-eval", inputs | {"inputs_per_item": 1})["items"][0],
        common.post("/pipeline", {"inputs": [ref | {"name": "x"}], "steps": [{"model": "m", "inputs": ["x"]}]}),
    ]
    assert [array_of(reply["outputs"][0]).tolist() for reply in replies] == [[2, 4]] * 5
    assert common.post("/mlx/diff", inputs | {"mil": DOUBLE, "backends": ["cpu", "cpu"]})["agree"]
    kept = common.post(f"{kernel}/eval?format=ref", inputs)["outputs"][0]
    assert lists_of(common.post(f"{kernel}/eval", {"inputs": [kept | {"name": "x"}]})) == {"y": [4, 8]}
    assert common.post(f"{kernel}/eval", {"inputs": [ref | {"shape": [1, 2]}]}, status=400)["param"] == "inputs[0].ref"
    assert common.post(f"{kernel}/eval", {"inputs": [{"ref": "local:0"}]}, status=404)["param"] == "inputs[0].ref"


def test_a_full_store_refuses_and_drops_nothing(serve):
    server = serve("--store-memory=100")
    held = server.post("/tensors", data=bytes(90), headers=OCTETS)
    server.post("/tensors", data=bytes(11), headers=OCTETS, status=413)
    found = server.post(f"{server.kernel(TWO_WAYS)}/eval?format=ref", {"inputs": X["inputs"] * 2}, status=413)
    assert "the evaluation ran" in found["message"]
    assert [each["id"] for each in server.get("/tensors")["tensors"]] == [held["id"]]


def test_a_tensor_expires(serve):
    server = serve("--store-ttl=1000")
    lasting, brief = server.post("/tensors", tensor([1])), server.post("/tensors", tensor([1, 2]) | {"ttl_s": 0.05})
    assert 900 < lasting["expires_in_s"] <= 1000
    server.await_figure("memory.store_bytes", 4)
    server.get(f"/tensors/{brief['id']}", status=404)
    assert server.post("/tensors", tensor([1]) | {"ttl_s": 1001}, status=400)["param"] == "ttl_s"


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("dtype=fp64", "dtype"),
        ("dtype=fp32", "body"),
        ("shape=2,x", "shape"),
        ("shape=-6", "shape[0]"),
        ("shape=7", "body"),
        ("ttl_s=soon", "ttl_s"),
        ("ttl_s=null", "ttl_s"),
        ("name=%FF", "name"),
        ("name=a&name=b", "name"),
        ("size=6", "size"),
    ],
)
def test_a_bad_upload_names_its_field(common, query, field):
    assert common.post(f"/tensors?{query}", data=bytes(6), headers=OCTETS, status=400)["param"] == field
