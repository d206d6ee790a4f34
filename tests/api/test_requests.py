"""What a request may say and what comes back: prompts, settings, conversations, backends and the example."""

import json
import subprocess

import pytest
from client import Code, call, essence, user

from support.cache import ROOT
from support.folders import END_TOKEN, TOKENS, copy_folder, edit_tensors, editing_json
from support.safetensors_file import Tensor

SAY_A = {"logit_bias": [[97, 100]], "max_tokens": 3}


@pytest.mark.parametrize(
    ("named", "fields"),
    [
        *((name, {name: value}) for name, value in [("temperature", -0.1), ("temperature", 1e39), ("top_k", -2)]),
        *((name, {name: value}) for name in ("top_p", "min_p") for value in (-0.1, 1.1)),
        *((name, {name: value}) for name in ("presence_penalty", "frequency_penalty") for value in (-2.5, 2.5)),
        *((name, {name: value}) for name, value in [("repetition_penalty", 0), ("seed", -2), ("max_tokens", -1)]),
        ("logprobs", {"logprobs": 21}),
        ("logit_bias names token -1", {"logit_bias": [[-1, 0]]}),
        (f"logit_bias names token {len(TOKENS)}", {"logit_bias": [[len(TOKENS), 0]]}),
        ("twice", {"logit_bias": [[5, 1], [5, 2]]}),
        ("logit_bias of token 5", {"logit_bias": [[5, 1e39]]}),
        ("every token", {"logit_bias": [[token, None] for token in range(len(TOKENS))]}),
        ("stop", {"stop": [""]}),
        ("stop[1]", {"stop": ["a", None]}),
        ("exactly one", {"prompt": None}),
        ("exactly one", {"tokens": [1]}),
        ("empty", {"prompt": ""}),
        ("empty", {"prompt": None, "tokens": []}),
        ("empty", {"prompt": None, "messages": []}),
        ("tokens[1]", {"prompt": None, "tokens": [1, len(TOKENS)]}),
        ("messages[0].content", {"prompt": None, "messages": [{"role": "user"}]}),
        ("not JSON", {"prompt": None, "chat_json": "{"}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_refused_by_name(api, tiny, named, fields):
    api("load", folder=tiny, threads=1)
    assert named in api.refusal(Code.INVALID, "generate", **{"prompt": "hello", **fields})


def test_tools_that_the_template_ignores_are_refused(api, tiny):
    api("load", folder=tiny, threads=1)
    chat = {"messages": user("hi"), "tools": [{"type": "function", "function": {"name": "clock"}}]}
    assert "leaves out the request's tools" in api.refusal(Code.UNSUPPORTED, "generate", chat_json=json.dumps(chat))


def test_bad_load_options_are_refused_by_name(api, tiny):
    for name, value in [("weights", 3), ("context", -1), ("threads", -1), ("threads", 257), ("prefill_chunk", 8193)]:
        assert name in api.refusal(Code.INVALID, "load", folder=tiny, **{name: value})
    for backends, named in [("", "empty"), ("cpu,", "empty"), ("abacus", "abacus")]:
        assert named in api.refusal(Code.INVALID, "load", folder=tiny, backend=backends)


def test_a_quantised_folder_is_not_quantised_again(api, tiny, tmp_path):
    folder, module = copy_folder(tiny, tmp_path / "quantised"), "model.layers.0.mlp.up_proj"
    parts = {f"{module}.{part}": Tensor("BF16", [128, 1], bytes(128 * 2)) for part in ("scales", "biases")}
    parts[f"{module}.weight"] = Tensor("U32", [128, 8], bytes(128 * 8 * 4))
    edit_tensors(folder, lambda tensors: tensors.update(parts))
    with editing_json(folder / "config.json") as config:
        config["quantization"] = {"group_size": 64, "bits": 4}
    api("load", folder=folder)
    for weights in (1, 2):
        assert "already quantised" in api.refusal(Code.UNSUPPORTED, "load", folder=folder, weights=weights)


def test_backends_passed_over_are_reported(api, tiny):
    api("load", folder=tiny, backend="ane, mlx ,auto")
    result = api("generate", prompt="hello", max_tokens=1)
    assert (result["backend"], [name for name, _ in result["fallbacks"]]) == ("cpu", ["ane", "mlx"])
    reasons = [f"{name}: {reason}" for name, reason in result["fallbacks"] if reason]
    none = api.refusal(Code.UNAVAILABLE, "load", folder=tiny, backend="ane,mlx")
    assert [reason in none for reason in reasons] == [True, True]
    no_room = api.refusal(Code.NO_MEMORY, "load", folder=tiny, backend="ane,cpu", memory_limit=1)
    assert reasons[0] in no_room
    assert "backend cpu" in no_room
    api("load", folder=tiny, backend="cpu,ane")
    assert api("generate", prompt="hello", max_tokens=1)["fallbacks"] == []


def test_text_only_needs_no_weights_and_makes_no_tokens(api, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "text")
    (folder / "model.safetensors").unlink()
    api("load", folder=folder, text_only=True)
    tokens = api("tokenize", messages=user("é <|im_end|>"))["tokens"]
    assert tokens.count(END_TOKEN) == 1
    assert (
        api("detokenize", tokens=tokens)["text"] == "<|im_start|>user\né <|im_end|><|im_end|>\n<|im_start|>assistant\n"
    )
    assert api("tokenize", prompt="<|im_end|>")["tokens"] == [END_TOKEN]
    assert api("describe")["vocabulary"] == len(TOKENS)
    api.refusal(Code.INVALID, "detokenize", tokens=[len(TOKENS)])
    assert "text only" in api.refusal(Code.NOT_LOADED, "generate", prompt="hello")


def test_a_model_with_no_template_takes_only_raw_prompts(api, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "base")
    with editing_json(folder / "tokenizer_config.json") as config:
        del config["chat_template"]
    api("load", folder=folder)
    assert "no chat template" in api.refusal(Code.UNSUPPORTED, "generate", messages=user("hello"))
    assert api("generate", prompt="hello", **SAY_A)["text"] == "aaa"


def test_the_end_token(api, tiny):
    api("load", folder=tiny)
    request = {"prompt": "hello", "logit_bias": [[END_TOKEN, 100]], "max_tokens": 3}
    ended, ignored = api("generate", **request), api("generate", **request, ignore_eos=True)
    assert (ended["finish"], ended["tokens"], ended["completion_tokens"], ended["events"]) == ("stop", [], 1, [])
    assert (ignored["finish"], ignored["tokens"], ignored["text"]) == ("length", [END_TOKEN] * 3, "")


def test_pieces_add_up_to_the_result(api, tiny):
    api("load", folder=tiny)
    result = api("generate", prompt="hello", temperature=5, seed=1, max_tokens=300, logprobs=2, ignore_eos=True)
    pieces = result["events"]
    assert "".join(piece["text"] for piece in pieces) == result["text"]
    assert [(piece["token"], piece["logprobs"]) for piece in pieces[:300]] == list(
        zip(result["tokens"], result["logprobs"], strict=True)
    )
    assert max(result["tokens"]) < len(TOKENS)  # the model has more rows than the tokenizer has ids
    held = api("generate", prompt="hello", **SAY_A, stop=["aab"])
    assert [(piece["token"], piece["text"]) for piece in held["events"]] == [(97, ""), (97, ""), (97, "a"), (-1, "aa")]


def test_reasoning_is_kept_apart_in_chat_but_not_in_raw_text(api, tiny):
    api("load", folder=tiny)
    order = [TOKENS.index("<think>"), 97, TOKENS.index("</think>"), 98]
    # Each token outbids the next until the penalty for having used it.
    request = {"logit_bias": [[token, 400 - 50 * i] for i, token in enumerate(order)], "repetition_penalty": 100}
    chat = api("generate", messages=[{"role": "system", "content": "#"}], max_tokens=4, think=True, **request)
    raw = api("generate", prompt="#", max_tokens=4, **request)
    assert (chat["reasoning"], chat["text"]) == ("a", "b")
    assert (raw["reasoning"], raw["text"]) == ("", "<think>a</think>b")


def test_settings_default_to_the_generation_config(api, tiny, tmp_path):
    settings = {"temperature": 1.5, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.4}
    request = {"prompt": "hello", "max_tokens": 40, "seed": 3}
    explicit, greedy = api.alone(tiny, [request | settings, request])
    folder = copy_folder(tiny, tmp_path / "sampling")
    with editing_json(folder / "generation_config.json") as config:
        config.update(settings, do_sample=True)
    assert api.alone(folder, [request, request | {"temperature": 0, "repetition_penalty": 1}]) == [explicit, greedy]
    assert explicit != greedy


@pytest.mark.parametrize("setting", [{"top_p": 0.9}, {"top_k": 20}, {"min_p": 0.01}, {"do_sample": True}])
def test_a_sampling_setting_makes_a_greedy_model_sample(api, tiny, setting):
    api("load", folder=tiny)
    request = {"prompt": "hello", "max_tokens": 30, "ignore_eos": True}
    sampled = api("generate", **request, **setting)
    assert sampled["tokens"] == api("generate", **request, **setting, temperature=1, seed=sampled["seed"])["tokens"]
    greedy = api("generate", **request, temperature=0)["tokens"]
    assert api("generate", **request, seed=3)["tokens"] == greedy != sampled["tokens"]


def test_the_last_message_is_continued_if_that_is_asked_for(api, tiny):
    api("load", folder=tiny)
    chat = {"messages": [*user("Count."), {"role": "assistant", "content": "one, two, three,"}]}
    prompt = "<|im_start|>user\nCount.<|im_end|>\n<|im_start|>assistant\none, two, three,"
    continued = api("generate", chat_json=json.dumps(chat | {"continue_final_message": True}), max_tokens=9)
    assert essence(continued) == essence(api("generate", prompt=prompt, max_tokens=9))
    closed = api("tokenize", prompt=f"{prompt}<|im_end|>\n<|im_start|>assistant\n")["tokens"]
    assert api("tokenize", chat_json=json.dumps(chat))["tokens"] == closed


def test_a_fresh_seed_is_reported_and_repeats_the_reply(api, tiny):
    api("load", folder=tiny)
    request = {"prompt": "hello", "max_tokens": 30, "temperature": 3, "ignore_eos": True}
    first, second = api("generate", **request), api("generate", **request)
    assert first["tokens"] != second["tokens"]
    assert api("generate", **request, seed=first["seed"])["tokens"] == first["tokens"]


def assert_conversation(api, history):
    """The next turn is answered as if `history` had been sent with it."""
    request = {"max_tokens": 1, "logprobs": 5}
    turn = api("chat", messages=user("next"), **request)
    whole = api("generate", messages=history + user("next"), **request)
    assert (turn["prompt_tokens"], turn["logprobs"]) == (whole["prompt_tokens"], whole["logprobs"])


def exchange(asked, answered):
    return [*user(asked), {"role": "assistant", "content": answered}]


def test_the_conversation_holds_finished_and_cancelled_turns_but_not_failed_ones(api, tiny):
    api("load", folder=tiny)
    api("chat", messages=user("one"), **SAY_A)
    api.refusal(Code.TOO_LONG, "chat", messages=user("#" * 5000))
    api.refusal(Code.INVALID, "chat", prompt="raw")
    api("generate", messages=user("aside"), **SAY_A)
    assert api("chat", messages=user("two"), **SAY_A, at=1, decline=True)["cached_tokens"] > 10
    assert_conversation(api, exchange("one", "aaa") + exchange("two", "a"))


def test_reset_and_load_forget_the_conversation(api, tiny):
    api("load", folder=tiny)
    api("reset")
    assert_conversation(api, [])
    api("load", folder=tiny)
    assert_conversation(api, [])
    api("chat", messages=user("one"), **SAY_A, at=1, inside=[call("reset")])
    assert_conversation(api, [])
    api("reset")
    assert_conversation(api, [])


@pytest.mark.threads
def test_turns_from_several_threads_all_join(api, tiny):
    api("load", folder=tiny)
    api.threads(*[[call("chat", messages=user("hi"), **SAY_A)] * 2] * 4)
    assert_conversation(api, exchange("hi", "aaa") * 8)


@pytest.mark.heavy
def test_qwen3_does_not_think_unless_asked_at_any_entry_point(api, qwen3):
    api("load", folder=qwen3)
    thinking = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    for switch, text in [({}, thinking + "<think>\n\n</think>\n\n"), ({"think": True}, thinking)]:
        settings = {"max_tokens": 1, "temperature": 0, "logprobs": 3, **switch}
        expected = api("generate", prompt=text, **settings)
        for source in ({"messages": user("hi")}, {"chat_json": json.dumps({"messages": user("hi")})}):
            assert api("detokenize", tokens=api("tokenize", **source, **switch)["tokens"])["text"] == text
            results = [api("generate", **source, **settings), *api.together([source | settings])]
            if "messages" in source:
                api("reset")
                results.append(api("chat", **source, **settings))
            for result in results:
                assert (result["prompt_tokens"], result["logprobs"]) == (
                    expected["prompt_tokens"],
                    expected["logprobs"],
                )


@pytest.mark.heavy
def test_the_example_remembers_an_earlier_turn(build, real_model):
    turns = "My name is Ingrid. Just say hello to me.\nWhat is my name?\n"
    done = subprocess.run(
        [build / "examples/chat", real_model], input=turns, capture_output=True, text=True, check=True
    )
    assert "Ingrid" in done.stdout.strip().split("\n", 1)[1]


def test_the_example_is_short_and_reports_failure(build, tmp_path):
    assert len((ROOT / "examples/chat.c").read_text().splitlines()) <= 40
    done = subprocess.run([build / "examples/chat", tmp_path], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "config.json" in done.stderr
