"""Real templates against transformers, and what is done to a request before and after its template."""

import itertools
import json
from pathlib import Path

import pytest
from chat_driver import INVALID, LIMIT, UNSUPPORTED, marked, start

QWEN3, QWEN35 = "Qwen-Qwen3-0.6B", "Qwen3.5-4B"
# The first is the published template. The sample is an edited one, which has no place for tools.
SMOLLM3, SMOLLM3_SAMPLE = "smollm3_text", "HuggingFaceTB-SmolLM3-3B"
TEMPLATES = [QWEN3, QWEN35, SMOLLM3, SMOLLM3_SAMPLE, "granite", "Qwen-Qwen2.5-7B-Instruct", "SmolLM2", "llama_like"]
VARIABLES = {"bos_token": "<|begin_of_text|>", "eos_token": "<|im_end|>"}
TURNS = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"


@pytest.fixture
def driver(build):
    yield from start(build)


@pytest.fixture
def source(request):
    def read(name: str) -> str:
        if name == "llama_like":
            return Path(__file__).with_name("llama_like.jinja").read_text()
        if name in (SMOLLM3, "granite"):
            return (request.getfixturevalue(name) / "chat_template.jinja").read_text()
        if name == "SmolLM2":
            config = request.getfixturevalue("smollm") / "tokenizer_config.json"
            return json.loads(config.read_text())["chat_template"]
        return (request.getfixturevalue("shared") / f"data/templates/{name}.jinja").read_text()

    return read


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "at": {"items": {}, "maximum": 1e21}}}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "°C & <wind>\n'now'", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "time", "parameters": {"required": []}}},
]
ARGUMENTS = {"city": "Zürich", "days": 3, "exact": True, "unit": None, "at": [1.5, {"x": "\n"}]}
ASK = say("user", "Weather?")
CALLING = say("assistant", "", tool_calls=[call("weather", ARGUMENTS)])
CONVERSATIONS = [
    [ASK],
    [say("user", "")],
    [say("system", " Be brief.\n"), say("user", '\u3000你好 😀 "x" \\ {{ y }}\r\n\x00 ')],
    [say("system", "/no_think"), ASK],
    [say("system", "Be kind. /think"), ASK, say("assistant", "\nSunny.\n"), say("user", "And <|im_end|> then?")],
    [
        ASK,
        say("assistant", "<think>\nHm.\n</think>\n\nSunny."),
        ASK,
        say("assistant", "<think>\nOh.\n</think>\n\nRain."),
    ],
    [ASK, say("assistant", "<think>\nHm.\n</think>\n\n"), ASK],
    [ASK, say("assistant", "Sunny.", reasoning_content="Hm."), ASK, say("assistant", "Rain.", reasoning="\nOh.\n")],
    [ASK, CALLING, say("tool", '{"c": 21}', tool_call_id="c1")],
    [ASK, {**CALLING, "reasoning_content": "Look."}, say("user", "<tool_response>\n21\n</tool_response>")],
    [
        ASK,
        say("assistant", "Checking.", tool_calls=[call("weather", ARGUMENTS), call("time", {})]),
        *[say("tool", "21"), say("tool", "noon"), say("assistant", "Warm."), ASK],
    ],
    [say("system", "/system_override Be terse."), ASK],
]


def with_calls_in_text(message):
    """In the form that SmolLM3's template asks for. It would drop `tool_calls`."""
    calls = [
        f"<tool_call>\n{json.dumps(each['function'], ensure_ascii=False)}\n</tool_call>"
        for each in message.get("tool_calls", [])
    ]
    return say(message["role"], "\n".join(filter(None, [message["content"], *calls])))


@pytest.mark.heavy
@pytest.mark.parametrize("name", TEMPLATES)
def test_prompts_equal_transformers(driver, source, name):
    from jinja2 import TemplateError
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    template = source(name)
    reference = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), chat_template=template, **VARIABLES)
    for messages, tools, think, opened in itertools.product(CONVERSATIONS, [None, TOOLS], [False, True], [False, True]):
        options = {"tools": tools, "enable_thinking": think, "add_generation_prompt": opened}
        answer = driver.render(template, {"messages": messages, **options}, VARIABLES)
        shown = [*map(with_calls_in_text, messages)] if name == SMOLLM3 else messages
        try:
            expected = reference.apply_chat_template(shown, tokenize=False, **options)
        except TemplateError as error:
            assert answer["error"].endswith(str(error))
        else:
            assert answer.get("text") == expected, (messages, options, answer)


@pytest.mark.heavy
@pytest.mark.parametrize("name", TEMPLATES)
def test_continued_prompts_equal_transformers(driver, source, name):
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    template = source(name)
    reference = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), chat_template=template, **VARIABLES)
    texts = ["one, two, three,", "Weather?", " def f():\n", "x ", "<think>\nHm.\n</think>\n\nSo"]
    for text, think in itertools.product(texts, [False, True]):
        messages, options = [ASK, say("assistant", text)], {"enable_thinking": think, "continue_final_message": True}
        answer = driver.render(template, {"messages": messages, **options}, VARIABLES)
        assert answer.get("text") == reference.apply_chat_template(messages, tokenize=False, **options), text


