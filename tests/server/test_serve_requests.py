"""What the server makes of unusual, malformed and oversized requests."""

import base64
import gzip
import json
import random
import zlib

import numpy as np
import pytest

from support.serving import DOUBLE, X, array_of, encoded, eventually, identity, lists_of, status_on, tensor

GOOD = tensor([1, 2])
VALUES = {"dtype": "fp32", "shape": [2]}


@pytest.fixture(scope="module")
def route(common):
    return common.kernel(DOUBLE) + "/eval"


@pytest.mark.parametrize(
    ("item", "field"),
    [
        *[
            (GOOD | {"data": data}, "data")
            for data in ["AAAA", "AAAAAAAAAAA", "AAAAAAAA*AA=", "AAAAAAAAAA=A", "AA==AAAAAAAA", "=" * 12, 7]
        ],
        *[(GOOD | {"shape": [size]}, "shape[0]") for size in [-2, 1.5, "2", None, 2**31, 10**30]],
        *[(GOOD | {"shape": shape}, "shape") for shape in [2, None, [2**31 - 1] * 8]],
        (GOOD | {"shape": [1] * 9}, "shape[8]"),
        *[(GOOD | {"dtype": dtype}, "dtype") for dtype in ["fp64", "int4", "string", "", None, 1]],
        *[
            (VALUES | {"values": values}, "values")
            for values in [[1], [[1], [2]], [1, "2"], [1, None], [1, 1e39], "12"]
        ],
        *[(VALUES | {"dtype": "uint8", "values": [0, value]}, "values") for value in [256, -1, 0.5, True, "nan"]],
        (GOOD | {"byte_length": 9}, "byte_length"),
        (GOOD | {"name": 1}, "name"),
        (GOOD | {"date": ""}, "date"),
        (GOOD | {"values": [1, 2]}, ""),
        (VALUES, ""),
        ([1, 2], ""),
    ],
)
def test_a_bad_tensor_is_400_and_names_its_field(common, route, item, field):
    found = common.post(route, {"inputs": [item]}, status=400)
    assert found["param"] == f"inputs[0].{field}".rstrip(".") and found["message"].startswith(found["param"])


@pytest.mark.parametrize("inputs", [[], [GOOD, GOOD], [tensor([1, 2, 3])], [tensor([1, 2], "z")], None, {}])
def test_inputs_that_do_not_fit_the_program_are_400(common, route, inputs):
    assert common.post(route, {"inputs": inputs}, status=400)["param"] == "inputs"


LONG = b"a" * 300


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"null",
        b" ",
        b'{"inputs":[],"inputs":[]}',
        b'{"a":"\xff"}',
        b'{"a":"\\u0000"}',
        b'{"a":"\\ud800"}',
        b'{"a":1e999}',
        b'{"a":NaN}',
        b"{}\0",
        b"{} {}",
        b'{"a":"' + LONG,
        b'{"a":"' + LONG + b"\\",
        b'{"a":"' + LONG + b'\\x"}',
        b'{"a":"' + LONG + b'\xff"}',
        b'{"a":"' + LONG + b'\n"}',
        b'{"a":"' + LONG + b'"',
        b"[" * 100_000,
        b'{"a":' * 65 + b"1" + b"}" * 65,
        "{}".encode("utf-16"),
    ],
    ids=lambda body: ascii(body[-20:]),
)
def test_a_body_that_is_not_a_json_object_is_400(common, route, body):
    assert common.post(route, data=body, status=400)["param"] == "body"


@pytest.mark.parametrize("deadline", ["soon", "", "-1", "10ms", "nan", "inf", "0x10", "1,2", "\xe9"])
def test_a_bad_deadline_is_400(common, route, deadline):
    assert common.post(route, X, headers={"X-Deadline-Ms": deadline}, status=400)["param"] == "X-Deadline-Ms"


def test_a_deadline_bounds_any_request(common):
    common.get("/models", headers={"X-Deadline-Ms": "0"}, status=504)
    common.get("/models", headers={"X-Deadline-Ms": "9" * 400})


@pytest.mark.parametrize("name", ["", "a/b", "..", "a b", "é", "a" * 129, "a\r\nb"])
def test_a_model_needs_a_name_that_fits_a_path(common, name):
    assert common.post("/models", {"name": name, "mil": DOUBLE}, status=400)["param"] == "name"


def test_paths_and_methods(common, route):
    assert "/openapi.json" in common.get("/absent", status=404)["message"]
    common.get("/models/a%00b", status=400)
    common.get("/models/%22%0A" + "é" * 500, status=404)
    common.get("/models/")
    reply = common.send("PUT", "/models")
    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST, GET")
    assert (common.send("HEAD", "/health").status_code, common.send("HEAD", "/health").content) == (200, b"")
    assert common.post(f"{route}?format=raw", X, status=400)["param"] == "format"


