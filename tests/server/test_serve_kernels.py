"""The gate, leases and output descriptors."""

import numpy as np
import pytest

from support.mil_text import NUMPY, WEIGHTS
from support.serving import (
    DOUBLE,
    ENDLESS,
    ILL_TYPED,
    NOT_FOR_THE_ANE,
    SQUARED,
    TOTAL,
    TWO_WAYS,
    ZEROS,
    X,
    array_of,
    identity,
    lists_of,
    scale,
    tensor,
    weighted,
    weighted_fields,
)

ENTRANCES = {
    "/raw/kernels": lambda mil, backend: {"mil": mil, "backend": backend},
    "/models": lambda mil, backend: {"name": "m", "mil": mil, "backend": backend},
    "/pipeline": lambda mil, backend: {"steps": [{"mil": mil, "backend": backend, "inputs": []}]},
    "/mlx/compare": lambda mil, backend: {"mil": mil, "backends": ["cpu", backend]},
    "/mlx/diff": lambda mil, backend: {"mil": mil, "backends": [backend, "cpu"]},
}


def test_a_kernel_from_compile_to_free(server):
    made = server.post("/raw/kernels", {"mil": TWO_WAYS})
    kernel, port = f"/raw/kernels/{made['kernel_id']}", {"dtype": "fp32", "shape": [2], "byte_length": 8}
    assert (made["backend"], made["warnings"]) == ("cpu", [])
    assert (made["inputs"], made["outputs"]) == ([{"name": n} | port for n in "ab"], [{"name": n} | port for n in "dp"])
    assert server.get(kernel) == made and server.get("/raw/kernels") == {"kernels": [made]}
    assert server.run(kernel, [5, 7], [1, 3]) == {"d": [4, 4], "p": [5, 21]}
    named = server.post(f"{kernel}/eval", {"inputs": [tensor([5, 7], "b"), tensor([1, 3], "a")]})
    assert lists_of(named)["d"] == [-4, -4]
    server.delete(kernel)
    server.get(kernel, status=404)
    server.post(f"{kernel}/eval", X, status=404)
    assert (server.figure("leases.total"), server.figure("memory.kernel_bytes")) == (0, 0)


@pytest.mark.parametrize("route", ENTRANCES)
def test_every_entrance_lints_before_it_looks_for_the_backend(serve, route):
    server = serve()
    if next(b for b in server.get("/v1/resources")["backends"] if b["name"] == "ane")["available"]:
        pytest.skip("this machine has a Neural Engine")
    for mil, backend, rule in [
        (ILL_TYPED, "cpu", "type"),
        (ILL_TYPED, "ane", "type"),
        (NOT_FOR_THE_ANE, "ane", "op-rejected"),
    ]:
        found = server.post(route, ENTRANCES[route](mil, backend), status=422)["diagnostics"][0]
        assert (found["rule"], found["line"]) == (rule, 3)
    assert server.post(route, ENTRANCES[route]("program(", "cpu"), status=422)["diagnostics"][0]["line"] == 1
    assert "backend ane" in server.post(route, ENTRANCES[route](SQUARED, "ane"), status=503)["message"]
    assert "backend" in server.post(route, ENTRANCES[route](SQUARED, "gpu"), status=400)["param"]
    assert server.figure("leases.total") == 0


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bool", "int8", "int16", "int32", "uint8", "uint16"])
def test_every_dtype_as_bytes_and_as_values(common, dtype):
    kind = NUMPY[dtype]
    if dtype.startswith("fp"):
        x = np.array(
            [np.finfo(kind).max, np.finfo(kind).smallest_subnormal, 1 / 3, -0.0, np.nan, np.inf, -np.inf], kind
        )
    else:
        x = np.array([0, 1, 1] if dtype == "bool" else [np.iinfo(kind).min, np.iinfo(kind).max, 5], kind)
    kernel = common.kernel(identity(dtype, len(x)))
    spelled = common.post(f"{kernel}/eval?format=values", {"inputs": [tensor(x)]})["outputs"][0]
    assert np.array(spelled["values"], kind).tobytes() == x.tobytes()
    back = common.post(f"{kernel}/eval", {"inputs": [spelled | {"name": "x"}]})["outputs"][0]
    assert array_of(back).tobytes() == x.tobytes()


def test_weights_come_inline_or_from_the_store(server):
    vector = np.arange(1000, dtype=np.float32)
    assert server.run(server.kernel(**weighted_fields(vector)), vector)["y"] == (2 * vector).tolist()
    text, file = weighted(-vector)
    ref = server.post("/tensors", data=file, headers={"Content-Type": "application/octet-stream"})["id"]
    kernel = server.kernel(text, weights={WEIGHTS: {"ref": ref}})
    server.delete(f"/tensors/{ref}")
    assert server.run(kernel, vector)["y"] == [0] * 1000


