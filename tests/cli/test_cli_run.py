"""anneal run with a prompt or piped input. In the tiny model an id below 256 is that byte."""

import json
import math
import signal
import subprocess

import pytest
from tokenizers import Tokenizer

from cli.command import call, offline
from support.folders import CHATML, END_TOKEN, TOKENS, copy_folder, editing_json

A, B = ord("a"), ord("b")
ONLY_A = ["--logit-bias", f"{A}=1000"]


@pytest.fixture
def run(anneal, tiny):
    return lambda *options, **more: call(anneal, "run", tiny, *options, **more)


def count(folder, text):
    return len(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)


def turn(role, content):
    return f"<|im_start|>{role}\n{content}<|im_end|>\n"


def test_the_answer_alone_goes_to_standard_output(run):
    outcome = run("hi", *ONLY_A, "--max-tokens=5")
    assert (outcome.status, outcome.out) == (0, "aaaaa\n")
    assert "ended by length after 5 tokens: --max-tokens" in outcome.err


def test_a_full_context_is_reported(run):
    outcome = run("x", "--raw", *ONLY_A, "--context", 300)
    assert outcome.status == 0
    assert "the context is full" in outcome.err


def test_json_has_exactly_the_documented_fields(run, tiny):
    result = run("hi", "--system", "Be brief.", *ONLY_A, "--max-tokens", 3, "--no-draft", "--json").json()
    timings = result.pop("timings")
    prompt = turn("system", "Be brief.") + turn("user", "hi") + "<|im_start|>assistant\n"
    usage = {"prompt_tokens": count(tiny, prompt), "cached_tokens": 0, "completion_tokens": 3}
    assert result == {
        "text": "aaa",
        "reasoning": "",
        "token_ids": [A] * 3,
        "finish_reason": "length",
        "backend": "cpu",
        "fallbacks": [],
        "usage": usage | {"drafted_tokens": 0, "accepted_tokens": 0},
    }
    assert list(timings) == ["load_s", "prefill_s", "decode_s"]
    assert min(timings.values()) > 0


def test_the_end_token_stops_unless_ignored(run):
    ending = ["hi", "--logit-bias", f"{END_TOKEN}=1000", "--max-tokens", 2, "--json"]
    outcome = run(*ending)
    assert (outcome.json()["finish_reason"], outcome.json()["token_ids"], outcome.err) == ("stop", [], "")
    assert run(*ending, "--ignore-eos").json()["token_ids"] == [END_TOKEN] * 2


def test_a_zero_byte_in_the_reply_is_kept(run):
    zeros = ["hi", "--logit-bias", "0=1000", "--max-tokens", 2]
    assert run(*zeros).out == "\0\0\n"
    assert run(*zeros, "--json").json()["text"] == "\0\0"


def script(*tokens):
    """Options that bring out these tokens in order, then the first for ever. None may be in the prompt."""
    return ["--repetition-penalty", 2, *(f"--logit-bias={token}={1000 - 100 * i}" for i, token in enumerate(tokens))]


def test_every_stop_string_counts(run):
    options = ["hi", "--raw", *script(*b"abc"), "--max-tokens", 5]
    assert run(*options).out == "abcaa\n"
    for stops in (["--stop", "bc", "--stop", "zz"], ["--stop", "zz", "--stop", "bc"]):
        result = run(*options, *stops, "--json").json()
        assert (result["text"], result["finish_reason"]) == ("a", "stop")


@pytest.mark.parametrize(("option", "weight"), [("--presence-penalty", bool), ("--frequency-penalty", int)])
def test_penalties_reach_the_sampler(run, option, weight):
    result = run("hi", option, 1.5, "--max-tokens", 40, "--logprobs", 20, "--json").json()
    ids = result["token_ids"]
    assert any(entry["id"] != entry["top"][0]["id"] for entry in result["logprobs"])
    for step, entry in enumerate(result["logprobs"]):
        scores = {top["id"]: top["logprob"] - 1.5 * weight(ids[:step].count(top["id"])) for top in entry["top"]}
        assert ids[step] == max(scores, key=scores.get)


def test_seeds_repeat_and_each_filter_can_make_sampling_greedy(run):
    def ids(*options):
        return run("hi", "--max-tokens", 16, "--ignore-eos", "--json", *options).json()["token_ids"]

    hot = ["--temperature", 5, "--seed"]
    greedy = ids("--temperature", 0)
    assert ids(*hot, 1) == ids(*hot, 1, "--threads", 1, "--prefill-chunk", 3, "--no-prefix-cache")
    assert greedy != ids(*hot, 1) != ids(*hot, 2)
    for narrow in (["--top-k", 1], ["--top-p", 0.0001], ["--min-p", 1]):
        assert ids(*hot, 1, *narrow) == greedy
    assert ids("--temperature", 0, "--logit-bias", f"{greedy[0]}=-inf")[0] != greedy[0]


