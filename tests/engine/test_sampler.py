"""The sampler against transformers' logits processors."""

import json
import subprocess

import numpy as np
import pytest

NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1, "draws": 400}
NEUTRAL |= {"presence_penalty": 0, "frequency_penalty": 0, "bias": [], "prompt": [], "answer": [], "draft": []}


def sample(build, cases):
    program = build / "tests/engine/drive_sampler"
    done = subprocess.run([program], input=json.dumps(cases), capture_output=True, text=True, check=True)
    answers = json.loads(done.stdout)
    assert [answer["sparse"] for answer in answers] == [answer["dense"] for answer in answers]
    return answers


def random_case(seed):
    random = np.random.default_rng(seed)
    logits = (random.standard_normal(200) * 2 - random.choice([0, 6])).astype(np.float32)
    likely = np.argsort(-logits)[:12]

    def pick(*values):
        return values[random.integers(len(values))]

    return {
        "logits": logits.tolist(),
        "temperature": pick(0, 0.3, 0.8, 1, 2),
        "top_k": pick(0, 0, 1, 5, 40, 500),
        "top_p": pick(1, 1, 0.9, 0.5, 0),
        "min_p": pick(0, 0, 0.05, 0.4),
        "repetition_penalty": pick(1, 1.5, 0.8),
        "presence_penalty": pick(0, 1, -0.5),
        "frequency_penalty": pick(0, 0.7),
        "bias": [[int(token), pick(None, -2.0, 3.0)] for token in random.choice(likely, pick(0, 3), replace=False)],
        **{part: random.choice(likely, 6).tolist() for part in ("prompt", "answer", "draft")},
        "draws": 3000,
    }


def reference(case):
    """Each id's probability. transformers lacks the presence and frequency penalties, which follow OpenAI's formula."""
    import torch
    import transformers

    scores, ids = torch.tensor([case["logits"]]), torch.tensor([case["prompt"] + case["answer"]])
    for token, bias in case["bias"]:
        scores[0, token] += -np.inf if bias is None else bias
    scores = transformers.RepetitionPenaltyLogitsProcessor(float(case["repetition_penalty"]))(ids, scores)
    uses = torch.bincount(torch.tensor(case["answer"]), minlength=scores.shape[1])
    scores -= uses * case["frequency_penalty"] + (uses > 0) * case["presence_penalty"]
    if case["temperature"] == 0:
        return np.eye(scores.shape[1])[scores.argmax()]
    for warper in [
        transformers.TemperatureLogitsWarper(float(case["temperature"])),
        transformers.TopKLogitsWarper(case["top_k"] or scores.shape[1]),
        transformers.TopPLogitsWarper(case["top_p"]),
        transformers.MinPLogitsWarper(case["min_p"]),
    ]:
        scores = warper(ids, scores)
    return scores.double().softmax(-1)[0].numpy()


@pytest.mark.heavy
def test_draws_follow_transformers(build):
    cases = [random_case(seed) for seed in range(80)]
    for case, answer in zip(cases, sample(build, cases), strict=True):
        chances = reference(case)
        counts, expected = np.bincount(answer["dense"], minlength=len(chances)), chances * case["draws"]
        assert not counts[chances == 0].any(), case
        assert (abs(counts - expected) <= 5 * np.sqrt(expected * (1 - chances)) + 3).all(), case


def test_sparse_logits_suffice_and_log_probabilities_ignore_the_settings(build):
    cases = [random_case(seed) | {"draws": 50} for seed in range(100, 200)]
    answers = sample(build, cases)
    assert sum(answer["sparse_count"] < 60 for answer in answers) > 30
    for case, answer in zip(cases, answers, strict=True):
        logits = np.array(case["logits"])
        ids, values = zip(*answer["logprobs"], strict=True)
        assert list(ids) == [0, *np.argsort(-logits, kind="stable")[:20]]
        np.testing.assert_allclose(values, (logits - np.logaddexp.reduce(logits))[list(ids)], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "drawn"),
    [
        ({"temperature": 0}, {3}),
        ({"top_k": 2}, {3, 7}),
        ({"top_p": 0.6}, {3, 7, 8}),
        ({"top_p": 0}, {3}),
        ({"min_p": 1}, {3, 7, 8, 20}),
        ({"temperature": 1e-40}, {3, 7, 8, 20}),
        ({"temperature": 0, "bias": [[3, None]]}, {7}),
        ({"temperature": 3e38, "bias": [[token, None] for token in range(2, 30)]}, {0, 1}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_ties_go_to_the_lowest_id(build, settings, drawn):
    logits = [-50.0] * 30
    logits[3], logits[7], logits[8], logits[20] = -0.0, 0.0, -0.0, 0.0
    (answer,) = sample(build, [NEUTRAL | {"logits": logits} | settings])
    assert set(answer["dense"]) == drawn
    assert [token for token, _ in answer["logprobs"][1:7]] == [3, 7, 8, 20, 0, 1]


def test_a_penalty_that_overflows_a_logit_still_gives_a_token(build):
    case = NEUTRAL | {"logits": [1e30, *[0.0] * 29], "prompt": [0], "repetition_penalty": 1e-30}
    assert set(sample(build, [case])[0]["dense"]) == {0}
