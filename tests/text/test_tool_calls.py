"""Tool calls and reasoning: what a template writes for a message must be read back as that message."""

import json
from pathlib import Path

import jinja2
import pytest
from constraint_driver import constraint_on
from jsonschema import validate

CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "weather_now"}},
]
CALLS = [("weather", {"city": 'Zü}rich "</tool_call>" 東京\\', "days": 3}), ("weather_now", {})]
CALL = '<tool_call>\n{"name": "weather_now", "arguments": {}}\n</tool_call>'
QWEN, LLAMA = 0, 1


@pytest.fixture(scope="module")
def constraint(build, tiny):
    with constraint_on(build, tiny) as driver:
        yield driver


@pytest.fixture(scope="module")
def qwen(build, qwen3):
    with constraint_on(build, qwen3) as driver:
        yield driver


def reply_as_written(template, content, reasoning, calls):
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value, **more: json.dumps(value, ensure_ascii=False, **more)
    render = environment.from_string(
        template.replace("{%- generation %}", "").replace("{% endgeneration %}", "")
    ).render
    question = [{"role": "user", "content": "Hi"}]
    message = {"role": "assistant", "content": content, "reasoning_content": reasoning}
    message["tool_calls"] = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    prompt = render(messages=question, tools=TOOLS, add_generation_prompt=True)
    return render(messages=[*question, message], tools=TOOLS).removeprefix(prompt).rpartition("<|")[0]


def parts(run):
    assert run["refused_at"] < 0 and run["may_end"] and all(complete for *_, complete in run["calls"])
    return run["text"], run["reasoning"], [(name, json.loads(arguments)) for name, arguments, _ in run["calls"]]


def every_split(constraint, text):
    halves = [constraint.encode(text[:i]) + constraint.encode(text[i:]) for i in range(len(text))]
    return [*halves, constraint.spell(text)]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "message",
    [
        ("I'll <tool_c look.", "Use <tool_call>?\n\nYes é </th", CALLS),
        ("", "", CALLS[:1]),
        ("a < b\n\n<tool", "So.", []),
    ],
)
def test_qwen3s_replies_are_read_at_every_split(qwen, shared, message):
    text = reply_as_written((shared / "data/templates/Qwen-Qwen3-0.6B.jinja").read_text(), *message)
    for run in qwen(chat={"tools": TOOLS}, think=True, feeds=every_split(qwen, text)):
        assert parts(run) == message
    opened = text.removeprefix("<think>\n")
    assert parts(qwen(chat={"tools": TOOLS}, in_reasoning=True, feeds=[qwen.encode(opened)])[0]) == message


def test_llamas_calls_are_read_at_every_split(constraint):
    text = reply_as_written((Path(__file__).parent / "llama_like.jinja").read_text(), "", "", CALLS[:1])
    for run in constraint(chat={"tools": TOOLS}, format=LLAMA, feeds=every_split(constraint, text)):
        assert parts(run) == ("", "", CALLS[:1]) and run["ended"]
    for other in ("{ no }", f"Like {text}"):
        (run,) = constraint(chat={"tools": TOOLS}, format=LLAMA, feeds=[constraint.spell(other)])
        assert parts(run) == (other, "", [])


def spelt(name, arguments, key="arguments", indent=None, **first):
    return json.dumps(first | {"name": name, key: arguments}, indent=indent, ensure_ascii=False)


PARIS = ("weather", {"city": "Pa}ris", "days": 2})
TAGGED = f"<tool_call>\n{spelt(*PARIS)}\n</tool_call>"


@pytest.mark.parametrize(
    "form, text, message",
    [
        (QWEN, f"<think>\nHm.\n\n{TAGGED}", ("", "Hm.", [PARIS])),
        (QWEN, f"<think>a <<tool_call> {TAGGED}\n{CALL}\n", ("", "a <<tool_call> ", [PARIS, CALLS[1]])),
        (QWEN, f"<think>{TAGGED}\n</think>\n\n{CALL}", ("", TAGGED, [CALLS[1]])),
        (QWEN, f"<think>{TAGGED} or not", ("", f"{TAGGED} or not", [])),
        (QWEN, spelt(*PARIS), ("", "", [PARIS])),
        (QWEN, f"<think>a</think>\n\n {spelt(*PARIS, indent=2)}\n", ("", "a", [PARIS])),
        (QWEN, f"{spelt(*PARIS)}\n{spelt(*CALLS[1])}", ("", "", [PARIS, CALLS[1]])),
        (QWEN, f"{spelt(*PARIS)}\n{CALL}", (spelt(*PARIS), "", [CALLS[1]])),
        (QWEN, TAGGED.replace("\n", "").replace(": {", ":{"), ("", "", [PARIS])),
        (LLAMA, spelt(*PARIS, "parameters", indent=4), ("", "", [PARIS])),
        (LLAMA, "\n" + spelt(*PARIS, "parameters", indent=4, type="function"), ("", "", [PARIS])),
        (LLAMA, spelt(*PARIS), ("", "", [PARIS])),
        *[
            (form, text, (text, "", []))
            for form, text in [
                (QWEN, f"{spelt(*PARIS)} is the call."),
                (QWEN, f"Like {spelt(*PARIS)}"),
                (QWEN, spelt("wind", {})),
                (QWEN, spelt("weather", "none")),
                (QWEN, '{"name": "weather", "age": 3}'),
                (QWEN, " \n {x"),
                (LLAMA, '{\n  "answer": 42\n}'),
            ]
        ],
    ],
)
def test_a_call_that_could_be_text_is_one_if_the_reply_ends_with_it(constraint, form, text, message):
    for run in constraint(chat={"tools": TOOLS}, format=form, think=True, feeds=every_split(constraint, text)):
        assert parts(run) == message
    constraint(chat={"tools": TOOLS}, format=form, think=True, feeds=[constraint.spell(text)], audit=True)