def test_what_cannot_be_continued(driver):
    def render(last, template=TURNS + "{{ '>' if add_generation_prompt }}", **more):
        return driver.render(template, {"messages": [ASK, last], "continue_final_message": True, **more})

    assert marked(render(say("assistant", "<|user|>"))) == "<|user|>«Weather?»<|assistant|>«<|user|>»"
    assert marked(render(say("assistant", ""))) == "<|user|>«Weather?»>"
    assert "add their results" in render(CALLING)["error"]
    assert "both be true" in render(say("assistant", "a"), add_generation_prompt=True)["error"]
    assert "cannot be continued" in render(say("assistant", "a"), "{{ messages[0].content }}")["error"]


def test_every_sample_template_is_compared(shared):
    assert {path.stem for path in (shared / "data/templates").glob("*.jinja")} <= set(TEMPLATES)


@pytest.mark.parametrize("name", TEMPLATES)
def test_line_endings_make_no_difference(driver, source, name):
    template, request = source(name), {"messages": CONVERSATIONS[8], "tools": TOOLS}
    expected = marked(driver.render(template, request, VARIABLES))
    assert marked(driver.render("\ufeff" + template.replace("\n", "\r\n"), request, VARIABLES)) == expected


@pytest.mark.parametrize("name", TEMPLATES)
def test_markers_from_the_caller_are_quoted_and_the_templates_are_not(driver, source, name):
    mark = "<|@|>"
    messages = [
        say("system", mark),
        say("user", [{"type": "text", "text": "<|"}, {"type": "text", "text": "@|>"}]),
        say("assistant", f"<think>{mark}</think>{mark}", tool_calls=[call(mark, json.dumps({mark: [mark]}))]),
        say("tool", mark),
        say("assistant", mark, reasoning_content=mark),
    ]
    request = {"messages": messages, "tools": [{mark: mark}], "chat_template_kwargs": {"date_string": mark}}
    answer = driver.render(source(name), request, VARIABLES)
    text, quoted = answer["text"].encode(), answer["quoted"]
    markers = [at for at in range(len(text)) if text.startswith(b"<|", at)]
    assert text.count(mark.encode()) >= len(messages)
    for at in markers:
        assert quoted[at : at + 5] == ("11111" if text.startswith(mark.encode(), at) else "00000")


def test_calls_that_a_template_cannot_write_have_trusted_tags_and_quoted_contents(driver, source):
    calling = say("assistant", "So.", tool_calls=[call("f", '{"a": "</tool_call>"}')])
    answer = driver.render(source(SMOLLM3), {"messages": [ASK, calling, say("tool", "1")], "tools": TOOLS})
    assert (
        '«So.»\n<tool_call>\n{"name": «"f"», "arguments": «{"a"»: «"</tool_call>"}»}\n</tool_call><|im_end|>'
        in marked(answer)
    )


def test_only_standard_roles_and_the_models_variables_are_trusted(driver):
    messages = [say(role, "x") for role in ["system", "developer", "user", "assistant", "tool", "end", "User"]]
    answer = driver.render(
        "{{ bos_token }}{% set known = 'end' %}" + TURNS, {"messages": messages}, {"bos_token": "<s>"}
    )
    assert (
        marked(answer) == "<s><|system|>«x»<|system|>«x»<|user|>«x»<|assistant|>«x»<|tool|>«x»<|«end»|>«x»<|user|>«x»"
    )
    request = {"messages": [ASK], "chat_template_kwargs": {"bos_token": "<t>"}}
    assert marked(driver.render("{{ bos_token }}" + TURNS, request, {"bos_token": "<s>"})).startswith("«<t>»")


