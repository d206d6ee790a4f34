"""The tensor store's tier in Redis."""

import socket

import numpy as np
import pytest

from support.serving import DOUBLE, array_of, eventually, lists_of, tensor

pytestmark = pytest.mark.threads


def test_servers_share_it(redis, serve):
    first, second = serve(f"--tensor-store={redis.url}", "--store-memory=4M"), serve(redis.option)
    large = np.arange(700_000, dtype=np.float32).reshape(7, -1)
    ids = [first.post("/tensors", tensor(each, "t"))["id"] for each in (large, np.float32([1, 2]), np.float32([]))]
    assert all(each.startswith("remote:127.0.0.1:") for each in ids) and len(set(ids)) == 3
    assert np.array_equal(array_of(second.get(f"/tensors/{ids[0]}")), large)
    assert second.get(f"/tensors/{ids[2]}")["byte_length"] == 0
    assert {(t["id"], t["name"]) for t in second.get("/tensors")["tensors"]} == {(each, "t") for each in ids}
    made = first.post(f"{first.kernel(DOUBLE)}/eval?format=ref", {"inputs": [{"ref": ids[1]}]})["outputs"][0]["ref"]
    assert array_of(second.get(f"/tensors/{made}")).tolist() == [2, 4]
    assert "no room" in first.post("/tensors", tensor(large), status=413)["message"]
    for each in [*ids, made]:
        second.delete(f"/tensors/{each}")
        first.get(f"/tensors/{each}", status=404), first.delete(f"/tensors/{each}", status=404)
    brief = first.post("/tensors", tensor(large) | {"ttl_s": 0.2})["id"]
    eventually(lambda: second.send("GET", f"/tensors/{brief}").status_code == 404)
    assert redis.keys("tensor") == [] and first.get("/tensors") == {"tensors": [], "unreachable": []}


def test_with_the_remote_down_or_full_a_put_lands_locally_and_says_so(redis, serve):
    server = serve(f"--tensor-store={redis.url}")
    kernel, remote = server.kernel(DOUBLE), server.post("/tensors", tensor([1, 2]))
    redis.client.config_set("maxmemory", 1)
    full = server.post("/tensors", tensor([3, 4]))
    assert "fallback" not in remote and full["id"].startswith("local:") and "OOM" in full["fallback"]["reason"]
    assert [t["id"] for t in server.get("/tensors")["tensors"]] == [full["id"], remote["id"]]
    redis.kill()
    (output,) = server.post(f"{kernel}/eval?format=ref", {"inputs": [{"ref": full["id"]}]})["outputs"]
    assert output["ref"].startswith("local:") and f"Redis at 127.0.0.1:{redis.port}" in output["fallback"]["reason"]
    assert lists_of(server.post(f"{kernel}/eval", {"inputs": [{"ref": output["ref"]}]})) == {"y": [12, 16]}
    server.get(f"/tensors/{remote['id']}", status=503), server.delete(f"/tensors/{remote['id']}", status=503)
    listed = server.get("/tensors")
    assert [t["id"] for t in listed["tensors"]] == [full["id"], output["ref"]]
    assert [each["tier"] for each in listed["unreachable"]] == ["remote"]
    redis.start()
    assert server.post("/tensors", tensor([1]))["id"].startswith("remote:")


def test_an_id_makes_the_server_contact_no_other_host(redis, serve):
    configured = serve(f"--tensor-store={redis.url}")
    tid = configured.post("/tensors", tensor([1]))["id"].rpartition(":")[2]
    with socket.create_server(("127.0.0.1", 0)) as other:
        for server in (configured, serve()):
            for name in (f"remote:127.0.0.1:{other.getsockname()[1]}:{tid}", f"remote:localhost:{tid}", "remote:"):
                for method in ("GET", "DELETE"):
                    assert "not started with" in server.call(method, f"/tensors/{name}", status=404)["message"]
        other.setblocking(False)
        pytest.raises(BlockingIOError, other.accept)
    configured.get(f"/tensors/local:{tid}", status=404)