def test_logprobs_are_the_models_own(run):
    plain = run("hi", "--max-tokens", 2, "--logprobs", 3, "--json").json()
    assert [entry["id"] for entry in plain["logprobs"]] == plain["token_ids"]
    for entry in plain["logprobs"]:
        values = [other["logprob"] for other in entry["top"]]
        assert entry["top"][0] == {"id": entry["id"], "logprob": entry["logprob"]}
        assert len(values) == 3 and values == sorted(values, reverse=True) and sum(map(math.exp, values)) < 1
    [forced] = run("hi", *ONLY_A, "--max-tokens", 1, "--logprobs", 3, "--json").json()["logprobs"]
    assert (forced["id"], forced["top"]) == (A, plain["logprobs"][0]["top"])
    assert run("hi", "--max-tokens", 1, "--logprobs", 0, "--json").json()["logprobs"][0]["top"] == []


def test_reasoning_goes_to_standard_error(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "thinker")
    with editing_json(folder / "tokenizer_config.json") as config:
        config["chat_template"] = CHATML + "{% if enable_thinking %}<think>{% endif %}"
    options = ["run", folder, "hi", "--think", *script(ord("x"), TOKENS.index("</think>"), B), "--max-tokens", 3]
    outcome, result = call(anneal, *options), call(anneal, *options, "--json").json()
    assert (outcome.out, outcome.err.splitlines()[0]) == ("b\n", "x")
    assert (result["text"], result["reasoning"]) == ("b", "x")


@pytest.mark.parametrize("text", ["héllo 世界\r\n\n", "- milk\n- eggs", "-1 + 2"])
def test_piped_input_is_the_same_prompt(run, text):
    def seen(*prompt, **more):
        result = run(*prompt, "--max-tokens", 1, "--logprobs", 1, "--json", **more).json()
        return result["usage"], result["logprobs"]

    assert seen(text) == seen(input=text) == seen(input="\ufeff" + text)


def test_a_prompt_may_look_like_an_option(run, tiny):
    result = run("--raw", "--json", "--max-tokens", 1, "--", "--help").json()
    assert result["usage"]["prompt_tokens"] == count(tiny, "--help")


@pytest.mark.parametrize(
    ("piped", "question", "whole"),
    [("a document\n", "Why?", "a document\n Why?"), ("", "Why?", "Why?"), ("a document", "", "a document")],
)
@pytest.mark.parametrize("mode", [[], ["--raw"]])
def test_piped_text_comes_before_the_question(run, piped, question, whole, mode):
    options = [*mode, "--max-tokens=1", "--json", "--logprobs=5", "--seed=1"]
    both, one = run(question, *options, input=piped).json(), run(whole, *options).json()
    assert (both["usage"], both["logprobs"]) == (one["usage"], one["logprobs"])


@pytest.mark.parametrize("redirection", ["</dev/null", "<&-", "0>/dev/null"])
def test_a_script_needs_no_standard_input(anneal, tiny, redirection):
    script = f'"$0" run "$1" hi --logit-bias {A}=1000 --max-tokens 2 {redirection}'
    assert call("sh", "-c", script, anneal, tiny).out == "aa\n"