def test_such_a_call_is_held_to_its_schema_and_to_the_choice(constraint):
    wrong = [spelt("weather", {"days": 2}), "<think>" + TAGGED.replace("2", '"2"')]
    runs = constraint(chat={"tools": TOOLS}, think=True, feeds=[*map(constraint.spell, wrong)])
    assert all(run["refused_at"] > 0 and not run["calls"] for run in runs)
    (run,) = constraint(chat={"tools": TOOLS, "tool_choice": "none"}, feeds=[constraint.spell(spelt(*PARIS))])
    assert parts(run) == (spelt(*PARIS), "", [])
    required = {"tools": TOOLS, "tool_choice": "required"}
    assert parts(constraint(chat=required, think=True, feeds=[constraint.spell(f"<think>{TAGGED}")])[0])[2] == [PARIS]


def test_json_beside_tools_is_never_read_as_a_call(constraint):
    for text in (spelt(*PARIS), json.dumps({"tag": CALL})):
        (run,) = constraint({"type": "object"}, chat={"tools": TOOLS}, feeds=[constraint.spell(text)])
        assert parts(run) == (text, "", [])


def test_a_think_block_after_a_newline_is_still_reasoning(constraint):
    run = constraint(chat={"tools": TOOLS}, think=True, feeds=[constraint.spell(f"\n<think>{CALL[:20]}</think>Hi")])[0]
    assert parts(run) == ("Hi", CALL[:20], [])


@pytest.mark.parametrize(
    "switches, taken, refused",
    [
        (
            {},
            ["Hi", CALL, f"Hi\n{CALL}\n{CALL}"],
            [CALL.replace("_now", "_then"), CALL.replace("{}", '{"a": 1}'), CALL + "Hi"],
        ),
        ({"tool_choice": "none"}, ["Hi <tool_call"], [CALL, f"Hi {CALL}"]),
        (
            {"tool_choice": "required"},
            [CALL, f"<think>a</think>\n\n{CALL}"],
            ["", "Hi", "<think>a", "<think>a</think>"],
        ),
        (
            {"tool_choice": {"type": "function", "function": {"name": "weather"}}},
            [CALL.replace('_now", "arguments": {', '", "arguments": {"city": ""')],
            [CALL],
        ),
        ({"parallel_tool_calls": False}, [CALL], [f"{CALL}\n{CALL}"]),
        ({"schema": {"type": "array"}}, [CALL, "[1]", "<think>[</think>\n[]"], ["Hi", "{}"]),
    ],
)
def test_the_choice_is_enforced(constraint, switches, taken, refused):
    runs = constraint(
        switches.get("schema"),
        chat={"tools": TOOLS} | switches,
        think=True,
        feeds=[*map(constraint.spell, taken + refused)],
    )
    assert [run["refused_at"] < 0 and run["may_end"] for run in runs] == [True] * len(taken) + [False] * len(refused)


@pytest.mark.parametrize("form", [QWEN, LLAMA])
def test_random_calls_meet_their_schemas(constraint, form):
    runs = constraint.walk(
        None, 40, chat={"tools": TOOLS, "tool_choice": "required"}, format=form, think=True, most_thinking=5
    )
    calls = [call for run in runs for call in parts(run)[2]]
    assert (
        len(runs) >= 30
        and {name for name, _ in calls} == {"weather", "weather_now"}
        and not any(run["text"] for run in runs)
    )
    for name, arguments in calls:
        validate(arguments, CITY if name == "weather" else {"const": {}})


def test_only_a_strict_tool_is_refused_for_a_keyword(constraint):
    def attempt(**more):
        tool = {"name": "f", "parameters": {"properties": {"a": {"type": "array", "uniqueItems": True}}}} | more
        calls = [CALL.replace("weather_now", "f").replace("{}", text) for text in ('{"a": [1, 1]}', '{"a": 1}')]
        return constraint.attempt(chat={"tools": [tool]}, feeds=[*map(constraint.spell, calls)])

    assert [run["may_end"] for run in attempt()["runs"]] == [True, False]
    assert attempt(strict=True)["error"] == 'tools[0]: the schema of f: the keyword "uniqueItems" cannot be enforced'
