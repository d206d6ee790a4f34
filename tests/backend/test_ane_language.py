"""Language models through the Neural Engine's backend, on the test double."""

import fcntl
import signal
import subprocess
import sys

import numpy as np
import pytest
from client import Client, essence, letters

from support.cache import ROOT, cached
from support.double import FULL, PROFILES, ROUTES
from support.folders import copy_folder, edit_tensors, tiny_folder
from support.safetensors_file import decode, encode

pytestmark = pytest.mark.usefixtures("unrounded_cpu")
PROMPT = "The quick brown fox jumps over the lazy dog, and 12 owls watch."
SCORED = ["--raw", "--max-tokens=6", "--logprobs=5"]


def distance(found, expected):
    """Rank by rank, up to the first token that differs, which a near tie may do."""
    worst = 0
    for ours, theirs in zip(found["logprobs"], expected["logprobs"], strict=False):
        worst = max(worst, *(abs(a["logprob"] - b["logprob"]) for a, b in zip(ours["top"], theirs["top"], strict=True)))
        if ours["id"] != theirs["id"]:
            break
    return worst


def check_agreement(double, profile, folder, prompt, expected, tolerance=0.02):
    found = double.run(profile, folder, prompt, *SCORED)
    assert (found["backend"], found["fallbacks"]) == ("ane", [])
    assert found["token_ids"][0] == expected["token_ids"][0]
    assert 0 < distance(found, expected) < tolerance
    assert double.is_clean()
    return found


@pytest.mark.parametrize("profile", PROFILES)
def test_qwen3_agrees_with_the_cpu(double, profile):
    folder = tiny_folder(model_type="qwen3", head_dim=32)
    found = check_agreement(double, profile, folder, PROMPT, double.run("", folder, PROMPT, *SCORED, backend="cpu"))
    assert found["device"]["placement"].startswith("ane: the projections of 2 of 2 layers")
    assert 0 < found["device"]["calls"] < double.counts["evaluations"]


@pytest.mark.heavy
@pytest.mark.parametrize("profile", PROFILES if FULL else ["m1"])
def test_smollm_answers(double, smollm, profile):
    found = double.run(profile, smollm, "What is the capital of France?", "--max-tokens=24")
    assert "Paris" in found["text"]
    assert (found["backend"], found["fallbacks"], found["finish_reason"]) == ("ane", [], "stop")
    assert double.counts["most_programs"] == found["device"]["programs"] <= 100
    if not double.record["ane"]["several_functions"]:
        assert "25 of 30 layers; cpu: the other layers" in found["device"]["placement"]


@pytest.mark.heavy
@pytest.mark.slow
def test_qwen3_at_its_real_sizes_agrees_after_3000_tokens(double, qwen3):
    words = np.random.default_rng(0).choice(["the", "fox", "river", "stone", "and", "blue", "runs", "of"], 3000)
    prompt = " ".join(words)
    expected = double.run("", qwen3, prompt, *SCORED, backend="cpu")
    assert expected["usage"]["prompt_tokens"] >= 3000
    for profile in PROFILES:
        double.forget()
        check_agreement(double, profile, qwen3, prompt, expected, 0.05)


@pytest.mark.heavy
def test_28_layers_take_at_most_8_programs_and_1000_calls_for_512_tokens(double, request):
    folder = tiny_folder(model_type="qwen3", head_dim=32, num_hidden_layers=28)
    if FULL:
        tool, data = ROOT / "tools/random_qwen3.py", request.getfixturevalue("shared") / "data"
        folder = cached(
            "qwen3-whole", [tool], lambda to: subprocess.run([sys.executable, tool, "--data", data, to], check=True)
        )
    found = double.run("m4", folder, "7" * 512, "--raw", "--max-tokens=1")
    assert found["usage"]["prompt_tokens"] == 512
    assert double.counts["most_programs"] <= 8
    assert 27 * 4 * 512 // 128 < found["device"]["calls"] <= 28 * 4 * 512 // 128
    assert double.counts["evaluations"] <= 1000