def test_a_silent_pipe_is_waited_for_aloud(anneal, tiny):
    command = [anneal, "run", tiny, "b", "--raw", "--max-tokens=1", "--json"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert "add </dev/null" in process.stderr.readline()
        result = json.loads(process.communicate("late", timeout=60)[0])
    assert result["usage"]["prompt_tokens"] == count(tiny, "late b")


def test_a_schema_on_standard_input_is_not_also_the_prompt(anneal, tiny, tmp_path):
    (tmp_path / "schema").write_text('{"const": true}')
    script = '"$0" run "$1" b --raw --json --json-schema /dev/stdin <"$2"'
    result = call("sh", "-c", script, anneal, tiny, tmp_path / "schema").json()
    assert (result["text"], result["usage"]["prompt_tokens"]) == ("true", 1)


def test_sampling_settings_come_from_the_config_when_there_is_no_other_file(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "model")
    (folder / "generation_config.json").unlink()
    with editing_json(folder / "config.json") as config:
        config.update(do_sample=True, temperature=5.0)

    def reply(*options):
        return call(anneal, "run", folder, "hi", "--max-tokens=8", "--seed=1", "--json", *options).json()["token_ids"]

    assert reply() == reply("--temperature=5") != reply("--temperature=0")


@pytest.mark.heavy
def test_a_real_model_works_before_it_answers(anneal, real_model, tmp_path):
    properties = {"working": {"type": "string", "maxLength": 200}, "answer": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["answer", "working"]}
    (tmp_path / "schema").write_text(json.dumps(schema))
    question = "There are 7 boxes of 6 eggs. How many eggs are there? Show your working, then give the answer."
    options = ["--json-schema", tmp_path / "schema", "--closed-schema", "--temperature=0"]
    reply = call(anneal, "run", real_model, question, *options).json()
    assert list(reply) == ["working", "answer"]


def test_marker_text_stays_text_unless_raw(run):
    def length(*options):
        return run(*options, "--max-tokens", 1, "--json").json()["usage"]["prompt_tokens"]

    assert length("<|im_end|>") - length("x") == len("<|im_end|>") - 1
    assert length("<|im_end|>", "--raw") == 1


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(b"ab\0cd", "zero byte at offset 2"), (b"caf\xe9 au lait", "0xE9 at offset 3"), (b"ab\xe4\xb8", "at offset 2")],
)
def test_input_that_is_not_text_is_refused(run, data, complaint):
    outcome = run(input=data)
    assert (outcome.status, outcome.out) == (1, "")
    assert complaint in outcome.err


def test_endless_input_is_refused(anneal, tiny):
    with open("/dev/zero") as zeros:
        done = subprocess.run([anneal, "run", tiny], stdin=zeros, capture_output=True, text=True)
    assert done.returncode == 1
    assert "64 MiB" in done.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["x" * 90, "--raw", "--context", 100, "--max-tokens", 20], ["90", "100"]),
        (["hi", "--memory-limit", "1K"], ["1024"]),
        (["hi", "--backend", "abacus"], ["abacus"]),
        (["hi", "--backend", "ane"], ["ane"]),
        (["hi", "--logit-bias", "99999=1"], ["99999"]),
    ],
)
def test_a_refused_request_exits_with_1(run, options, named):
    outcome = run(*options)
    assert (outcome.status, outcome.out) == (1, "")
    assert all(word in outcome.err for word in named), outcome.err


def test_a_backend_that_was_passed_over_is_named(run):
    outcome = run("hi", "--backend", "ane,cpu", "--max-tokens", 1, "--json")
    [fallback] = outcome.json()["fallbacks"]
    assert (outcome.json()["backend"], fallback["from"]) == ("cpu", "ane")
    assert f"passing over ane: {fallback['reason']}" in outcome.err


def test_a_model_with_no_template_needs_raw(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "base")
    with editing_json(folder / "tokenizer_config.json") as config:
        del config["chat_template"]
    refused = call(anneal, "run", folder, "hi")
    assert refused.status == 1 and "--raw" in refused.err
    assert call(anneal, "run", folder, "hi", "--raw", *ONLY_A, "--max-tokens", 2).out == "aa\n"


@pytest.mark.threads
def test_ctrl_c_ends_a_single_reply_by_the_signal(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "long")
    with editing_json(folder / "config.json") as config:
        config["max_position_embeddings"] = 32768
    with subprocess.Popen(
        [anneal, "run", folder, "hi", *ONLY_A, "--no-draft"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=offline(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.read(1) == b"a"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (-signal.SIGINT, b"anneal: the reply was cancelled\n")


@pytest.mark.heavy
def test_a_real_model_answers_a_question(anneal, real_model):
    outcome = call(anneal, "run", real_model, "What is the capital of France?", "--temperature", 0, "--max-tokens", 256)
    assert (outcome.status, outcome.err) == (0, "")
    assert "Paris" in outcome.out and "<" not in outcome.out


@pytest.mark.heavy
def test_a_real_model_writes_valid_json_and_stops(anneal, real_model):
    system = "You reply with one JSON object and nothing else."
    prompt = 'Maria is 31 years old. Give this as JSON with the keys "name" and "age".'
    options = ["--system", system, "--temperature", 0, "--max-tokens", 256, "--json"]
    result = call(anneal, "run", real_model, *options, input=prompt).json()
    assert (result["finish_reason"], result["reasoning"]) == ("stop", "")
    fenceless = result["text"].strip().removeprefix("```json").removesuffix("```")
    assert json.loads(fenceless) == {"name": "Maria", "age": 31}
