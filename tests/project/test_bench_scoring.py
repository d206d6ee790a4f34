"""The arithmetic behind `make bench`'s verdicts."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

from bench.chart import chart
from bench.divergence import mean_divergence
from bench.drafting import loops
from bench.prompts import editing_prompts
from bench.race import Entrant, figures, race
from bench.results import Figure, Row


def row(unit, ours, llama, ik, target, **options):
    found = {"anneal": Figure(ours), "llama.cpp": Figure(llama), "ik_llama.cpp": Figure(ik)}
    return Row("work <&>", "model", unit, found, target, **options)


@pytest.mark.parametrize(
    ("measured", "lead", "verdict"),
    [
        (row("tokens/s", 60, 20, 40, 1.6), 1.5, "missed"),
        (row("tokens/s", 60, 20, 40, 1.6, rivals=("llama.cpp",)), 3, "met"),
        (row("tokens/s", 60, 20, 40, 1.6, met_otherwise=True), 1.5, "met"),
        (row("ms", 60, 120, 30, 1), 0.5, "missed"),
        (row("MiB", 900, 1000, 2000, 1 / 0.9), 1 / 0.9, "met"),
        (row("ms", 60, 120, 30, None), 0.5, ""),
    ],
)
def test_a_row_is_judged_against_its_best_rival(measured, lead, verdict):
    assert (measured.lead, measured.verdict) == (pytest.approx(lead), verdict)


@pytest.mark.parametrize(("best", "peer_runs"), [(max, [7, 8, 6]), (min, [3, 2, 4])])
def test_only_each_engines_best_setting_runs_again(best, peer_runs):
    results = [("anneal", [5, 5, 5]), ("peer", [4]), ("peer", [7, 8, 6]), ("peer", [3, 2, 4])]
    found = figures(race([Entrant(name, None, iter(runs).__next__) for name, runs in results], 3, best), best)
    assert found == {"anneal": Figure(5, runs=[5, 5, 5]), "peer": Figure(best(peer_runs), runs=peer_runs)}


def test_divergence_matches_the_definition_whatever_the_logits_offset():
    reference, other = np.log([[0.5, 0.5], [0.2, 0.8]]), np.log([[0.9, 0.1], [0.2, 0.8]]) + 40
    expected = (0.5 * math.log(0.5 / 0.9) + 0.5 * math.log(0.5 / 0.1)) / 2
    assert mean_divergence(iter(reference), iter(other)) == pytest.approx(expected)


def test_a_loop_is_told_from_prose():
    assert loops("It was late. " + "The keeper read the letter again. " * 5)
    assert not loops("The keeper read the letter, put it down, and read the letter once more before he went to bed.")


def test_copying_the_input_does_not_count_as_an_edit():
    prompts = editing_prompts()
    assert len({prompt.name for prompt in prompts}) >= 12
    assert [p.name for p in prompts if p.is_done_by(p.text.rpartition("<|im_start|>user")[2])] == []


def test_the_chart_is_well_formed_and_shows_the_lead():
    svg = ElementTree.fromstring(chart([row("tokens/s", 60, 20, 40, 1.6)], ["llama.cpp"], "a machine"))
    assert {"work <&>", "1.50x"} <= set(svg.itertext())
