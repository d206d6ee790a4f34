"""Generation under the server's rules: batching, admission, deadlines, clients that leave, and refusals."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from support.folders import tiny_folder
from support.reciters import CALLS, REASONING, TEXT, TOOLS, reciter
from support.serving import CHAT, HELLO, Server, events_of, eventually

pytestmark = pytest.mark.threads
ROUTES = [CHAT, "/v1/messages", "/api/chat"]
# Greedy replies of the tiny model never end, and with this context neither does a long prompt, for all that tests wait.
ENDLESS = HELLO | {"temperature": 0, "max_tokens": 200_000, "options": {"temperature": 0}}
LONG_PROMPT = {"messages": [{"role": "user", "content": "z" * 200_000}], "max_tokens": 1}
SCHEMA = {
    "type": "object",
    "properties": {
        "hello": {"enum": ["the fox", "the world"]},
        "n": {"type": "array", "items": {"type": "boolean"}, "maxItems": 3},
    },
    "required": ["hello", "n"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}


@pytest.fixture
def roomy(serve):
    return serve(
        tiny_folder(max_position_embeddings=2**18), f"--context={2**18}", "--max-pending=4", "--drain-timeout=0"
    )


@pytest.fixture(scope="module")
def reciting(anneal):
    running = Server(anneal, reciter(calls=True))
    yield running
    running.stop()


def test_16_seeded_requests_together_give_what_each_gives_alone(serve, tiny):
    def request(i):
        more = [{"response_format": FORMAT}, {"logprobs": True}, {"top_k": 5, "repetition_penalty": 1.2}, {}][i % 4]
        return {
            "messages": [{"role": "user", "content": "the quick fox " * (10 + i)}],
            "seed": i,
            "temperature": 1,
            "max_tokens": 90,
        } | more

    alone, busy = serve(tiny, "--threads=1", "--no-draft", "--no-prefix-cache"), serve(tiny)
    expected = [alone.post(CHAT, request(i))["choices"] for i in range(16)]
    with busy.begin(CHAT, HELLO | {"temperature": 0}), ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda i: busy.another().post(CHAT, request(i)), range(16)))
    assert [reply["choices"] for reply in replies] == expected
    assert len({choices[0]["message"]["content"] for choices in expected}) > 12
    for choices in expected[::4]:
        jsonschema.validate(json.loads(choices[0]["message"]["content"]), SCHEMA)
    assert busy.figure("chat.loads") == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work_wherever_it_is(roomy, stream):
    for route in ROUTES:
        with roomy.begin(route, ENDLESS | {"stream": stream}):
            roomy.await_figure("queue.executing", 1)
        roomy.await_figure("queue.pending", 0)
    made = roomy.figure("chat.completion_tokens")
    with roomy.begin(CHAT, LONG_PROMPT | {"stream": stream}):
        before = roomy.figure("memory.model_bytes")
        eventually(lambda: roomy.figure("memory.model_bytes") > before + 2**18)  # it is in prefill
        with roomy.begin(CHAT, LONG_PROMPT | {"stream": stream, "n": 2}):
            roomy.await_figure("queue.pending", 3)
        roomy.await_figure("queue.pending", 1)
    roomy.await_figure("queue.pending", 0)
    assert roomy.figure("queue.executing") == 0 and roomy.figure("chat.completion_tokens") == made
    assert roomy.post(CHAT, HELLO | {"max_tokens": 2, "temperature": 0})["usage"]["completion_tokens"] == 2


def test_each_choice_takes_a_slot(roomy):
    with roomy.begin(CHAT, ENDLESS | {"n": 3}):
        roomy.await_figure("queue.executing", 3)
        assert roomy.post(CHAT, HELLO | {"n": 2}, status=429)["code"] == "busy"
        assert roomy.post(CHAT, HELLO | {"n": 5}, status=400)["param"] == "n"
        roomy.post(CHAT, HELLO | {"max_tokens": 1})


@pytest.mark.parametrize("route", ROUTES)
def test_a_deadline_is_a_504_before_the_first_token_and_an_error_in_the_stream_after_it(roomy, route):
    roomy.post(CHAT, HELLO | {"max_tokens": 1})
    assert "deadline" in str(
        roomy.post(route, LONG_PROMPT | {"stream": True}, headers={"X-Deadline-Ms": "200"}, status=504)
    )
    *events, last = events_of(roomy.send("POST", route, ENDLESS | {"stream": True}, headers={"X-Deadline-Ms": "700"}))
    assert events and "the deadline passed" in str(last["error"])
    assert roomy.figure("queue.pending") == 0


def test_a_stream_that_is_cut_by_a_shutdown_says_so(roomy):
    reply = roomy.session.post(roomy.url + CHAT, json=ENDLESS | {"stream": True}, stream=True)
    roomy.process.send_signal(signal.SIGTERM)
    assert events_of(reply)[-1]["error"]["message"] == "the server is shutting down"
    assert roomy.process.wait(60) == 0


def test_a_reply_may_take_longer_than_the_idle_timeout(serve):
    server = serve(tiny_folder(max_position_embeddings=2**18), f"--context={2**18}", "--idle-timeout=1")
    quiet = ENDLESS | {"stream": True, "logit_bias": {"97": 100}, "stop": ["a" * 190_000]}  # all of it is held back
    assert (
        "deadline"
        in events_of(server.send("POST", CHAT, quiet, headers={"X-Deadline-Ms": "2200"}))[-1]["error"]["message"]
    )


def test_calls_are_streamed_with_indexes_and_named_once(reciting):
    *chunks, done = events_of(
        reciting.send(
            "POST", CHAT, HELLO | {"tools": TOOLS, "stream": True, "chat_template_kwargs": {"enable_thinking": True}}
        )
    )
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert [
        "".join(delta.get(field, "") for delta in deltas) for field in ("content", "reasoning", "reasoning_content")
    ] == [TEXT, REASONING, REASONING]
    parts = [part for delta in deltas for part in delta.get("tool_calls", [])]
    for index, (name, arguments) in enumerate(CALLS):
        first, *rest = [part for part in parts if part["index"] == index]
        assert first["function"]["name"] == name and not any(
            "id" in part or "name" in part["function"] for part in rest
        )
        assert json.loads("".join(part["function"]["arguments"] for part in [first, *rest])) == arguments
    assert (chunks[-1]["choices"][0]["finish_reason"], chunks[-1]["backend"], done) == ("tool_calls", "cpu", "[DONE]")


def test_thinking_is_off_unless_asked_for_and_none_forbids_calls(reciting):
    message = reciting.post(CHAT, HELLO | {"tools": TOOLS, "tool_choice": "none", "max_tokens": 9})["choices"][0][
        "message"
    ]
    assert (
        message.keys() == {"role", "content"}
        and message["content"].startswith(TEXT)
        and "<tool_call>" not in message["content"]
    )


def test_a_call_that_the_budget_cuts_short_is_never_passed_off_as_whole(reciting):
    choice = reciting.post(CHAT, HELLO | {"tools": TOOLS, "max_tokens": 5})["choices"][0]
    assert (choice["finish_reason"], choice["message"]["tool_calls"][0]["function"]["arguments"]) == (
        "length",
        '{"city": "Pa',
    )
    tools = [{"name": "weather", "input_schema": TOOLS[0]["function"]["parameters"]}]
    message = reciting.post("/v1/messages", HELLO | {"tools": tools, "max_tokens": 5})
    assert (message["stop_reason"], message["content"]) == ("max_tokens", [{"type": "text", "text": TEXT}])
    line = reciting.post("/api/chat", HELLO | {"tools": TOOLS, "options": {"num_predict": 5}, "stream": False})
    assert (line["done_reason"], line["message"]) == ("length", {"role": "assistant", "content": TEXT})


@pytest.mark.heavy
def test_qwen3s_template_and_vocabulary_carry_a_forced_call_and_its_result(serve, qwen3):
    from jinja2 import Environment
    from tokenizers import Tokenizer

    server, tools = serve(qwen3), [{"type": "function", "function": {"name": "pick", "parameters": SCHEMA}}]
    request = HELLO | {
        "tools": tools,
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "temperature": 0,
        "max_tokens": 200,
    }
    message = server.post(CHAT, request)["choices"][0]["message"]
    (call,) = message["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    jsonschema.validate(arguments, SCHEMA)
    turns = [*HELLO["messages"], message, {"role": "tool", "tool_call_id": call["id"], "content": "done"}]
    usage = server.post(CHAT, request | {"messages": turns, "max_tokens": 1})["usage"]
    environment = Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = json.dumps
    turns[1] = {"role": "assistant", "content": "", "tool_calls": [{"name": "pick", "arguments": arguments}]}
    template = (
        json.loads((qwen3 / "tokenizer_config.json").read_text()).get("chat_template")
        or (qwen3 / "chat_template.jinja").read_text()
    )
    prompt = environment.from_string(template).render(
        messages=turns, tools=tools, add_generation_prompt=True, enable_thinking=False
    )
    assert usage["prompt_tokens"] == len(Tokenizer.from_file(str(qwen3 / "tokenizer.json")).encode(prompt).ids)


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
REFUSED = [
    *[(CHAT, {name: value}, name) for name, value in {
        "audio": {"voice": "x"}, "modalities": ["text", "audio"], "functions": [{"name": "f"}], "seed": 1.5,
        "prediction": {"content": "x"}, "guided_regex": "a", "min_tokens": 3, "temperature": 2.5, "max_tokens": 0,
        "top_logprobs": 2, "logit_bias": {"x": 1}, "reasoning_effort": "some", "response_format": {"type": "xml"},
        "tool_choice": "required", "stop": 1, "stream": "yes", "web_search_options": {},
    }.items()],
    (CHAT, {"messages": IMAGE}, "image_url"),
    (CHAT, {"reasoning_effort": "none", "enable_thinking": True}, "disagrees"),
    (CHAT, {"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools[0]"),
    (CHAT, {"tools": TOOLS * 2}, "two tools are named weather"),
    (CHAT, {"response_format": FORMAT, "stop": "}"}, "stop strings"),
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}}, '"not"'),
    (CHAT, {"max_tokens": 4096, "stream": True}, "maximum context length is 4096 tokens"),
    ("/v1/completions", {"prompt": "a", "suffix": "b"}, "suffix"),
    ("/v1/completions", {"prompt": "a", "echo": True, "logprobs": 1}, "echo"),
    ("/v1/completions", {"prompt": [[1], [99999]]}, "tokens[0] is 99999"),
    ("/v1/messages", {"max_tokens": None}, "max_tokens"),
    *[(route, {"lora": [{"id": 0, "scale": 1}]}, "lora: this option is not supported: merge") for route in ROUTES],
    ("/api/chat", {"options": {"lora": "x"}}, "options.lora"),
    *[(route, {"messages": [{"role": "sytem", "content": "a"}]}, "sytem") for route in (CHAT, "/api/chat")],
    (CHAT, {"n_predict": 3}, "use max_tokens"),
    (CHAT, {"messages": [{"role": "assistant", "content": "{", "prefix": True}]}, "set continue_final_message"),
    (CHAT, {"continue_final_message": True, "response_format": FORMAT}, "continued"),
    ("/v1/completions", {"prompt": "a", "continue_final_message": True}, "continue_final_message"),
    ("/v1/messages", {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "messages[0].content[0].type"),
    ("/v1/messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
    ("/api/chat", {"options": {"mirostat": 1}}, "options.mirostat"),
    ("/api/chat", {"options": {"num_ctx": 8192}}, "num_ctx"),
    ("/api/chat", {"options": {"repeat_penalty": 1.1, "repeat_last_n": 64}}, "repeat_last_n"),
    ("/api/chat", {"messages": [{"role": "user", "images": ["AA=="]}]}, "messages[0].images"),
    ("/api/chat", {"keep_alive": "soon"}, "keep_alive"),
    *[("/api/generate", {"prompt": "a", "context": context}, "not one that anneal gave") for context in [
        [1], "x", [0x616E01], [0x616E01, 0x616161], [0x616E01, 0xFFFFFE], [0x616E01, 0xC3FFFE], [0x616E01, -1],
    ]],
    ("/api/generate", {"prompt": "a", "raw": True, "context": [1]}, "raw"),
    ("/api/chat", {"context": [1]}, "send the earlier messages"),
]  # fmt: skip


def test_an_option_that_cannot_be_honoured_is_a_400_that_names_it(reciting):
    for route, fields, words in REFUSED:
        error = reciting.post(route, HELLO | {"max_tokens": 1} | fields, status=400)
        assert words in (error if isinstance(error, str) else error["message"]), fields
    assert reciting.figure("queue.pending") == 0


def test_unknown_fields_nulls_and_harmless_values_are_let_through(reciting):
    fields = {
        "whatever": 1,
        "stop": None,
        "tools": [],
        "modalities": ["text"],
        "typical_p": 1.0,
        "top_k": -1,
        "seed": -7,
    }
    assert (
        reciting.post(CHAT, HELLO | fields | {"max_tokens": 2, "huge": 2**70})["choices"][0]["message"]["content"]
        == TEXT
    )


def test_a_reply_says_where_it_fell_back_from(serve_mac, serve, tiny):
    request = HELLO | {"max_tokens": 2}
    reply = serve(tiny, "--backend=ane,cpu").post(CHAT, request)
    assert (reply["backend"], [each["from"] for each in reply["fallbacks"]]) == ("cpu", ["ane"])
    reply = serve_mac("m4", tiny, "--backend=ane,cpu").post("/v1/messages", request)
    assert (reply["backend"], reply["fallbacks"]) == ("ane", []) and reply["device"]["calls"] > 0
