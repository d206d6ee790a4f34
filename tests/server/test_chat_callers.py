"""Who shares a prefix cache with whom."""

import http.client
import itertools
import json
import subprocess

import pytest

from support.serving import CHAT

SECRETS = (f"{number} The door code is 4711. " * 3 for number in itertools.count())
PUBLIC = ["--public-endpoint=https://mac.example.ts.net", "--allow-unauthenticated"]
LOGIN, FORWARDED = "Tailscale-User-Login", "X-Forwarded-For"


def caller(*headers, source="127.0.0.1", salt=None):
    return {"headers": headers, "source": source, "salt": salt}


def post(server, route, body, headers, source, salt):
    """http.client can send a header twice, and from a chosen address."""
    connection = http.client.HTTPConnection(
        source if source[:4] != "127." else "127.0.0.1", server.port, 60, (source, 0)
    )
    text = json.dumps(body | {"cache_salt": salt, "max_tokens": 1}).encode()
    connection.putrequest("POST", route)
    for header in [*headers, ("Content-Length", len(text))]:
        connection.putheader(*header)
    connection.endheaders(text)
    reply = connection.getresponse()
    answer = json.load(reply)
    connection.close()
    assert reply.status == 200, answer
    return answer


def share(server, first, second, route=CHAT):
    body = {"messages": [{"role": "user", "content": next(SECRETS)}], "stream": False, "options": {"num_predict": 1}}
    post(server, route, body, **first)
    usage = post(server, CHAT, body, **second)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"] > usage["prompt_tokens"] // 2


def own_address():
    listed = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout.split()
    return next((address for address in listed if "." in address), None)


def test_prefixes_are_shared_only_within_one_caller(serve, tiny):
    server = serve(tiny)
    different = [
        caller(),
        caller(salt="a"),
        caller(salt="b"),
        caller((FORWARDED, "10.0.0.1")),
        caller((FORWARDED, "10.0.0.1"), salt="a"),
        caller((FORWARDED, "10.0.0.1, 10.0.0.2")),
        caller((FORWARDED, "10.0.0.1"), (FORWARDED, "10.0.0.3")),
        caller((FORWARDED, "127.0.0.1")),
        caller((LOGIN, "a@example.com"), (FORWARDED, "10.0.0.1")),
        caller((LOGIN, "b@example.com"), (FORWARDED, "10.0.0.1")),
        caller((LOGIN, "10.0.0.1")),
    ]
    for first, second in itertools.combinations_with_replacement(different, 2):
        assert share(server, first, second) == (first is second), (first, second)
    assert share(server, caller((FORWARDED, "1.2.3.4,10.0.0.2")), caller((FORWARDED, "10.0.0.2")))
    assert share(server, caller((LOGIN, "a"), (FORWARDED, "10.0.0.1")), caller((LOGIN, "a"), (FORWARDED, "10.0.0.2")))
    for route in ("/v1/messages", "/api/chat"):
        assert share(server, caller(salt="a"), caller(salt="a"), route)
        assert not share(server, caller(salt="a"), caller(), route)


def test_each_peer_is_a_caller_and_only_one_on_loopback_may_name_another(serve, tiny):
    if not (address := own_address()):
        pytest.skip("hostname -I lists no address of this machine")
    server = serve(tiny, "--host=0.0.0.0", "--allow-unauthenticated")
    assert share(server, caller(source=address), caller((FORWARDED, "10.0.0.1"), source=address))
    assert not share(server, caller(), caller(source=address))
    for header in [(FORWARDED, "10.0.0.1"), (LOGIN, "a@example.com")]:
        assert not share(server, caller(header), caller(header, source=address))


def test_behind_a_public_endpoint_an_unnamed_caller_shares_only_by_its_salt(serve, tiny):
    server = serve(tiny, *PUBLIC)
    assert not share(server, caller(), caller())
    assert not share(server, caller((FORWARDED, ""), salt=""), caller((FORWARDED, ""), salt=""))
    assert not share(server, caller(salt="a"), caller(salt="b"))
    assert share(server, caller(salt="a"), caller(salt="a"))
    assert share(server, caller((LOGIN, "a")), caller((LOGIN, "a")))