def test_no_request_reads_a_file_on_the_server(server, tmp_path):
    text, file = weighted([1, 2])
    (tmp_path / "weight.bin").write_bytes(file)
    for path in (f"{tmp_path}/weight.bin", f"@model_path/{'../' * 20}{tmp_path}/weight.bin"):
        server.post("/raw/kernels", {"mil": text.replace(f"@model_path/{WEIGHTS}", path)}, status=422)
    (tmp_path / "model.mil").write_text(DOUBLE)
    server.post("/raw/kernels", {"mil": str(tmp_path / "model.mil")}, status=422)


def test_a_function_is_chosen_by_name(common):
    two = DOUBLE.rstrip("}\n") + scale(3).replace("program(1.3) {", "").replace("main", "triple")
    assert common.run(common.kernel(two, function="triple"), [1, 2]) == {"y": [3, 6]}
    assert "absent" in common.post("/raw/kernels", {"mil": two, "function": "absent"}, status=422)["message"]


def test_equal_programs_share_a_compile_but_never_state(server):
    first, second, model = server.kernel(TOTAL), server.kernel(TOTAL), server.model("m", TOTAL)
    assert (server.figure("leases.compiles"), server.figure("leases.total")) == (1, 3)
    assert [server.run(k, [1, 2])["y"][1] for k in (first, first, second, model, first)] == [2, 4, 2, 2, 6]
    server.post(f"{first}/reset")
    assert [server.run(k, [1, 2])["y"][1] for k in (first, second)] == [2, 4]
    server.delete(first)
    assert server.run(model, [1, 2])["y"] == [2, 4]


def test_programs_that_differ_only_in_weights_share_nothing(server):
    kernels = [server.kernel(**weighted_fields([n, n])) for n in (1, 2)]
    assert [server.run(kernel, [0, 0])["y"] for kernel in kernels] == [[1, 1], [2, 2]]


def test_a_replacement_frees_the_old_lease_and_a_failed_one_keeps_it(serve):
    server = serve("--max-kernels=1")
    for factor in (2, 3):
        assert server.post("/models", {"name": "m", "mil": scale(factor)})["replaced"] == (factor == 3)
    server.post("/models", {"name": "m", "mil": ILL_TYPED}, status=422)
    server.post("/models", {"name": "m", "mil": DOUBLE, "output_descriptors": []}, status=400)
    assert server.run("/models/m", [1, 2]) == {"y": [3, 6]}
    assert (server.figure("leases.total"), server.figure("leases.programs")) == (1, 1)
    assert "limit" in server.post("/raw/kernels", {"mil": DOUBLE}, status=413)["message"]
    server.delete("/models/m")
    assert server.get("/models") == {"models": []} and server.figure("leases.total") == 0


@pytest.mark.threads
@pytest.mark.parametrize("change", ["replace", "unregister"])
def test_an_accepted_evaluation_finishes_on_the_old_model(server, change):
    server.model("m", DOUBLE)
    with server.occupied():
        waiting = server.begin("/models/m/run?format=values", X)
        server.await_figure("queue.pending", 2)
        server.model("m", scale(3)) if change == "replace" else server.delete("/models/m")
    with waiting:
        reply = b""
        while not reply.endswith(b"}]}"):
            reply += waiting.recv(4096)
    assert b'"values":[2,4]' in reply
    server.await_figure("leases.total", change == "replace")


def test_kernels_have_a_byte_limit(serve):
    server = serve("--kernel-memory=1M")
    held = server.kernel(**weighted_fields(np.ones(150_000)))
    for count in (150_000, 300_000):
        server.post("/raw/kernels", weighted_fields(np.zeros(count)), status=413)
    server.delete(held)
    assert server.figure("memory.kernel_bytes") == 0
    server.kernel(**weighted_fields(np.zeros(150_000)))


def test_a_temporary_kernel_is_freed_when_its_client_leaves_or_is_late(server):
    pipeline = {"inputs": [tensor([0, 0], "x")], "steps": [{"mil": ENDLESS, "inputs": ["x"]}]}
    comparison = {"mil": ENDLESS, "backends": ["cpu", "cpu"]} | ZEROS
    for route, body in [("/pipeline", pipeline), ("/mlx/compare", comparison)]:
        with server.begin(route, body):
            server.await_figure("queue.executing", 1)
        server.await_figure("leases.total", 0)
        server.post(route, body, headers={"X-Deadline-Ms": "300"}, status=504)
        assert (server.figure("leases.total"), server.figure("queue.pending")) == (0, 0)


