"""The official clients, unchanged: against real SmolLM2, and against a model that recites thoughts and tool calls."""

import json
import math
import subprocess
from typing import Literal

import anthropic
import ollama
import openai
import pytest
from pydantic import BaseModel, Field

from support.reciters import CALLS, REASONING, TEXT, TOOLS, reciter
from support.serving import Server

pytestmark = pytest.mark.heavy
KEY, SMOLLM = "secret", "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ECHO = [{"role": "user", "content": 'Repeat this JSON: {"city": "Paris"}'}]
TOO_LONG = [{"role": "user", "content": "word " * 9000}]


class City(BaseModel):
    name: str = Field(max_length=30)
    size: Literal["small", "large"]
    rating: int = Field(ge=1, le=5)


@pytest.fixture(scope="module")
def url(anneal, smollm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "caller").symlink_to(reciter(calls=True))
    server = Server(anneal, SMOLLM, f"--model-dir={folder}", f"--api-key={KEY}", "--threads=1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield server.url
    server.stop()


@pytest.fixture(scope="module")
def reference(smollm):
    """What transformers makes of the question: the prompt's length, a greedy answer, and the first token's chances."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = (
        AutoTokenizer.from_pretrained(smollm),
        AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32),
    )
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    made = model.generate(**prompt, max_new_tokens=7, do_sample=False, output_logits=True, return_dict_in_generate=True)
    length, top = prompt["input_ids"].shape[1], made.logits[0][0].log_softmax(0).topk(2)
    chances = {tokenizer.decode(i): value for i, value in zip(top.indices.tolist(), top.values.tolist(), strict=True)}
    return length, tokenizer.decode(made.sequences[0, length:]), chances


@pytest.fixture
def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, _strict_response_validation=True)


@pytest.fixture
def claude(url):
    return anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True)


@pytest.fixture
def llama(url):
    return ollama.Client(url, headers={"Authorization": f"Bearer {KEY}"})


# ---- OpenAI ----


def test_openai_plain_and_streamed(gpt, reference):
    length, answer, chances = reference
    request = {
        "model": SMOLLM,
        "messages": QUESTION,
        "temperature": 0,
        "max_completion_tokens": 7,
        "logprobs": True,
        "top_logprobs": 2,
    }
    whole = gpt.chat.completions.create(**request, max_tokens=99, user="someone", store=True)
    choice = whole.choices[0]
    assert (choice.message.content, choice.finish_reason, whole.backend) == (answer, "length", "cpu")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == (
        length,
        7,
        length + 7,
    )
    assert {top.token: top.logprob for top in choice.logprobs.content[0].top_logprobs} == pytest.approx(
        chances, abs=0.05
    )
    assert b"".join(bytes(token.bytes) for token in choice.logprobs.content).decode() == answer

    *chunks, usage = gpt.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    assert chunks[0].choices[0].delta.role == "assistant" and len({(c.id, c.created) for c in [*chunks, usage]}) == 1
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == answer
    assert [c.choices[0].finish_reason for c in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert [token for c in chunks[1:] for token in c.choices[0].logprobs.content] == choice.logprobs.content
    assert usage.choices == [] and usage.usage.prompt_tokens_details.cached_tokens == length - 1
    assert all(c.choices for c in gpt.chat.completions.create(**request, stream=True))


def test_openai_stop_seed_n_roles_and_parts(gpt, reference):
    def ask(**more):
        return gpt.chat.completions.create(**{"model": SMOLLM, "messages": QUESTION, "max_tokens": 7} | more)

    stopped = ask(temperature=0, stop=" France").choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (reference[1].partition(" France")[0], "stop")
    several = ask(temperature=2, seed=5, n=3)
    assert [c.message.content for c in several.choices] == [
        ask(temperature=2, seed=s).choices[0].message.content for s in (5, 6, 7)
    ]
    assert len({c.message.content for c in several.choices}) == 3 and several.usage.prompt_tokens == reference[0]
    parts = [{"type": "text", "text": "Be "}, {"type": "text", "text": "brief."}]
    one, other = (
        ask(temperature=0, messages=[first, *QUESTION])
        for first in ({"role": "developer", "content": parts}, {"role": "system", "content": "Be brief."})
    )
    assert one.choices == other.choices and one.usage.prompt_tokens == other.usage.prompt_tokens < reference[0]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_openai_completions(gpt):
    request = {"model": SMOLLM, "temperature": 0, "max_tokens": 3}
    whole = gpt.completions.create(**request, prompt=["one, two, three,", "The capital of France is"], logprobs=1)
    assert whole.choices[0].text.startswith(" four") and whole.choices[1].text.startswith(" Paris")
    logprobs = whole.choices[0].logprobs
    assert logprobs.text_offset[:2] == [0, 5] and logprobs.top_logprobs[0] == {" four": logprobs.token_logprobs[0]}
    assert 0 < math.exp(logprobs.token_logprobs[0]) < 1
    lenient = openai.OpenAI(
        base_url=gpt.base_url, api_key=KEY
    )  # its type for a chunk forbids the null that OpenAI sends
    chunks = lenient.completions.create(**request, prompt="one, two, three,", stream=True, echo=True)
    assert "".join(c.choices[0].text for c in chunks) == "one, two, three," + whole.choices[0].text


def test_openai_structured(gpt):
    request = {"model": SMOLLM, "messages": QUESTION, "temperature": 0, "max_tokens": 256}
    assert isinstance(gpt.chat.completions.parse(**request, response_format=City).choices[0].message.parsed, City)
    request["messages"] = ECHO
    choice = gpt.chat.completions.create(**request, response_format={"type": "json_object"}).choices[0]
    assert choice.finish_reason == "stop" and isinstance(json.loads(choice.message.content), dict)
    with pytest.raises(openai.LengthFinishReasonError):
        gpt.chat.completions.parse(**request | {"max_tokens": 3}, response_format=City)


def test_openai_models_and_errors(gpt, url):
    assert {SMOLLM, "caller"} <= {model.id for model in gpt.models.list()}
    assert gpt.models.retrieve(SMOLLM).context_length == 8192
    with pytest.raises(openai.BadRequestError, match="maximum context length is 8192 tokens") as caught:
        gpt.chat.completions.create(model=SMOLLM, messages=TOO_LONG, stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.NotFoundError, match="gpt-4o"):
        gpt.chat.completions.create(model="gpt-4o", messages=QUESTION)
    with pytest.raises(openai.BadRequestError, match="leaves out the request's tools"):
        gpt.chat.completions.create(model=SMOLLM, messages=QUESTION, tools=TOOLS)
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"{url}/v1", api_key="wrong").models.list()


def test_openai_tools_and_reasoning(gpt):
    request = {"model": "caller", "messages": QUESTION, "tools": TOOLS, "reasoning_effort": "low"}
    whole = gpt.chat.completions.create(**request)
    with gpt.chat.completions.stream(
        **request | {"tools": [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]}
    ) as stream:
        streamed = stream.get_final_completion()
    for choice in (whole.choices[0], streamed.choices[0]):
        message = choice.message
        assert (message.content, message.reasoning_content, choice.finish_reason) == (TEXT, REASONING, "tool_calls")
        assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS
        assert len({call.id for call in message.tool_calls}) == 2
    assert whole.usage.completion_tokens_details.reasoning_tokens == 4
    message = whole.choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "sunny"} for call in message.tool_calls]
    again = gpt.chat.completions.create(
        **request | {"messages": [*QUESTION, message, *results], "parallel_tool_calls": False}
    )
    assert len(again.choices[0].message.tool_calls) == 1 and again.usage.prompt_tokens > whole.usage.prompt_tokens + 100


# ---- Anthropic ----


def test_anthropic_plain_streamed_and_counted(claude, reference):
    length, answer, _ = reference
    request = {"model": SMOLLM, "messages": QUESTION, "max_tokens": 7, "extra_body": {"temperature": 0}}
    with claude.messages.stream(**request) as stream:
        assert "".join(stream.text_stream) == answer
        streamed = stream.get_final_message()
    for message in (claude.messages.create(**request), claude.beta.messages.create(**request), streamed):
        assert ([block.text for block in message.content], message.stop_reason) == ([answer], "max_tokens")
        assert (message.usage.input_tokens, message.usage.output_tokens) == (length, 7)
    stopped = claude.messages.create(**request, stop_sequences=["zzz", " of"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", " of")
    assert claude.messages.count_tokens(model=SMOLLM, messages=QUESTION).input_tokens == length
    assert (
        claude.messages.count_tokens(
            model=SMOLLM, messages=TOO_LONG, system=[{"type": "text", "text": "Hi"}]
        ).input_tokens
        > 9000
    )
    assert SMOLLM in {model.id for model in claude.models.list()}


def test_anthropic_structured_and_errors(claude, url):
    request = {"model": SMOLLM, "messages": QUESTION, "max_tokens": 256, "extra_body": {"temperature": 0}}

    class Capital(BaseModel):
        name: Literal["Paris", "Rome"]

    assert claude.messages.parse(**request, output_format=Capital).parsed_output == Capital(name="Paris")
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(**request | {"messages": TOO_LONG}, stream=True)
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        claude.messages.create(**request | {"model": "claude"})
    with pytest.raises(anthropic.AuthenticationError):
        anthropic.Anthropic(base_url=url, api_key="wrong").messages.create(**request)


def test_anthropic_tools_and_thinking(claude, gpt):
    function = TOOLS[0]["function"]
    request = {"model": "caller", "messages": QUESTION, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    request["tools"] = [
        {"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}
    ]
    with claude.messages.stream(**request, max_tokens=99) as stream:
        streamed = stream.get_final_message()
    for message in (claude.messages.create(**request, max_tokens=99), streamed):
        thinking, text, *uses = message.content
        assert (thinking.thinking, text.text, message.stop_reason) == (REASONING, TEXT, "tool_use")
        assert [(use.name, use.input) for use in uses] == CALLS
    brief = claude.messages.create(**request | {"thinking": {"type": "enabled", "budget_tokens": 2}}, max_tokens=99)
    assert brief.content[0].thinking == "Paris, or "

    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "sunny"} for use in uses]
    turns = [*QUESTION, {"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    calls = [
        {"id": "x", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given in CALLS
    ]
    same = [
        *QUESTION,
        {"role": "assistant", "content": TEXT, "tool_calls": calls},
        *[{"role": "tool", "content": "sunny"}] * 2,
    ]
    claude.messages.create(**request | {"messages": turns}, max_tokens=1)
    usage = gpt.chat.completions.create(model="caller", messages=same, tools=TOOLS, reasoning_effort="low").usage
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1, "both protocols give one prompt"


# ---- Ollama ----


def test_ollama_plain_and_streamed(llama, reference):
    length, answer, chances = reference
    options = {"temperature": 0, "num_predict": 7, "num_ctx": 4096}
    whole = llama.chat(f"{SMOLLM}:latest", QUESTION, options=options, logprobs=True)
    assert (whole.message.content, whole.done_reason, whole.prompt_eval_count, whole.eval_count) == (
        answer,
        "length",
        length,
        7,
    )
    assert whole.total_duration > whole.eval_duration > 0
    assert whole.logprobs[0].logprob == pytest.approx(max(chances.values()), abs=0.05)
    lines = list(llama.chat(SMOLLM, QUESTION, options=options, stream=True))
    assert "".join(line.message.content for line in lines) == answer and [line.done for line in lines] == [
        False
    ] * 7 + [True]
    assert (
        "".join(line.response for line in llama.generate(SMOLLM, QUESTION[0]["content"], options=options, stream=True))
        == answer
    )
    assert llama.generate(SMOLLM, "one, two, three,", raw=True, options=options).response.startswith(" four")


def test_ollama_structured_tools_and_thinking(llama):
    options = {"temperature": 0, "num_predict": 256}
    City.model_validate_json(
        llama.chat(SMOLLM, QUESTION, format=City.model_json_schema(), options=options).message.content
    )
    assert isinstance(
        json.loads(llama.generate(SMOLLM, ECHO[0]["content"], format="json", options=options).response), dict
    )
    whole = llama.chat("caller", QUESTION, tools=TOOLS, think=True).message
    for parts in (
        [whole],
        [line.message for line in llama.chat("caller", QUESTION, tools=TOOLS, think=True, stream=True)],
    ):
        assert ("".join(p.content for p in parts), "".join(p.thinking or "" for p in parts)) == (TEXT, REASONING)
        assert [(c.function.name, c.function.arguments) for p in parts for c in p.tool_calls or []] == CALLS
    assert llama.chat(
        "caller", [*QUESTION, whole, {"role": "tool", "content": "", "tool_name": "weather"}], tools=TOOLS
    ).done


def test_ollama_models_and_errors(llama, smollm):
    listed = {model.model: model for model in llama.list().models}[SMOLLM]
    assert listed.size == pytest.approx((smollm / "model.safetensors").stat().st_size, rel=0.001)
    assert (listed.details.family, listed.details.parameter_size) == ("llama", "134.5M")
    assert llama.show(SMOLLM).modelinfo["llama.context_length"] == 8192
    assert (llama.show(SMOLLM).capabilities, llama.show("caller").capabilities) == (
        ["completion"],
        ["completion", "tools", "thinking"],
    )
    assert llama.generate("caller").done_reason == "load" and "caller" in {model.model for model in llama.ps().models}
    assert llama.chat("caller", keep_alive=0).done_reason == "unload" and "caller" not in {
        model.model for model in llama.ps().models
    }
    for model, more, status, words in [
        (SMOLLM, {"messages": TOO_LONG}, 400, "exceeds the context length"),
        (SMOLLM, {"think": True}, 400, "does not support thinking"),
        ("llama3", {}, 404, "not found"),
    ]:
        with pytest.raises(ollama.ResponseError, match=words) as caught:
            list(llama.chat(model, **{"messages": QUESTION} | more, stream=True))
        assert caught.value.status_code == status


# ---- The command line ----


def test_run_takes_a_schema_as_windows_saves_it(anneal, smollm, tmp_path):
    (tmp_path / "city.json").write_text(
        json.dumps(City.model_json_schema(), indent=2), encoding="utf-8-sig", newline="\r\n"
    )
    command = [
        anneal,
        "run",
        smollm,
        "Describe Paris.",
        "--json-schema",
        tmp_path / "city.json",
        "--temperature=0",
        "--json",
        "--max-tokens=256",
        "--closed-schema",
    ]
    drafted, plain = (
        json.loads(subprocess.run([*command, *more], capture_output=True, check=True).stdout)
        for more in ([], ["--no-draft", "--logprobs=0"])
    )
    City.model_validate_json(drafted["text"])
    assert drafted["token_ids"] == plain["token_ids"] and drafted["usage"]["accepted_tokens"] > 0
