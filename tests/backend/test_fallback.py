"""What happens when a backend fails: the caller's list decides, and nothing is lost."""

import time

import pytest
from client import Client, Code, letters, user

from support.double import FULL, ROUTES

REQUEST = {"tokens": letters(20, 1), "max_tokens": 12, "ignore_eos": True, "temperature": 0}
LOAD = {"threads": 1, "no_draft": True}
# The probe makes 3 evaluations, the check of the two-layer model 8, and each step 8: this is in the fourth step.
MIDWAY = 3 + 8 + 3 * 8 + 2


def client(double, settings, **more):
    return Client(double.driver, double.environment(settings, **more))


def plain(api, folder, request=REQUEST):
    api("load", folder=folder, backend="cpu", **LOAD)
    return api("generate", **request)


def check_whole(result, expected):
    assert (result["tokens"], result["text"]) == (expected["tokens"], expected["text"])
    assert [piece["token"] for piece in result["events"] if piece["token"] >= 0] == expected["tokens"]
    assert "".join(piece["text"] for piece in result["events"]) == expected["text"]


@pytest.mark.parametrize("fault", ["fail", "fail-from"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_at_each_call_leaves_nothing_and_loses_no_text(double, tiny, route, fault):
    """In the probe, the load, the generation and the unload."""
    arguments = [tiny, "hello world", "--raw", "--max-tokens=2", "--threads=1"]
    expected = double.run(ROUTES[route], *arguments)
    calls, backends = double.counts["calls"], set()
    for call in range(1, calls + 1, 1 if FULL else 5 if (route, fault) == ("A", "fail") else 19):
        double.forget()
        found = double.run(f"{ROUTES[route]},{fault}={call}", *arguments, backend="ane,cpu")
        assert found["token_ids"] == expected["token_ids"], call
        assert [each["from"] for each in found["fallbacks"]] == ["ane"] * (found["backend"] == "cpu"), call
        assert double.is_clean(), call
        backends.add(found["backend"])
    assert "cpu" in backends


@pytest.mark.threads
def test_a_failure_in_generation_is_finished_on_the_next_backend(double, tiny):
    with client(double, f"on=evaluate,fail={MIDWAY}") as api:
        expected = plain(api, tiny)
        api("load", folder=tiny, backend="ane,cpu", **LOAD)
        api("open", stream=0, **REQUEST | {"max_tokens": 1})
        api("read", stream=0)
        result = api("generate", **REQUEST)
        check_whole(result, expected)
        assert (result["backend"], result["fallbacks"][0][0]) == ("cpu", "ane")
        assert "evaluating failed" in result["fallbacks"][0][1]
        assert double.is_clean()
        assert api("describe")["backend"] == "cpu"

        later = api("generate", **REQUEST)
        assert (later["backend"], later["fallbacks"], later["device_calls"]) == ("cpu", result["fallbacks"], 0)
        earlier = api("close", stream=0)
        assert (earlier["backend"], earlier["fallbacks"]) == ("ane", [])

        api("set_backends", backend="ane,cpu")
        again = api("generate", **REQUEST)
        assert (again["backend"], again["fallbacks"], again["tokens"]) == ("ane", [], expected["tokens"])


@pytest.mark.threads
def test_every_request_of_a_batch_is_carried_over(double, tiny):
    requests = [REQUEST | {"tokens": letters(10 + i, i), "temperature": 0.7, "seed": i} for i in range(4)]
    with client(double, f"on=evaluate,fail={MIDWAY}") as api:
        expected = [plain(api, tiny, request) for request in requests]
        api("load", folder=tiny, backend="ane,cpu", **LOAD)
        answers = api.threads(*([{"op": "generate", **request}] for request in requests))
        for (result,), alone in zip(answers, expected, strict=True):
            check_whole(result, alone)
            assert result["backend"] == "cpu"


def test_a_list_of_one_never_falls_back(double, tiny):
    with client(double, f"on=evaluate,fail={MIDWAY}") as api:
        api("load", folder=tiny, backend="ane", **LOAD)
        assert "evaluating failed" in api.refusal(Code.BACKEND, "generate", **REQUEST)
        assert api("generate", **REQUEST)["backend"] == "ane"


def test_if_all_fail_every_reason_is_given(double, tiny):
    with client(double, f"on=evaluate,fail-from={MIDWAY}", ANNEAL_MLX_PLUGIN="/absent.so") as api:
        api("load", folder=tiny, backend="ane,mlx,ane-prefill", **LOAD)
        for _ in range(2):
            said = api.attempt("generate", **REQUEST)["message"]
            assert "ane: evaluating failed" in said
            assert "mlx: the MLX plug-in cannot be loaded" in said
            assert "ane-prefill: evaluating failed" in said
        assert double.is_clean()
        api("set_backends", backend="cpu")
        assert api("generate", **REQUEST)["backend"] == "cpu"


def test_cancelling_and_a_long_prompt_switch_nothing(double, tiny):
    with client(double, "m4") as api:
        api("load", folder=tiny, backend="ane,cpu", context=64, **LOAD)
        assert api("generate", **REQUEST, at=2, inside=[{"op": "cancel"}])["finish"] == "cancelled"
        api.refusal(Code.TOO_LONG, "generate", **REQUEST | {"max_tokens": 60})
        assert api("generate", **REQUEST)["backend"] == "ane"
        api.refusal(Code.CANCELLED, "load", folder=tiny, backend="ane,cpu", at=1, decline=True)
        assert double.is_clean()


def test_changing_the_list_keeps_the_conversation(double, tiny):
    def second_turn(api, change):
        api("load", folder=tiny, backend="cpu", **LOAD)
        api("chat", messages=user("hello"), max_tokens=4, temperature=0)
        if change:
            api.refusal(Code.INVALID, "set_backends", backend="gpu")
            api("set_backends", backend="ane")
        return api("chat", messages=user("world"), max_tokens=4, temperature=0)

    with client(double, "m4") as api:
        kept, changed = second_turn(api, False), second_turn(api, True)
        assert (changed["backend"], changed["prompt_tokens"]) == ("ane", kept["prompt_tokens"])


@pytest.mark.threads
@pytest.mark.parametrize("where", [f"on=evaluate,hang={MIDWAY}", "on=compile,hang=1", "on=load,hang=3"])
def test_a_hung_device_is_abandoned_and_reported(double, tiny, where):
    with client(double, where, ANNEAL_ANE_DEADLINE_MS="500" if "evaluate" in where else "100") as api:
        expected = plain(api, tiny)
        api("load", folder=tiny, backend="ane,cpu", **LOAD)
        result = api("generate", **REQUEST)
        check_whole(result, expected)
        assert "has not answered" in result["fallbacks"][0][1]
        assert "has not answered" in api.refusal(Code.BACKEND, "set_backends", backend="ane")


@pytest.mark.threads
def test_a_device_that_answers_late_is_then_unloaded_and_can_be_used_again(double, tiny):
    with client(double, f"on=evaluate,hang={MIDWAY},hang-ms=1500", ANNEAL_ANE_DEADLINE_MS="500") as api:
        api("load", folder=tiny, backend="ane,cpu", **LOAD)
        assert api("generate", **REQUEST)["backend"] == "cpu"
        for _ in range(600):
            if double.is_clean():
                break
            time.sleep(0.05)
        assert double.is_clean()
        api("set_backends", backend="ane")
        assert api("generate", **REQUEST)["backend"] == "ane"


@pytest.mark.heavy
@pytest.mark.slow
def test_a_real_answer_is_finished_on_real_mlx(double, mlx, smollm):
    question = {"messages": user("What is the capital of France?"), "max_tokens": 12, "temperature": 0}
    with client(double, f"on=evaluate,fail={3 + 120 + 3 * 120 + 5}") as api:
        api("load", folder=smollm, backend="ane,mlx", **LOAD)
        result = api("generate", **question)
        assert (result["backend"], result["text"]) == ("mlx", "The capital of France is Paris.")
        assert result["device_calls"] > 3 * 120
        assert double.is_clean()


@pytest.mark.heavy
def test_memory_is_flat_after_falling_back_to_mlx(double, mlx, tiny):
    with client(double, f"on=evaluate,fail={MIDWAY}") as api:
        api("load", folder=tiny, backend="ane,mlx", no_prefix_cache=True, **LOAD)
        assert api("generate", **REQUEST)["backend"] == "mlx"
        api("generate", **REQUEST)
        before = api("resident")["bytes"]
        for _ in range(20):
            api("generate", **REQUEST)
        assert api("resident")["bytes"] - before < 1 << 20  # a page that each request leaked would be 2.5 MiB