@pytest.mark.threads
def test_requests_share_the_lanes_and_get_their_own_tokens(double, tiny):
    requests = [{"tokens": letters(9 + i, i), "max_tokens": 8, "ignore_eos": True, "temperature": 0} for i in range(6)]
    with Client(double.driver, double.environment("m4")) as api:
        alone = api.alone(tiny, requests, backend="ane")
        together = api.together(requests)
        assert [essence(each) for each in together] == alone
        assert {each["device_calls"] for each in together} == {8 * 8}
        answers = api.threads(*([{"op": "generate", **each}] for each in requests))
        assert [essence(each[0]) for each in answers] == alone


def test_ane_prefill_leaves_decoding_to_the_cpu(double, tiny):
    found = double.run("m4", tiny, PROMPT, *SCORED, "--no-draft", backend="ane-prefill")
    assert (found["backend"], found["device"]["calls"]) == ("ane-prefill", 4 + 1)  # the last layer ends on one row
    assert distance(found, double.run("", tiny, PROMPT, *SCORED, backend="cpu")) < 0.02


def test_sums_far_past_the_range_of_fp16_are_rescaled(double, tiny, tmp_path):
    def enlarge(tensors):
        for name in ("post_attention_layernorm", "mlp.down_proj"):
            key = f"model.layers.0.{name}.weight"
            tensors[key] = encode(decode(tensors[key]) * 2**12)

    folder = copy_folder(tiny, tmp_path / "large")
    edit_tensors(folder, enlarge)
    check_agreement(double, "m4", folder, PROMPT, double.run("", folder, PROMPT, *SCORED, backend="cpu"))


@pytest.mark.parametrize(("route", "profile"), [*ROUTES.items(), ("B", "odd-types")])
def test_the_first_route_that_works_is_remembered_for_this_build(double, tiny, route, profile):
    def compiles(settings):
        double.run(settings, tiny, PROMPT, *SCORED)
        return double.counts["compiles"]

    first = compiles(profile)
    assert double.record["ane"]["route"] == route
    assert compiles(profile) < first == compiles(f"{profile},new-build")


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ("virtual", "route A: evaluating failed (code 8)"),
        ("wrong-numbers", "from the CPU's"),
        ("wrong-numbers=3", "from the CPU's"),
        ("no-route-a,no-route-b,no-route-c", "there is no class _ANEClient"),
    ],
)
def test_a_device_that_does_not_work_is_found_out(double, tiny, profile, said):
    assert said in double.call(profile, "run", tiny, PROMPT, "--backend=ane", status=1).stderr
    assert double.is_clean()


def test_auto_makes_no_private_call_before_doctor_has_passed(double, tiny):
    double.run("m4", tiny, PROMPT, *SCORED)
    assert double.run("m4", tiny, PROMPT, *SCORED, backend="auto")["backend"] == "cpu"
    assert double.counts["calls"] == 0


def test_another_process_holds_the_lock(double, tiny):
    with open(double.folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process" in double.call("m4", "run", tiny, PROMPT, "--backend=ane", status=1).stderr
    assert double.counts["calls"] == 0


@pytest.mark.parametrize("route", ROUTES)
def test_the_next_process_removes_what_a_killed_one_staged(double, tiny, route):
    double.call(f"{ROUTES[route]},on=load,kill=1", "run", tiny, PROMPT, "--backend=ane", status=-signal.SIGKILL)
    assert double.staged()
    double.run("no-route-a" if route == "A" else "m4", tiny, PROMPT, *SCORED)
    assert double.is_clean()


def test_retries_are_bounded(double, tiny):
    double.call("no-route-b,no-route-c,on=compile,fail-from=1", "run", tiny, PROMPT, "--backend=ane", status=1)
    assert double.counts["calls"] < 20
    assert 0 < double.counts["waited_ms"] <= 5000


def test_quantised_weights_are_refused_by_name(double, tiny):
    said = double.call("m4", "run", tiny, PROMPT, "--backend=ane", "--weights=int8", status=1).stderr
    assert "holds weights as fp16" in said


def test_a_machine_without_the_device_says_so(anneal, tiny):
    if sys.platform == "darwin":
        pytest.skip("this is a Mac")
    done = subprocess.run([anneal, "run", tiny, PROMPT, "--backend=ane"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "this machine has no Neural Engine" in done.stderr