def test_outputs_have_a_limit_and_a_refused_evaluation_keeps_the_state(serve):
    server = serve("--max-output=20")
    kernel = server.kernel(TOTAL)
    items = server.post(f"{kernel}/batch-eval", {"inputs": X["inputs"] * 3, "inputs_per_item": 1})["items"]
    assert [item.get("error", {}).get("code") for item in items] == [None, None, "too_large"]
    assert server.run(kernel, [0, 0]) == {"y": [2, 4]}


def test_sizes_that_vary_are_null_and_each_output_has_its_own(common):
    made = common.post("/raw/kernels", {"mil": identity("fp32", "?, 2")})
    assert made["outputs"] == [{"name": "y", "dtype": "fp32", "shape": [None, 2], "byte_length": None}]
    for rows in (1, 3):
        assert common.run(f"/raw/kernels/{made['kernel_id']}", np.ones((rows, 2), np.float32)) == {"y": [[1, 1]] * rows}


def test_descriptors_are_honoured_if_their_lengths_agree_and_forgotten_on_unload(common):
    own = {"name": "halves", "dtype": "uint16", "shape": [2, 2], "byte_length": 8}
    model = common.model("described", DOUBLE, output_descriptors=[own])
    assert common.get(model)["outputs"] == [own]
    assert common.run(model, [1, 2]) == {"halves": np.float32([2, 4]).view(np.uint16).reshape(2, 2).tolist()}
    assert common.run(common.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}  # though it shares the compile
    common.delete(model)
    assert common.run(common.model("described", DOUBLE), [1, 2]) == {"y": [2, 4]}


@pytest.mark.parametrize("descriptors", [[{"shape": [3]}], [{"dtype": "fp16"}], [{"byte_length": 4}], [], [{}, {}]])
def test_descriptors_that_disagree_are_refused(common, descriptors):
    found = common.post("/raw/kernels", {"mil": DOUBLE, "output_descriptors": descriptors}, status=400)
    assert found["param"].startswith("output_descriptors")


def test_a_descriptor_of_sizes_that_vary_is_checked_at_each_evaluation(common):
    kernel = common.kernel(identity("fp32", "?"), output_descriptors=[{"shape": [1, 2]}])
    assert common.run(kernel, [1, 2]) == {"y": [[1, 2]]}
    assert common.post(f"{kernel}/eval", {"inputs": [tensor([1, 2, 3])]}, status=400)["param"] == "output_descriptors"


X16 = np.linspace(-2, 2, 128).astype(np.float16).reshape(1, 4, 1, 32)


@pytest.mark.parametrize("profile", ["m1", "m4", "m5-macos27"])
def test_a_kernel_on_the_neural_engine(serve_mac, double, profile):
    server = serve_mac(profile)
    kernel = server.kernel(SQUARED, backend="ane")
    reply = server.post(f"{kernel}/eval", {"inputs": [tensor(X16)]})
    assert (reply["backend"], lists_of(reply)["y"]) == ("ane", (X16 * X16).tolist())
    assert lists_of(server.outcome(server.submit(kernel, {"inputs": [tensor(X16)]}))) == lists_of(reply)
    passed_over = server.post("/raw/kernels", {"mil": NOT_FOR_THE_ANE, "backend": "ane,cpu"})
    assert (passed_over["backend"], passed_over["fallbacks"][0]["from"]) == ("cpu", "ane")
    server.stop()
    assert double.is_clean()


def test_the_server_makes_no_private_call_until_the_neural_engine_is_named(serve_mac, double):
    server = serve_mac()
    assert server.post("/raw/kernels", {"mil": SQUARED})["backend"] == "cpu"
    server.stop()
    assert double.counts["calls"] == 0


def test_a_failed_device_is_502_and_returns_its_slot(serve_mac):
    server = serve_mac("on=evaluate,fail-from=12", "--max-pending=1")
    kernel = server.kernel(SQUARED, backend="ane")
    statuses = [server.send("POST", f"{kernel}/eval", {"inputs": [tensor(X16)]}).status_code for _ in range(14)]
    assert statuses[0] == 200 and statuses[-3:] == [502] * 3
    assert server.outcome(server.submit(kernel, {"inputs": [tensor(X16)]}))["error"]["code"] == "device_failed"


@pytest.mark.heavy
def test_kernels_on_mlx_keep_their_states_apart(mlx, serve):
    server = serve()
    first, second = (server.kernel(TOTAL, backend="mlx") for _ in range(2))
    assert server.get(first)["backend"] == "mlx"
    assert [server.run(k, [1, 2])["y"][1] for k in (first, first, second, first)] == [2, 4, 2, 6]
    server.post(f"{first}/reset")
    assert [server.run(k, [1, 2])["y"][1] for k in (first, second)] == [2, 4]
