"""Trained tool calls and trained thinking, through the official clients.

Granite gets nothing but the model's name, the messages and the tools. The second call of its loop needs the result of
the first, and the answer needs the result of the second, so neither can be guessed.
"""

import json

import anthropic
import ollama
import openai
import pytest

from support.serving import Server

pytestmark = pytest.mark.heavy
GRANITE, SMOLLM3 = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"


def function(name, description, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"name": name, "description": description, "parameters": schema}


FUNCTIONS = [
    function("find_order", "Find a customer's order id by the customer's name.", "customer"),
    function("get_order_status", "Get the shipping status of an order by its order id.", "order_id"),
]
TOOLS = [{"type": "function", "function": each} for each in FUNCTIONS]
# Unless it is told to wait, a model this small makes up an id and makes both calls at once.
QUESTION = "Look up Alice's order id. Wait for the result, and only then check its shipping status."
CALLS = [("find_order", {"customer": "Alice"}), ("get_order_status", {"order_id": "A-7291"})]
RESULTS = ['{"order_id": "A-7291"}', '{"status": "shipped", "carrier": "DHL"}']


def serving(anneal, model):
    server = Server(anneal, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield server.url
    server.stop()


@pytest.fixture(scope="module")
def granite_url(anneal, granite):
    yield from serving(anneal, GRANITE)


@pytest.fixture(scope="module")
def smollm3_url(anneal, smollm3):
    yield from serving(anneal, SMOLLM3)


def result_of(name, arguments):
    assert (name, arguments) in CALLS
    return RESULTS[CALLS.index((name, arguments))]


# Each takes one turn as its client's documentation does: it adds the reply and the tools' results to `messages`. It
# gives the reply's text and calls.


def openai_turn(url, messages, streamed, model=GRANITE, **options):
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key="none", _strict_response_validation=True).chat.completions
    request = {"model": model, "messages": messages, "tools": TOOLS, **options}
    if streamed:
        with chat.stream(**request) as stream:
            choice = stream.get_final_completion().choices[0]
    else:
        choice = chat.create(**request).choices[0]
    messages.append(choice.message)
    calls = []
    for call in choice.message.tool_calls or []:
        calls.append((call.function.name, json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result_of(*calls[-1])})
    assert choice.finish_reason == ("tool_calls" if calls else "stop")
    return choice.message.content or "", calls


def anthropic_turn(url, messages, streamed):
    client = anthropic.Anthropic(base_url=url, api_key="none", _strict_response_validation=True).messages
    tools = [{"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS]
    request = {
        "model": GRANITE,
        "messages": messages,
        "tools": tools,
        "max_tokens": 1024,
    }  # the protocol needs a budget
    if streamed:
        with client.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.create(**request)
    messages.append({"role": "assistant", "content": reply.content})
    uses = [block for block in reply.content if block.type == "tool_use"]
    results = [
        {"type": "tool_result", "tool_use_id": use.id, "content": result_of(use.name, use.input)} for use in uses
    ]
    if results:
        messages.append({"role": "user", "content": results})
    assert reply.stop_reason == ("tool_use" if uses else "end_turn")
    return "".join(block.text for block in reply.content if block.type == "text"), [(u.name, u.input) for u in uses]


def ollama_turn(url, messages, streamed):
    reply = ollama.Client(url).chat(GRANITE, messages, tools=TOOLS, stream=streamed)
    chunks = list(reply) if streamed else [reply]
    text = "".join(chunk.message.content or "" for chunk in chunks)
    made = [call for chunk in chunks for call in chunk.message.tool_calls or []]
    messages.append({"role": "assistant", "content": text, "tool_calls": made})
    calls = [(call.function.name, call.function.arguments) for call in made]
    messages += [
        {"role": "tool", "tool_name": name, "content": result_of(name, arguments)} for name, arguments in calls
    ]
    assert chunks[-1].done_reason == "stop"
    return text, calls


def assert_loop(turn):
    messages = [{"role": "user", "content": QUESTION}]
    for expected in CALLS:
        text, calls = turn(messages)
        assert calls == [expected] and "tool_call" not in text
    answer, calls = turn(messages)
    print(answer)
    assert not calls and all(word in answer for word in ["shipped", "DHL"]), answer


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("turn", [openai_turn, anthropic_turn, ollama_turn])
def test_granite_calls_one_tool_and_then_another_and_answers(granite_url, turn, streamed):
    assert_loop(lambda messages: turn(granite_url, messages, streamed))


def test_granite_calls_no_tool_that_it_does_not_need(granite_url):
    text, calls = openai_turn(granite_url, [{"role": "user", "content": "Hello!"}], streamed=False)
    assert not calls and text.startswith("Hello")


# SmolLM3 samples by default, so these ask for the likeliest tokens.


@pytest.mark.slow
def test_smollm3_thinks_only_when_asked_to(smollm3_url):
    chat = openai.OpenAI(base_url=f"{smollm3_url}/v1", api_key="none").chat.completions
    question = [{"role": "user", "content": "What is 17 times 3? Answer with the number alone."}]
    plain = chat.create(model=SMOLLM3, messages=question, temperature=0)
    assert "51" in plain.choices[0].message.content and "reasoning_content" not in plain.choices[0].message.model_extra

    thought = chat.create(model=SMOLLM3, messages=question, temperature=0, reasoning_effort="medium")
    choice = thought.choices[0]
    reasoning, answer = choice.message.reasoning_content, choice.message.content
    print(thought.usage, reasoning, answer, sep="\n")
    assert "51" in answer and choice.finish_reason == "stop"
    assert "17" in reasoning and len(reasoning) > len(answer) and "think>" not in reasoning + answer
    assert 0 < thought.usage.completion_tokens_details.reasoning_tokens < thought.usage.completion_tokens


@pytest.mark.slow
def test_smollm3_calls_a_tool_and_answers_from_its_result(smollm3_url):
    messages = [{"role": "user", "content": "What is the shipping status of order A-7291?"}]
    assert openai_turn(smollm3_url, messages, False, SMOLLM3, temperature=0)[1] == [CALLS[1]]
    answer, calls = openai_turn(smollm3_url, messages, False, SMOLLM3, temperature=0)
    print(answer)
    assert not calls and "DHL" in answer
