"""MIL programs through the Neural Engine's backend, on the test double."""

import json

import numpy as np
import pytest
from test_mil_samples import invent_inputs, invent_weights

from support.double import FULL, MACHINES, PROFILES, ROUTES
from support.programs import evaluate, input_options, mil_json, write_text

SHAPE = "[1, 4, 3, 5]"  # its rows need padding
RANDOM = np.random.default_rng(0)
PAIR = {name: RANDOM.uniform(-2, 2, (1, 4, 3, 5)).astype(np.float32) for name in ("zebra", "apple")}


def fp32_program(folder):
    """Its inputs and outputs are not declared in the order of their names."""
    wide, narrow = f"tensor<fp32, {SHAPE}>", f"tensor<fp16, {SHAPE}>"
    body = f"""{narrow} z = cast(x = zebra, dtype = string("fp16"));
        {narrow} a = cast(x = apple, dtype = string("fp16"));
        {narrow} d = sub(x = z, y = a);
        {wide} less = cast(x = d, dtype = string("fp32"));
        {narrow} both = mul(x = z, y = a);"""
    return write_text(folder, f"{wide} zebra, {wide} apple", body, "less, both")


def on_device(double, profile, program, inputs, *options):
    return evaluate(double.anneal, program, inputs, "--backend=ane", *options, **double.variables(profile))


def refusal(double, profile, program, inputs, *options):
    return double.call(
        profile, "mil", "run", program, *input_options(double.folder, inputs), "--backend=ane", *options, status=1
    ).stderr


@pytest.mark.parametrize("profile", PROFILES)
def test_a_program_keeps_its_own_types_and_order(double, tmp_path, profile):
    found = on_device(double, profile, fp32_program(tmp_path), PAIR)
    z, a = (PAIR[name].astype(np.float16) for name in ("zebra", "apple"))
    np.testing.assert_array_equal(found["less"], (z - a).astype(np.float32), strict=True)
    np.testing.assert_array_equal(found["both"], z * a, strict=True)
    assert double.is_clean()


def test_on_m1_fp32_passes_only_through_the_retry_which_is_remembered(double, tmp_path):
    program = fp32_program(tmp_path)
    assert "ANECCompile() FAILED, InvalidMILProgram" in refusal(double, "m1", program, PAIR, "--verbatim")
    assert not double.record["ane"]["fp16_io"]
    for refusals in (1, 0):
        assert on_device(double, "m1", program, PAIR)["less"].dtype == np.float32
        assert double.counts["refusals"] == refusals
    assert double.record["ane"] == {"route": "A", "old_dialect": True, "fp16_io": True, "several_functions": False}


@pytest.mark.heavy
@pytest.mark.parametrize(
    "profile", [*MACHINES, *list(ROUTES.values())[1:], "wide-rows", "surface-too-small"] if FULL else ["m4"]
)
def test_the_sample_programs_run(double, shared, tmp_path, profile):
    paths = sorted(shared.glob("data/mil/ane-*.mil"))
    assert len(paths) == 6
    for path in paths:
        source = invent_weights(path, tmp_path / path.stem)
        inputs = invent_inputs(mil_json(double.anneal, "show", source)["functions"][0])
        expected = evaluate(double.anneal, source, inputs, "--backend=cpu")
        for name, found in on_device(double, profile, source, inputs).items():
            np.testing.assert_allclose(
                found, expected[name], atol=2e-3 * np.abs(expected[name]).max(), err_msg=path.name, strict=True
            )
        assert double.counts["evaluations"] >= 2


def product_program(folder):
    square = "tensor<fp16, [1, 1, 32, 32]>"
    return write_text(
        folder,
        f"{square} x",
        f"{square} y = matmul(x = x, y = x, transpose_x = bool(false), transpose_y = bool(false));",
        "y",
    )


def test_an_overflow_is_reported(double, tmp_path):
    program, x = product_program(tmp_path), np.full((1, 1, 32, 32), 31, np.float16)
    assert (on_device(double, "m4", program, {"x": x})["y"] == 32 * 31 * 31).all()
    assert "the output y is not finite" in refusal(double, "m4", program, {"x": x + 2})
    assert "the input x holds a number that is not finite" in refusal(double, "m4", program, {"x": x * np.nan})


def test_a_program_runs_wholly_on_the_device_or_is_refused(double, tmp_path):
    program, inputs = product_program(tmp_path), {"x": np.ones((1, 1, 32, 32), np.float16)}
    assert "refused the program in every form" in refusal(double, "matmul-portability", program, inputs)
    arguments = ["mil", "run", program, *input_options(tmp_path, inputs), "--backend=ane,cpu", "--json"]
    found = json.loads(double.call("matmul-portability", *arguments).stdout)
    assert (found["backend"], found["fallbacks"][0]["from"]) == ("cpu", "ane")


def test_wrong_numbers_are_caught_after_loading(double, tmp_path):
    assert "differs from the CPU's" in refusal(double, "wrong-numbers=3", fp32_program(tmp_path), PAIR)


def test_a_rule_of_the_device_stops_the_program_before_any_call(double, tmp_path):
    row = "tensor<fp16, [1, 32]>"
    program = write_text(tmp_path, f"{row} x", f"{row} y = cumsum(x = x, axis = int32(1));", "y")
    assert "op-rejected" in refusal(double, "m4", program, {"x": np.ones((1, 32), np.float16)})
    assert double.counts["calls"] == 0


@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_at_each_call_leaves_nothing(double, tmp_path, route):
    arguments = ["mil", "run", fp32_program(tmp_path), *input_options(tmp_path, PAIR), "--backend=ane"]
    for _ in range(2):  # the second time, with no probe
        double.call(ROUTES[route], *arguments)
    statuses = set()
    for call in range(1, double.counts["calls"] + 1):
        statuses.add(double.call(f"{ROUTES[route]},fail={call}", *arguments, status=(0, 1)).returncode)
        assert double.counts["faults"] == 1
        assert double.is_clean(), call
    assert 1 in statuses
