"""anneal doctor, on this machine and on the test double."""

import json

import pytest
from command import call, offline


def backends(done):
    return {each["backend"]: each for each in json.loads(done.stdout)["backends"]}


def test_it_says_what_this_machine_can_run_and_why_not(anneal):
    done = call(
        anneal, "doctor", "--backend=cpu,mlx", env=offline() | {"ANNEAL_MLX_PLUGIN": "/absent.so", "LC_ALL": "C"}
    )
    assert done.status == 1
    assert "cpu: passed" in done.out
    assert "mlx: not available\n  the MLX plug-in cannot be loaded" in done.out
    assert "private" in done.out and "App Store" in done.out


def test_the_notice_is_in_chinese_for_a_chinese_locale(anneal):
    assert (
        "私有"
        in call(anneal, "doctor", "--backend=cpu", "--json", env=offline() | {"LC_ALL": "zh_CN.UTF-8"}).json()["notice"]
    )


def test_it_reports_what_it_found_on_the_device(double):
    said = double.call("m1,odd-types", "doctor").stdout
    assert "Apple M1 Pro, 26.3" in said
    assert "compileWithQoS:options:error:] has the types B@:d@^@, expected B@:I@^@" in said
    assert 'loadModel:options:qos:error:] has the types c@:@"_ANEModel"@q^@, which pass' in said
    assert "route B, program(1.0): works" in said
    assert "ane: passed" in said


def test_a_crash_is_a_finding(double):
    found = backends(double.call("on=evaluate,crash=1", "doctor", "--json", status=1))
    assert found["ane"]["misses"] == ["the check crashed: Aborted"]
    assert found["cpu"]["misses"] == []


@pytest.mark.heavy  # a sanitizer holds on to freed memory
def test_the_lifecycle_check_runs_on_every_backend_and_orders_auto(double, mlx, tiny, unrounded_cpu):
    done = double.call("m4", "doctor", tiny, "--requests=7", "--json")
    found = {name: each["lifecycle"] for name, each in backends(done).items()}
    assert list(found) == ["cpu", "mlx", "ane", "ane-prefill"]
    assert {each["requests"] for each in found.values()} == {7}
    assert found["cpu"]["logprob_difference"] == 0 < found["ane"]["logprob_difference"] < 0.02
    fastest = min(found, key=lambda name: 256 / found[name]["prefill_tps"] + 64 / found[name]["decode_tps"])
    assert json.loads(done.stdout)["auto"] == double.record["auto"]
    assert double.record["auto"].split(",")[0] == fastest


def test_auto_follows_the_record_only_on_the_same_build(double, tiny):
    def chosen(settings):
        return double.run(settings, tiny, "hello", "--max-tokens=1", backend="auto")["backend"]

    double.call("m4", "doctor", "--backend=ane")
    (double.folder / "home/machine.json").write_text(json.dumps(double.record | {"auto": "ane,cpu"}))
    assert (chosen("m4"), chosen("m4,new-build"), chosen("m1")) == ("ane", "cpu", "cpu")


@pytest.mark.parametrize(
    ("settings", "miss"), [("wrong-numbers=20", "from the CPU's"), ("on=evaluate,fail=100", "evaluating failed")]
)
def test_a_disagreement_or_a_failure_is_a_miss(double, tiny, settings, miss):
    found = backends(double.call(settings, "doctor", tiny, "--backend=ane", "--requests=6", "--json", status=1))
    assert miss in found["ane"]["misses"][0]
