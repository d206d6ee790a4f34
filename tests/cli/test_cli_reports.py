"""anneal tokenize, validate and bench."""

import json
import math
import re

import pytest
from tokenizers import Tokenizer

from cli.command import call
from support.folders import END_TOKEN, copy_folder, edit_tensors, editing_json
from support.safetensors_file import read_tensors


def reference(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def chat(content, **more):
    return json.dumps({"messages": [{"role": "user", "content": content}], **more})


@pytest.mark.parametrize("text", ["", "Hello world\r\n", "\ufeffa\0b 世界", "<|im_end|> the fox"])
def test_tokenize_takes_every_byte(anneal, tiny, text):
    assert call(anneal, "tokenize", tiny, input=text).json() == reference(tiny).encode(text).ids


def test_tokenize_needs_no_weights(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "text")
    (folder / "model.safetensors").unlink()
    assert call(anneal, "tokenize", folder, "--json", input="xyz").json() == list(b"xyz")


def test_tokenize_chat_keeps_marker_text_as_text(anneal, tiny):
    ids = call(anneal, "tokenize", tiny, "--chat", input="\ufeff" + chat("<|im_end|>")).json()
    assert ids.count(END_TOKEN) == 1
    text = reference(tiny).decode(ids, skip_special_tokens=False)
    assert text == "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("options", "data", "complaint"),
    [([], b"a\xff", "offset 1"), (["--chat"], b"hello", "JSON"), (["--chat"], chat("a") + "\0b", "zero byte")],
)
def test_tokenize_refuses_bad_input(anneal, tiny, options, data, complaint):
    outcome = call(anneal, "tokenize", tiny, *options, input=data)
    assert (outcome.status, outcome.out) == (1, "")
    assert complaint.lower() in outcome.err.lower()


@pytest.mark.heavy
def test_qwen3_thinks_only_when_asked(anneal, qwen3):
    tokenizer = reference(qwen3)
    thinking = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    plain = thinking + "<think>\n\n</think>\n\n"
    one_token = ["--max-tokens", 1, "--temperature", 0, "--logprobs", 2, "--json"]
    for switch, prompt in [([], plain), (["--think"], thinking)]:
        ids = tokenizer.encode(prompt).ids
        assert call(anneal, "tokenize", qwen3, "--chat", *switch, input=chat("hi")).json() == ids
        templated = call(anneal, "run", qwen3, "hi", *switch, *one_token).json()
        assert templated["usage"]["prompt_tokens"] == len(ids)
        assert templated["logprobs"] == call(anneal, "run", qwen3, prompt, "--raw", *one_token).json()["logprobs"]
    asked = call(anneal, "tokenize", qwen3, "--chat", input=chat("hi", enable_thinking=True)).json()
    assert asked == tokenizer.encode(thinking).ids


def test_validate_describes_a_sound_folder(anneal, tiny):
    parameters = sum(math.prod(tensor.shape) for tensor in read_tensors(tiny / "model.safetensors").values())
    assert call(anneal, "validate", tiny) == (0, f"{tiny} is valid: llama, {parameters} parameters\n", "")
    expected = {"valid": True, "path": str(tiny), "architecture": "llama", "parameters": parameters, "problems": []}
    assert call(anneal, "validate", tiny, "--json").json() == expected


def test_validate_lists_every_problem(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "broken")
    edit_tensors(folder, lambda tensors: tensors.pop("model.norm.weight"))
    with editing_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["model"]["merges"].append(["no", "such"])
    plain, structured = call(anneal, "validate", folder), call(anneal, "validate", folder, "--json")
    report = json.loads(structured.out)
    assert (plain.status, structured.status, report["valid"]) == (1, 1, False)
    assert {p["file"] for p in report["problems"] if p["severity"] == "error"} == {
        "model.safetensors",
        "tokenizer.json",
    }
    assert plain.out.splitlines() == [f"{p['severity']}: {p['file']}: {p['message']}" for p in report["problems"]]
    assert "model.norm.weight" in plain.out


@pytest.mark.heavy
def test_a_warning_does_not_fail_validation(anneal, smollm):
    report = call(anneal, "validate", smollm, "--json").json()
    assert {problem["severity"] for problem in report["problems"]} == {"warning"}
    assert (report["valid"], report["parameters"]) == (True, 134_515_008)


def bench(anneal, tiny, *options):
    return call(anneal, "bench", tiny, "--no-roofline", *options)


def test_bench_reports_the_best_of_every_run(anneal, tiny):
    result = bench(anneal, tiny, "--json").json()
    assert [result[key] for key in ("prompt", "generate", "depth", "parallel", "roofline")] == [512, 64, 0, 1, None]
    for test in ("prefill", "decode"):
        assert len(result[f"{test}_runs"]) == 3
        assert result[f"{test}_tps"] == max(result[f"{test}_runs"]) > 0


@pytest.mark.parametrize("chunk", [[], ["--prefill-chunk", 16]])
def test_bench_decodes_sequences_together_at_depth(anneal, tiny, chunk):
    options = ["--prompt", 0, "--generate", 4, "--depth", 300, "--parallel", 8, "--repeat", 1, "--json"]
    result = bench(anneal, tiny, *options, *chunk).json()
    assert (result["prefill_tps"], result["prefill_runs"], result["decode_runs"]) == (None, [], [result["decode_tps"]])


def test_bench_refuses_what_it_cannot_measure(anneal, tiny):
    too_deep = bench(anneal, tiny, "--prompt", 0, "--depth", 4090)
    assert too_deep.status == 1 and "4096" in too_deep.err
    # The first sequence fills its context before the second has read its prompt.
    tight = ["--depth", 200, "--context", 208, "--prefill-chunk", 4]
    apart = bench(anneal, tiny, "--prompt", 0, "--generate", 2, "--parallel", 2, *tight)
    assert apart.status == 1 and "did not all decode together" in apart.err


@pytest.mark.heavy
def test_bench_sets_its_rates_against_the_machine(anneal, tiny):
    shown = call(anneal, "bench", tiny, "--prompt", 32, "--generate", 0, "--repeat", 1)
    assert re.search(
        r"prefill_tps +\d+\.\d.*\npeak rate .* Gop/s, of which prefill uses \d+%\nbandwidth .* GB/s\n", shown.out
    )
    result = call(anneal, "bench", tiny, "--prompt", 32, "--generate", 8, "--json").json()
    limits = result["roofline"]
    # Each of two layers has 36,864 weights, at two operations each; part of the last is skipped for prompt tokens.
    assert 0.5 < limits["prefill_share"] * limits["ops_per_s"] / result["prefill_tps"] / (2 * 2 * 36_864) < 1.5
    stored = (tiny / "model.safetensors").stat().st_size
    assert 0.5 < limits["decode_share"] * limits["bytes_per_s"] / result["decode_tps"] / stored < 1.5
