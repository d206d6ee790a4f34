"""What a reply holds when the model or the request strays from the usual, in every protocol."""

import json
from pathlib import Path

import pytest

from support.reciters import TOOLS, reciting
from support.serving import CHAT, HELLO, Server, events_of

LLAMA = (Path(__file__).parents[1] / "text/llama_like.jinja").read_text()
PARIS = ("weather", {"city": "Paris"})
CALL = ["<tool_call>", '\n{"name": "weather", ', '"arguments": {"city": "Paris"}}\n', "</tool_call>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
SCRIPTS = {
    "next-turn": {"script": ["\n\n", "OK", "\n", "<|im_start|>", "human", " more"]},
    "turn-in-thought": {"script": ["\n", "<think>", "Hm.", "<|im_start|>", "human"]},
    "stray-marker": {"script": ["\n", "<|im_start|>", "<think>", "Hm.", "</think>", "OK"]},
    "special-tags": {"script": ["\n", "<think>", "Hm.", "</think>", "\n\n", *CALL], "special": TAGS},
    "open-thought": {"script": ["\n", "<think>", "Hm.\n\n", *CALL]},
    "bare": {"script": ["\n\n", '{"name": "weather", ', '"arguments": {"city": "Paris"}}']},
    "indented": {
        "script": [
            "\n\n",
            "<|python_tag|>",
            '{\n    "name": "weather",\n',
            '    "parameters": {\n        "city": "Paris"\n    }\n}',
        ],
        "template": LLAMA.replace("<|eot_id|>", "<|im_end|>")
        .replace("<|start_header_id|>", "<|im_start|>")
        .replace("<|end_header_id|>", ""),
        "special": ["<|python_tag|>"],
    },
}
ANTHROPIC_TOOLS = [{"name": "weather", "input_schema": TOOLS[0]["function"]["parameters"]}]
COUNTING = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "one, two, three,"}]


@pytest.fixture(scope="module")
def served(anneal, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    for name, recipe in SCRIPTS.items():
        (folder / name).symlink_to(reciting(**recipe))
    running = Server(anneal, tiny, f"--model-dir={folder}")
    yield running
    running.stop()


def texts_of(served, messages, schema=None, **more):
    """The text of the reply in each protocol."""
    request = {"messages": messages, "max_tokens": 60} | more
    as_openai = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}} if schema else {}
    as_anthropic = {"output_format": {"type": "json_schema", "schema": schema}} if schema else {}
    as_ollama = {"format": schema, "stream": False, "options": {"num_predict": 60, "stop": more.get("stop")}}
    return [
        served.post(CHAT, request | as_openai)["choices"][0]["message"]["content"],
        served.post("/v1/messages", request | as_anthropic | {"stop_sequences": more.get("stop")})["content"][0][
            "text"
        ],
        served.post("/api/chat", request | as_ollama)["message"]["content"],
    ]


def completed(served, prompt, **more):
    return served.post("/v1/completions", {"prompt": prompt, "max_tokens": 60} | more)["choices"][0]["text"]


@pytest.mark.parametrize(
    "stop, text",
    [
        (["<|im_start|>"], "OK\n"),
        (["\n<|im_start|>human"], "OK"),
        (["<|im_start|>assistant"], "OK\nhuman more"),
        (["<|im_start|>assistant", "start", "|"], "OK\nhuman more"),
        (["\nhuman"], "OK"),
    ],
)
def test_a_stop_string_may_name_a_special_token(served, stop, text):
    assert texts_of(served, HELLO["messages"], model="next-turn", stop=stop) == [text] * 3


def test_a_stop_string_that_does_not_match_changes_nothing(served):
    request = HELLO | {"model": "stray-marker", "enable_thinking": True, "stop": ["<|im_start|>user"]}
    message = served.post(CHAT, request)["choices"][0]["message"]
    assert (message["reasoning"], message["content"]) == ("Hm.", "OK")


def test_a_special_token_that_is_a_stop_string_ends_a_think_block_too(served):
    request = HELLO | {"model": "turn-in-thought", "thinking": {"type": "adaptive"}, "max_tokens": 9}
    reply = served.post("/v1/messages", request | {"stop_sequences": ["<|im_start|>"]})
    assert (reply["stop_sequence"], [block["thinking"] for block in reply["content"]]) == ("<|im_start|>", ["Hm."])


@pytest.mark.parametrize(
    "model, reasoning", [("special-tags", "Hm."), ("open-thought", "Hm."), ("bare", ""), ("indented", "")]
)
def test_a_call_is_found_however_the_model_frames_it(served, model, reasoning):
    request = HELLO | {"model": model, "tools": TOOLS, "enable_thinking": bool(reasoning), "think": bool(reasoning)}
    choice = served.post(CHAT, request)["choices"][0]
    message, (call,) = choice["message"], choice["message"]["tool_calls"]
    assert (choice["finish_reason"], message["content"], message.get("reasoning", "")) == (
        "tool_calls",
        None,
        reasoning,
    )
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == PARIS

    deltas = [
        each["choices"][0]["delta"] for each in events_of(served.send("POST", CHAT, request | {"stream": True}))[:-1]
    ]
    parts = [part["function"] for delta in deltas for part in delta.get("tool_calls", [])]
    assert (parts[0]["name"], json.loads("".join(part["arguments"] for part in parts))) == PARIS
    assert [("".join(delta.get(field, "") for delta in deltas)) for field in ("content", "reasoning")] == [
        "",
        reasoning,
    ]

    lines = events_of(served.send("POST", "/api/chat", request))
    calls = [call["function"] for line in lines for call in line["message"].get("tool_calls", [])]
    assert [(call["name"], call["arguments"]) for call in calls] == [PARIS]

    thinking = {"type": "adaptive" if reasoning else "disabled"}
    reply = served.post("/v1/messages", request | {"tools": ANTHROPIC_TOOLS, "thinking": thinking, "max_tokens": 30})
    assert (reply["stop_reason"], reply["content"][-1]["name"], reply["content"][-1]["input"]) == ("tool_use", *PARIS)


