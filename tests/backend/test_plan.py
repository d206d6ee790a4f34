"""Text in, text out: the instructions that the CPU makes of a language model, and so what it fuses."""

import textwrap

import numpy as np
import pytest
from stages import Model, R, drive

TABLE = np.ones((50, 24), np.float32)


@pytest.fixture
def plan(build, tmp_path):
    def check(model, outputs, expected, weights="exact"):
        found = drive(build, "plan", model.write(tmp_path, *outputs), weights)
        assert found == textwrap.dedent(expected).lstrip("\n")

    return check


def logits_of(m, x):
    return m.linear("head", m.norm("final_norm", m.pick(x)), 50, named="logits")


def test_a_layer_is_five_instructions(plan):
    m = Model()
    expected = """
        %0[T, 24] = embed(tokens, table:f32)
        %1[T, 32], %2[T, 16], %3[T, 16] = rms_norm(%0) x (q:f32, k:f32, v:f32 with bias)
        %4[T, 8] = rope_table(positions)
        %5[T, 32] = attention(rope(rms_norm(%1), %4), rope(rms_norm(%2), %4), %3)
        %6[T, 24] = %0 + %5 x o:f32
        %7[T, 40] = swiglu(rms_norm(%6) x (gate:f32, up:f32))
        %8[T, 24] = %6 + %7 x down:f32
        %9[R, 24] = pick_rows(%8)
        logits[R, 50] = rms_norm(%9) x head:f32 in two stages
    """
    plan(m, [logits_of(m, m.layer(m.embed(TABLE)))], expected)


def test_scaled_branches_stay_fused_and_int4_spares_two_matrices(plan):
    m = Model()
    x = m.embed(TABLE)
    expected = """
        %0[T, 24] = embed(tokens, table:q4)
        %1[T, 24] = {mul}(%0)
        %2[T, 32], %3[T, 16], %4[T, 16] = rms_norm(%1) x (q:q4, k:q4, v:q6 with bias)
        %5[T, 8] = rope_table(positions)
        %6[T, 32] = attention(rope(rms_norm(%2), %5), rope(rms_norm(%3), %5), %4)
        %7[T, 24] = %1 + 0.25 * %6 x o:q4
        %8[T, 40] = swiglu(rms_norm(%7) x (gate:q4, up:q4))
        %9[T, 24] = %7 + 0.25 * %8 x down:q4
        %10[R, 24] = pick_rows(%9)
        logits[R, 50] = rms_norm(%10) x head:q5
    """
    plan(m, [logits_of(m, m.layer(m.like("mul", x, x=x, y=12.0), branch_scale=0.25))], expected, "int4")


def test_neighbouring_operations_with_no_instruction_run_as_one(plan):
    m = Model()
    normed = m.norm("norm", m.embed(TABLE))
    gate, up = m.linear("gate", normed, 40), m.linear("up", normed, 40)
    gate = m.like("gelu", gate, x=gate)
    gate = m.like("softmax", gate, x=gate, axis=-1)
    expected = """
        %0[T, 24] = embed(tokens, table:f32)
        %1[T, 40], %2[T, 40] = rms_norm(%0) x (gate:f32, up:f32)
        %3[T, 40] = {gelu softmax}(%1)
        %4[T, 40] = mul(%3, %2)
        %5[R, 40] = pick_rows(%4)
        logits[R, 50] = rms_norm(%5) x head:f32 in two stages
    """
    plan(m, [logits_of(m, m.like("mul", up, x=gate, y=up))], expected)


def test_a_value_that_is_an_output_is_not_fused_away(plan):
    m = Model()
    x = m.pick(m.embed(TABLE))
    hidden = m.op("rms_norm", [24], rows=R, x=x, gamma=m.weight("gain", 24), epsilon=1e-5, named="hidden")
    capped = m.op("tanh", [50], rows=R, x=m.linear("head", hidden, 50), named="logits")
    expected = """
        %0[T, 24] = embed(tokens, table:f32)
        %1[R, 24] = pick_rows(%0)
        %2[R, 24] = rms_norm(%1)
        %3[R, 50] = %2 x head:f32
        %4[R, 50] = {tanh}(%3)
        logits = %4
        hidden = %2
    """
    plan(m, [hidden, capped], expected)


def test_a_composite_in_a_form_with_no_instruction_runs_as_its_parts(plan):
    m = Model()
    x = m.reshape(m.embed(TABLE), 3, 8)
    doubled = m.op("add", [], "int32", x=m.positions, y=m.positions)
    turned = m.like("rope", x, x=x, positions=doubled, frequencies=np.ones(4, np.float32), scale=1.0)
    expected = """
        %0[T, 24] = embed(tokens, table:f32)
        %1[T, 1] = positions
        %2[T, 12], %3[T, 12], %4[T, 12] = {add cast expand_dims mul cos mul sin mul split mul mul sub mul mul}(%1, %0)
        %5[T, 12] = add(%3, %4)
        %6[T, 24] = {concat}(%2, %5)
        %7[R, 24] = pick_rows(%6)
        y = %7
    """
    plan(m, [m.pick(m.reshape(turned, 24), named="y")], expected)
