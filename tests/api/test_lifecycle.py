"""Loading, cancelling and unloading, from other threads and from inside callbacks."""

import pytest
from client import Code, call, letters, user

from support.folders import copy_folder

ENDLESS = {"tokens": [97] * 40, "logit_bias": [[97, 100]]}  # drafts run far ahead of the reader
pytestmark = pytest.mark.threads


def loaded(api):
    return api("is_loaded")["loaded"]


def on_a_thread(op):
    return call("threads", lists=[[call(op)]])


def test_nothing_works_without_a_model(api, tiny):
    for _ in range(2):
        assert not loaded(api)
        for op in ("generate", "chat", "open", "tokenize", "describe", "detokenize"):
            api.refusal(Code.NOT_LOADED, op, messages=user("hello"))
        for op in ("reset", "cancel", "unload"):
            api(op)
        api("load", folder=tiny)
        assert api("generate", prompt="hello", max_tokens=2)["finish"] == "length"  # earlier cancels are forgotten
        api("unload")


def test_progress_rises_to_one(api, tiny):
    fractions = api("load", folder=tiny)["events"]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1], fractions.count(1)) == (0, 1, 1)


@pytest.mark.parametrize(
    "how", [{"decline": True}, {"inside": [on_a_thread("cancel")]}, {"inside": [call("unload")]}], ids=str
)
def test_a_load_can_be_cancelled_at_every_report(api, tiny, how):
    for at in range(1, len(api("load", folder=tiny, threads=1)["events"]) + 1):
        answer = api.attempt("load", folder=tiny, threads=1, at=at, **how)
        assert (answer["code"], len(answer["events"])) == (Code.CANCELLED, at)
        assert not loaded(api)


def test_calls_from_a_progress_callback(api, tiny):
    inside = [call("load", folder=tiny), call("chat", messages=user("hi")), call("reset")]
    answers = api("load", folder=tiny, at=2, inside=inside)["inside"]
    assert [answer["code"] for answer in answers] == [Code.INVALID, Code.NOT_LOADED, Code.OK]
    assert loaded(api)


def test_the_old_model_stays_if_the_new_one_is_refused(api, tiny, tmp_path):
    api("load", folder=tiny)
    broken = copy_folder(tiny, tmp_path / "broken")
    (broken / "config.json").write_text("{")
    assert "config.json" in api.refusal(Code.INVALID, "load", folder=broken)
    api.refusal(Code.NOT_FOUND, "load", folder=tmp_path / "absent")
    api.refusal(Code.INVALID, "load", folder=tiny, backend="cpu,abacus")
    assert api("generate", prompt="hello", max_tokens=2)["completion_tokens"] == 2


@pytest.mark.parametrize(
    "how",
    [{"decline": True}, *({"inside": [way(op)]} for op in ("cancel", "unload") for way in (call, on_a_thread))],
    ids=str,
)
def test_a_cancelled_reply_ends_at_the_piece_last_seen(api, tiny, how):
    api("load", folder=tiny)
    result = api("generate", **ENDLESS, at=3, **how)
    assert (result["finish"], result["text"], result["completion_tokens"]) == ("cancelled", "aaa", 3)
    assert len(result["events"]) == 3


def test_other_calls_from_a_piece_callback(api, tiny):
    api("load", folder=tiny)
    inside = [call("generate", **ENDLESS, max_tokens=5), call("chat", messages=user("hi")), call("reset")]
    result = api("chat", messages=user("hi"), max_tokens=9, at=1, inside=inside)
    assert [answer["code"] for answer in result["inside"]] == [Code.OK, Code.INVALID, Code.OK]
    assert (result["inside"][0]["text"], result["completion_tokens"]) == ("aaaaa", 9)
    replaced = api("generate", **ENDLESS, at=1, inside=[call("load", folder=tiny)])
    assert (replaced["finish"], replaced["inside"][0]["code"]) == ("cancelled", Code.OK)
    assert loaded(api)


def test_cancelling_a_stream_leaves_the_others(api, tiny):
    api("load", folder=tiny, no_draft=True)
    api.open_all([ENDLESS, ENDLESS | {"max_tokens": 30}, ENDLESS])
    api("read", stream=0, count=4)
    api.threads([call("cancel_stream", stream=0)])
    first, second = api.finish(0), api.finish(1)
    assert (first["finish"], first["text"]) == ("cancelled", "aaaa")
    assert (second["finish"], second["text"]) == ("length", "a" * 30)
    assert api("close", stream=2)["finish"] == "cancelled"


def test_streams_outlive_an_unload(api, tiny):
    api("load", folder=tiny, no_draft=True)
    api.open_all([ENDLESS, ENDLESS])
    api("read", stream=0, count=5)
    api("open", stream=2, **ENDLESS)
    api("unload")
    api("load", folder=tiny)
    assert len(api("read", stream=1)["events"]) == 5
    ends = [api.finish(stream) for stream in range(3)]
    assert [(end["finish"], end["text"], end["backend"]) for end in ends] == [
        ("cancelled", text, "cpu") for text in ("aaaaa", "aaaaa", "")
    ]


def test_everything_at_once(api, tiny):
    request = {"tokens": letters(300, 0), "max_tokens": 20, "logprobs": 0}
    (expected,) = api.alone(tiny, [request])
    nap, load = call("sleep", microseconds=15000), call("load", folder=tiny, threads=2)
    first, second, turns, *_ = api.threads(
        [call("generate", **request), nap] * 10,
        [nap, call("generate", **request)] * 10,
        [call("chat", messages=user("hi"), max_tokens=5), nap] * 10,
        [nap, load, nap, nap, call("unload"), load] * 3,
        [nap, call("reset"), nap, nap, call("cancel"), nap, load] * 3,
    )
    assert {answer["code"] for answer in first + second + turns} <= {Code.OK, Code.NOT_LOADED}
    for result in (answer for answer in first + second if "finish" in answer):
        count = len(result["tokens"]) if result["finish"] == "cancelled" else 20
        assert result["logprobs"] == expected["logprobs"][:count]
