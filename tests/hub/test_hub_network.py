"""Downloads over a bad line, from servers that refuse or misbehave, and with a token."""

import gzip
import json
import ssl
import subprocess
from dataclasses import replace

import pexpect
import pytest

from hub.loopback import NAME, Hub, Reply, refusal, tag

WEIGHTS = "model.safetensors"


def on_weights(hub, change):
    """Changes the storage server's replies."""
    hub.intercept = lambda request, reply: change(reply) if request.storage else None


def ranges(hub):
    return [request.headers["Range"] for request in hub.requests if request.storage]


@pytest.fixture
def partial(user, files):
    path = user.repo / "blobs" / f"{tag(WEIGHTS, files[WEIGHTS])}.incomplete"
    path.parent.mkdir(parents=True)
    return path


def test_dropped_connections_resume_while_they_get_further(user, hub, files):
    on_weights(hub, lambda reply: replace(reply, cut=20_000))
    assert user.pull() == files
    assert ranges(hub) == [None, *(f"bytes={start}-" for start in range(20_000, len(files[WEIGHTS]), 20_000))]


def test_a_failed_pull_resumes_in_the_next(user, hub, files, partial):
    on_weights(hub, lambda reply: replace(reply, cut=5000) if reply.status == 200 else Reply(503, {"Retry-After": 0}))
    assert "HTTP 503" in user.refused()
    assert partial.read_bytes() == files[WEIGHTS][:5000]
    on_weights(hub, lambda reply: reply)
    assert user.pull() == files
    assert ranges(hub)[-1] == "bytes=5000-" and not partial.exists()


@pytest.mark.parametrize(
    ("leftover", "asked"),
    [(lambda whole: b"wrong", ["bytes=5-", None]), (lambda whole: whole, []), (lambda whole: whole + b"x", [None])],
    ids=["damaged", "whole", "too long"],
)
def test_any_leftover_ends_as_the_right_file(user, hub, files, partial, leftover, asked):
    partial.write_bytes(leftover(files[WEIGHTS]))
    assert user.pull() == files
    assert ranges(hub) == asked


def test_a_server_may_ignore_the_range(user, hub, files, partial):
    partial.write_bytes(files[WEIGHTS][:100])
    on_weights(hub, lambda reply: Reply(200, body=files[WEIGHTS]))
    assert user.pull() == files
    assert len(ranges(hub)) == 1


def test_text_may_come_compressed_with_no_length(user, hub, files):
    def compress(request, reply):
        if reply.status == 200 and not request.storage:
            headers = reply.headers | {"Content-Encoding": "gzip", "Content-Length": None}
            return Reply(200, headers, gzip.compress(reply.body))

    hub.intercept = compress
    assert user.pull() == files


def test_a_busy_hub_is_asked_again(user, hub, files):
    hub.intercept = lambda request, reply: Reply(429, {"Retry-After": 0}) if len(hub.requests) <= 2 else None
    assert user.pull() == files


@pytest.mark.parametrize("file", ["config.json", WEIGHTS])
def test_a_wrong_hash_is_never_kept(user, hub, files, file):
    def garble(request, reply):
        return replace(reply, body=reply.body[:-1] + b"!") if request.file == file and reply.status == 200 else None

    hub.intercept = garble
    assert f"{file}: the download does not match its hash" in user.refused()
    assert list(user.repo.glob(f"blobs/{tag(file, files[file])}*")) == []


def test_more_than_the_announced_size_is_refused(user, hub):
    on_weights(hub, lambda reply: replace(reply, body=reply.body + b"more"))
    assert "sent more than" in user.refused()


def test_a_failure_on_an_optional_file_is_not_taken_for_absence(user, hub):
    busy = Reply(500, {"Retry-After": 0})
    hub.intercept = lambda request, reply: busy if request.file == "generation_config.json" else None
    assert "generation_config.json (HTTP 500)" in user.refused()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refusal(401, "GatedRepo"), ["gated", f"/{NAME}", "HF_TOKEN"]),
        (refusal(404, "RepoNotFound"), ["no such model", "spelling"]),
        (Reply(404), ["no such model"]),
        (Reply(403, body=b"Not on the allow list\n"), ["HTTP 403: Not on the allow list", "proxy", "give its folder"]),
        (Reply(200, body=b"<html>Sign in to the Wi-Fi</html>"), ["does not answer like a Hugging Face hub"]),
        (Reply(302, {"Location": f"/{NAME}/resolve/main/config.json"}), ["redirected more than 10 times"]),
    ],
)
def test_refusals_are_explained(user, hub, reply, words):
    hub.intercept = lambda request, usual: reply
    complaint = user.refused()
    assert all(word in complaint for word in [NAME, *words]), complaint
    assert not user.cache.exists()