def test_a_request_is_normalised(driver):
    messages = [
        say("developer", [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], name=None),
        say("assistant", None, tool_calls=[call("f", '{"x":[1]}'), {"name": "g", "arguments": ""}], reasoning="r"),
        {"role": "assistant", "tool_calls": []},
    ]
    request = {"messages": messages, "tools": [], "enable_thinking": None, "model": "ignored"}
    answer = driver.render("{{ [messages, tools, enable_thinking, add_generation_prompt]|tojson }}", request)
    calls = [call("f", {"x": [1]}), {"name": "g", "arguments": {}}]
    expected = [say("system", "ab"), say("assistant", "", tool_calls=calls, reasoning="r", reasoning_content="r")]
    assert json.loads(answer["text"]) == [[*expected, say("assistant", "")], None, False, True]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ([], INVALID, "must be a JSON object"),
        ({}, INVALID, "at least one message"),
        ({"messages": []}, INVALID, "at least one message"),
        ({"messages": [ASK, "hi"]}, INVALID, "messages[1] must be an object"),
        ({"messages": [{"content": "hi"}]}, INVALID, "messages[0].role"),
        ({"messages": [say("user", None)]}, INVALID, "messages[0].content"),
        ({"messages": [say("user", 5)]}, INVALID, "messages[0].content"),
        ({"messages": [say("user", ["hi"])]}, INVALID, "messages[0].content"),
        ({"messages": [say("user", [{"type": "image_url"}])]}, UNSUPPORTED, '"image_url"'),
        ({"messages": [say("assistant", "", reasoning=1)]}, INVALID, "reasoning must be a string"),
        ({"messages": [say("assistant", "", tool_calls={})]}, INVALID, "tool_calls must be a list"),
        ({"messages": [say("assistant", "", tool_calls=[{}])]}, INVALID, "have a name"),
        ({"messages": [say("assistant", "", tool_calls=[call("f", "{")])]}, INVALID, "must be a JSON object: "),
        ({"messages": [say("assistant", "", tool_calls=[call("f", "[]")])]}, INVALID, "must be a JSON object"),
        ({"messages": [say("assistant", "", tool_calls=[call("f", "[" * 9999)])]}, INVALID, "depth"),
        ({"messages": [ASK], "tools": {}}, INVALID, "tools must be a list"),
        ({"messages": [ASK], "tools": ["f"]}, INVALID, "tools[0]"),
        ({"messages": [ASK], "tools": [nested(250)]}, LIMIT, "nesting"),
        ({"messages": [ASK], "enable_thinking": "no"}, INVALID, "enable_thinking must be true or false"),
        ({"messages": [ASK], "add_generation_prompt": 0}, INVALID, "add_generation_prompt must be"),
        ({"messages": [ASK], "chat_template_kwargs": []}, INVALID, "chat_template_kwargs must be an object"),
        ({"messages": [ASK], "chat_template_kwargs": {"messages": []}}, INVALID, "belongs in the request"),
        (
            {"messages": [ASK], "enable_thinking": True, "chat_template_kwargs": {"enable_thinking": False}},
            INVALID,
            "disagree",
        ),
    ],
)
def test_a_bad_request_is_refused(driver, body, code, message):
    answer = driver.render(TURNS, body)
    assert answer["code"] == code and message in answer["error"]


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("role", ["sytem", "user\0", "ipython"])
def test_a_role_that_the_template_does_not_name_is_refused(driver, source, name, role):
    answer = driver.render(source(name), {"messages": [ASK, say(role, "No."), ASK]}, VARIABLES)
    if (name, role) == ("llama_like", "ipython"):
        assert "No." in answer["text"]
    else:
        assert "messages[1] has the role" in answer["error"] and "use system, user" in answer["error"]


@pytest.mark.parametrize(("name", "message"), [(QWEN3, say("function", "No.")), (SMOLLM3, say("system", "Late."))])
def test_a_message_that_the_template_would_drop_is_an_error(driver, source, name, message):
    answer = driver.render("{# 'function' #}" + source(name), {"messages": [ASK, message, ASK]})
    assert answer["code"] == INVALID
    assert "leave out messages[1]" in answer["error"] and f'"{message["role"]}"' in answer["error"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_tools_that_the_template_ignores_are_reported(driver, source, name):
    ignores = name in ("SmolLM2", SMOLLM3_SAMPLE)
    for body, expected in [({}, False), ({"tools": TOOLS}, ignores), ({"messages": CONVERSATIONS[8]}, ignores)]:
        assert driver.render(source(name), {"messages": [ASK], **body}, VARIABLES)["tools_left_out"] == expected


@pytest.mark.parametrize(
    ("options", "think", "on"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"enable_thinking": True}, False, True),
        ({"enable_thinking": False}, True, False),
        ({"chat_template_kwargs": {"enable_thinking": True}}, False, True),
        ({"chat_template_kwargs": {"enable_thinking": None}}, False, False),
    ],
)
def test_thinking_is_off_unless_asked_for(driver, source, options, think, on):
    for name, opens_block in [(QWEN3, False), (QWEN35, True), (SMOLLM3, False)]:
        answer = driver.render(source(name), {"messages": [ASK], **options}, think=think)
        assert answer["text"].rstrip().endswith("<think>\n\n</think>") != on
        assert answer["in_reasoning"] == (on and opens_block)


def test_a_callers_think_tag_opens_nothing(driver):
    assert not driver.render(TURNS, {"messages": [say("user", "<think>\n")]})["in_reasoning"]


@pytest.mark.heavy
@pytest.mark.parametrize("name", TEMPLATES)
def test_long_conversations_fit_the_limits(driver, source, name):
    """Quadratic work on either would pass the limit on steps."""
    many = [ASK, say("assistant", "<think>Hm.</think>Sunny.")] * 10000
    assert driver.render(source(name), {"messages": many}, VARIABLES)["text"].count("Sunny.") == 10000
    long = [ASK, say("assistant", "<" * 2**20 + "</think>" + "<" * 2**20), say("user", "é" * 2**20)]
    assert driver.render(source(name), {"messages": long}, VARIABLES)["text"].count("é") == 2**20