def test_ordinary_spellings_of_a_request_just_work(common):
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    text = "\ufeff" + identity("fp32", 300).replace("\n", "\r\n") + " " * 300
    kernel = common.post("/raw/kernels", data=json.dumps({"mil": text}, ensure_ascii=False).encode())["kernel_id"]
    plain = json.dumps({"inputs": [tensor(x)]}).encode()
    wrapped = json.dumps(
        {"inputs": [tensor(x) | {"data": base64.encodebytes(x.tobytes()).decode()}]}, indent=2, sort_keys=True
    )
    bodies = [
        (b"\xef\xbb\xbf" + plain, {}),
        (wrapped.replace("\n", "\r\n").encode(), {}),
        (plain.replace(b"/", b"\\/"), {}),
        (plain.replace(b"+", b"\\u002B"), {}),
        (plain.replace(b"[300]", b"[3.0e2]"), {}),
        (iter([plain[:7], plain[7:]]), {}),
        (gzip.compress(plain[:9]) + gzip.compress(plain[9:]), {"Content-Encoding": "gzip"}),
        (zlib.compress(plain), {"Content-Encoding": "deflate"}),
    ]
    for body, headers in bodies:
        assert lists_of(common.post(f"/raw/kernels/{kernel}/eval", data=body, headers=headers)) == {"y": x.tolist()}


def test_base64_agrees_with_python_at_every_length(common):
    for length in [*range(8), 3071, 3072, 3073, 3074, 10_000]:
        data = random.Random(length).randbytes(length)
        stored = common.post("/tensors", {"dtype": "uint8", "shape": [length], "data": encoded(data)})["id"]
        assert common.send("GET", f"/tensors/{stored}?format=raw").content == data
        assert common.get(f"/tensors/{stored}")["data"] == encoded(data)


def test_damaged_requests_never_give_a_server_error(common):
    chance = random.Random(0)
    whole = json.dumps(
        {"inputs": [tensor(np.ones(80, np.float32), "x")], "steps": [{"mil": identity("fp32", 80), "inputs": ["x"]}]}
    )
    for _ in range(300):
        body = bytearray(whole.encode())
        at = chance.randrange(len(body))
        body[at : at + chance.choice([0, 1, 5, 1000])] = chance.choice(
            [b"", b'"', b"\\", b":", b"9", b"\xc3", b"[", b"-", b"null"]
        )
        assert common.send("POST", "/pipeline", data=bytes(body)).status_code in (200, 400, 422), body


# ---- Limits ----


def head(length, more=b""):
    return b"POST /tensors?dtype=uint8 HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n" % (length, more)


def test_the_usual_body_limit_is_refused_from_the_head_alone(common):
    assert status_on(common.connect(head((256 << 20) + 1))) == 413
    assert status_on(common.connect(head(256 << 20, b"Expect: 100-continue\r\n"))) == 100


def test_the_body_limit_holds_however_the_body_comes(serve):
    server, path = serve("--max-body=1000"), "/tensors?dtype=uint8"
    server.post(path, data=bytes(1000))
    server.post(path, data=bytes(1001), status=413)
    server.post(path, data=iter([bytes(600)] * 2), status=413)
    server.post(path, data=gzip.compress(bytes(500_000)), headers={"Content-Encoding": "gzip"}, status=413)
    for data, encoding in [(gzip.compress(b"ab")[:-3], "gzip"), (b"ab", "gzip"), (b"ab", "br")]:
        assert (
            server.post(path, data=data, headers={"Content-Encoding": encoding}, status=400)["param"]
            == "Content-Encoding"
        )


def test_too_many_values_are_refused_before_they_are_parsed(common, route):
    for item, count in [(b"0,", 1 << 22), (b"[],", 1 << 18)]:
        assert "as bytes" in common.post(route, data=b'{"inputs":[' + item * count + b"0]}", status=413)["message"]


def test_bodies_in_flight_share_a_budget(serve):
    server, large = serve("--body-memory=1M"), bytes(2 << 20)
    stored = server.post("/tensors?dtype=uint8", data=large)["id"]  # alone, it may pass the budget
    with server.connect(head(len(large) + 1) + large):
        eventually(lambda: server.figure("memory.body_bytes") >= len(large))
        server.post("/tensors?dtype=uint8", data=large, status=429)
        server.get(f"/tensors/{stored}", status=429)
        server.post("/tensors?dtype=uint8", data=b"small")
    server.await_figure("memory.body_bytes", 0)
    assert array_of(server.get(f"/tensors/{stored}")).tobytes() == large


def test_an_idle_connection_is_closed_but_not_one_that_waits_its_turn(serve):
    server = serve("--idle-timeout=1")
    kernel = server.kernel(DOUBLE)
    with server.occupied():
        waiting = server.begin(f"{kernel}/eval", X)
        with server.connect() as silent:
            assert silent.recv(1) == b""
        with server.connect(head(10) + b"half") as silent:
            assert silent.recv(12) in (b"", b"HTTP/1.1 408")
        server.session.close()
    assert status_on(waiting) == 200