def test_mistyped_and_unsuitable_repositories_are_explained(user, files):
    assert "check the spelling" in user.refused("acme/tyny")
    assert "no branch, tag or commit named 'v9'" in user.refused(f"{NAME}@v9")
    del files[WEIGHTS]
    assert "only safetensors" in user.refused()
    del files["config.json"]
    assert "has no config.json" in user.refused()


def test_an_unreachable_hub_is_named(user, hub):
    hub.close()
    assert f"the connection to {hub.url} failed" in user.refused()


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline_mode_makes_no_request(user, hub, files, variable):
    assert variable in user.refused(**{variable: "Yes"})
    outcome = user("run", NAME, "hi", **{variable: "1"})
    assert outcome.status == 1 and "not in the cache" in outcome.err
    assert hub.requests == []
    assert user.pull(**{variable: "0"}, HF_ENDPOINT=hub.url + "/") == files


@pytest.mark.parametrize(
    "name",
    ["tiny", "a/b/c", "../b", "a/..", "a--b/c", "a/b.git", "a/b?x", "a/" + "b" * 97]
    + [f"{NAME}@{revision}" for revision in ("", "../x", "a/../../x", "/x", "a b", "x" * 201)],
)
def test_a_bad_name_reaches_neither_network_nor_disk(user, hub, name):
    assert "not a Hugging Face name" in user.refused(name)
    assert hub.requests == [] and not user.cache.exists()


@pytest.mark.parametrize("header", ["X-Repo-Commit", "X-Linked-Etag"])
def test_a_header_never_becomes_a_path(user, hub, header):
    hub.intercept = lambda request, reply: replace(reply, headers=reply.headers | {header: "../" + "a" * 37})
    assert "expected" in user.refused()
    assert not user.cache.exists()


def test_a_shard_name_never_becomes_a_path(user, hub, files):
    del files[WEIGHTS]
    files[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": {"w": "../out.safetensors"}}).encode()
    assert "expected a plain .safetensors file name" in user.refused()
    assert not any("out.safetensors" in request.path for request in hub.requests)


def test_the_token_goes_to_the_endpoint_alone(user, hub):
    def sent(**variables):
        hub.requests.clear()
        user.pull(**variables)
        return {(request.storage, request.headers["Authorization"]) for request in hub.requests}

    assert sent(HF_TOKEN="hf_first", HUGGING_FACE_HUB_TOKEN="hf_old") == {(False, "Bearer hf_first"), (True, None)}
    assert sent() == {(False, None)}
    (user.cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_saved\r\n")
    assert sent() == {(False, "Bearer hf_saved")}
    assert sent(HUGGING_FACE_HUB_TOKEN="hf_old") == {(False, "Bearer hf_old")}
    assert sent(HF_TOKEN_PATH="~/absent") == sent(HF_HUB_DISABLE_IMPLICIT_TOKEN=1) == {(False, None)}


def test_a_token_never_becomes_a_header_or_a_message(user, hub):
    complaint = user.refused(HF_TOKEN="hf_secret\r\nX-Other: 1")
    assert "token" in complaint and "hf_secret" not in complaint
    assert hub.requests == []


def test_https_needs_a_trusted_certificate_and_never_drops_to_http(user, hub, files, tiny, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = Hub(tls)
    try:
        secure.publish(tiny)
        user.env["HF_ENDPOINT"] = secure.url
        assert "certificate" in user.refused()
        secure_storage, secure.storage_url = secure.storage_url, hub.storage_url
        assert "not HTTPS" in user.refused(SSL_CERT_FILE=certificate)
        assert hub.requests == []
        secure.storage_url = secure_storage
        assert user.pull(CURL_CA_BUNDLE=certificate) == files
    finally:
        secure.close()


def test_a_terminal_gets_a_progress_bar(user):
    shown, status = pexpect.run(f"{user.program} pull {NAME}", env=user.env, encoding="utf-8", withexitstatus=True)
    assert status == 0
    assert f"\r{WEIGHTS} [{'#' * 20}] 100%" in shown