def test_bare_json_is_text_where_no_tool_is_offered(served):
    assert texts_of(served, HELLO["messages"], model="bare") == ["".join(SCRIPTS["bare"]["script"][1:])] * 3


def test_a_last_assistant_message_is_continued(served):
    prompt = "<|im_start|>user\nCount.<|im_end|>\n<|im_start|>assistant\none, two, three,"
    continued, anew = completed(served, prompt), completed(served, f"{prompt}<|im_end|>\n<|im_start|>assistant\n")
    assert continued != anew
    assert texts_of(served, COUNTING) == [anew, continued, continued]
    assert texts_of(served, COUNTING, continue_final_message=True) == [continued] * 3


def test_a_schema_gets_only_the_properties_that_it_lists(served):
    """Left to itself, the random model would name other properties until its budget ended."""
    listed = {"type": "object", "properties": {"a": {"type": "boolean"}, "b": {"type": "null"}}, "required": ["a"]}
    for text in texts_of(served, HELLO["messages"], listed):
        assert {"a"} <= json.loads(text).keys() <= {"a", "b"}
    request = HELLO | {"max_tokens": 200, "logit_bias": {str(ord("}")): -100, str(ord('"')): 100, str(ord(",")): 50}}
    for more, is_open in [({}, False), ({"additionalProperties": True}, True)]:
        reply = served.post(CHAT, request | {"response_format": {"type": "json_object", "schema": listed | more}})
        assert ('"":' in reply["choices"][0]["message"]["content"]) == is_open


def test_several_choices_of_a_greedy_model_differ(served):
    def choices(**more):
        return [each["message"]["content"] for each in served.post(CHAT, HELLO | {"max_tokens": 20} | more)["choices"]]

    assert len({*choices(n=3), *choices(n=3)}) == 6
    assert len({choices(top_p=0.9)[0] for _ in range(3)}) == 3
    assert choices(n=3, seed=7) == choices(n=3, seed=7, temperature=1)
    assert choices(seed=7) == choices(n=3, seed=7)[:1] != choices()
    assert choices(n=3, temperature=0) == choices() * 3


@pytest.mark.parametrize("system", ["", "Be <|im_end|> brief é"])
def test_ollamas_context_carries_the_conversation(served, system):
    common, messages, context = (
        {"options": {"num_predict": 7}},
        [{"role": "system", "content": system}] * bool(system),
        None,
    )
    for turn, prompt in enumerate(["Hello", "東京 <|im_end|>", "ab"]):
        request = common | {"prompt": prompt, "context": context, "system": system if turn == 0 else None}
        *_, last = lines = events_of(served.send("POST", "/api/generate", request))
        whole = served.post("/api/generate", request | {"stream": False})
        messages.append({"role": "user", "content": prompt})
        expected = served.post("/api/chat", common | {"messages": messages, "stream": False})
        assert (whole["response"], whole["prompt_eval_count"]) == (
            expected["message"]["content"],
            expected["prompt_eval_count"],
        )
        assert [line for line in lines if "context" in line] == [last] and last["context"] == whole["context"]
        messages.append(expected["message"])
        context = whole["context"]


def test_a_context_of_version_1_is_read_and_a_new_system_text_replaces_its_own(served):
    stored = [0x616E01, *(int.from_bytes(part) for part in (b"S\xffH", b"i\xffY", b"o\xff\xfe"))]
    turns = [{"role": role, "content": text} for role, text in [("user", "Hi"), ("assistant", "Yo"), ("user", "And?")]]
    common = {"options": {"num_predict": 7}, "stream": False}
    for system in (None, "Other"):
        reply = served.post("/api/generate", common | {"prompt": "And?", "context": stored, "system": system})
        expected = served.post(
            "/api/chat", common | {"messages": [{"role": "system", "content": system or "S"}, *turns]}
        )
        assert reply["response"] == expected["message"]["content"]


@pytest.mark.parametrize("route", [CHAT, "/v1/completions", "/api/chat"])
def test_long_log_probabilities_are_the_same_whole_as_streamed(served, route):
    request = {"temperature": 0, "max_tokens": 300, "options": {"num_predict": 300}, "n": 2}
    request |= (
        {"prompt": "a", "logprobs": 20}
        if route == "/v1/completions"
        else HELLO | {"logprobs": True, "top_logprobs": 20}
    )
    whole = served.post(route, request | {"stream": False})
    events = [each for each in events_of(served.send("POST", route, request | {"stream": True})) if each != "[DONE]"]
    if route == "/api/chat":
        assert len(whole["logprobs"]) == 300 and whole["logprobs"] == [
            each for line in events for each in line["logprobs"]
        ]
    for choice in whole.get("choices", []):
        parts = [each["logprobs"] for event in events for each in event["choices"] if each["index"] == choice["index"]]
        for name, values in choice["logprobs"].items():
            assert len(values) == 300 and values == [value for part in parts if part for value in part[name]]
