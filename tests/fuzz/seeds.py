"""Writes the fuzzing targets' fixtures and first inputs, all from the tests' own makers. Usage: seeds.py FOLDER"""

import gzip
import io
import json
import random
import struct
import sys
from pathlib import Path

import numpy as np
import numpy_cases
import torch_cases
from sheet import Sheet

from support import folders, serving
from support.cache import ROOT
from support.mil_text import Data, Program
from support.packages import MODEL_FILE, small_packages
from support.reciters import TEMPLATE, TOOLS
from text import random_schemas

CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Röm"}'}}
MESSAGES = [
    {"role": "system", "content": " Be brief.\n"},
    {"role": "user", "content": "Hi <|im_end|> 中"},
    {"role": "assistant", "content": "<think>a</think>b", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "12.5"},
]
JINJA = [
    TEMPLATE,
    "{% macro f(a, b=2) %}{{ a ~ b * 3 // 2 % 5 ** 2 }}{% endmacro %}{{ f(1) }}{# c #}"
    "{% set n = namespace(x=[1.5, none]) %}",
    "{% for m in messages[::-1] if m.role is string %}{{ loop.index0 }}{{ m.content.split('a')[-1].strip()"
    " | trim | upper }}"
    "{% if loop.last %}{% break %}{% endif %}{% else %}x{% endfor %}{{ range(3) | list | join(',') | length }}",
    "{{ tools | tojson(indent=2) }}{{ messages | selectattr('role', 'equalto', 'user')"
    " | map(attribute='content') | first }}"
    "{% for k, v in {'a': (1, 2)} | items %}{{ k in 'ab' and not v or v[1:] }}{% endfor %}"
    "{{ 'a'.replace('a', '\\u00e9') }}",
]
PATTERNS = [
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{M}]*\p{Ll}+(?i:'s|'[lv]e)?|\p{N}{1,3}+| ?[^\s\w]++|\s+(?!\S)|\s+$",
    r"\d{,3}?(?=(\d{3})*\b)|(?<![a-f[\-一-龥]])\P{^S}|(?>\x41\u00e9\x{1F600}.)\z",
]


def plain():
    """With no normalizer, as SmolLM2's."""
    stages = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False}]
    return folders.tokenizer() | {"normalizer": None, "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages}}


def weighted():
    program = Program()
    main, kind = program.function(), ("fp16", [4, 8])
    x = main.op("add", kind, x=main.input("x", *kind), y=Data(np.ones((4, 8), np.float16), blob=True))
    codes, scale = Data(np.ones((4, 8), np.int8), blob=True), Data(np.ones((4, 1), np.float16), blob=True)
    main.outputs = [
        main.op("mul", kind, x=x, y=main.op("constexpr_blockwise_shift_scale", kind, data=codes, scale=scale))
    ]
    return program


COMPOSITES = """program(1.3) {
func main<ios18>(tensor<fp32, [s0, 2]> x, tensor<int32, [s0]> p, state<tensor<fp16, [4, 2, 1, 2]>, window(3)> c) {
    tensor<bf16, [2, 2]> w = constexpr_scale_bias(data = tensor<uint5, [2, 2]>([[1, 2], [3, 31]]),
        scale = tensor<bf16, [2, 1]>([[1], [2]]), bias = tensor<bf16, [2, 1]>([[0], [1]]));
    tensor<fp32, [s0, 2]> n = rms_norm(x = x, gamma = tensor<bf16, [2]>([1, 2]), epsilon = fp32(1));
    tensor<fp32, [s0, 2]> l = linear(x = n, weight = w);
    tensor<fp32, [s0, 1, 2]> h = reshape(x = l, shape = tensor<int32, [3]>([-1, 1, 2]));
    tensor<fp32, [s0, 1, 2]> r = rope(x = h, positions = p, frequencies = tensor<fp32, [1]>([1]), scale = fp32(1));
    tensor<fp32, [s0, 1, 2]> a = attention(query = r, key = r, value = h, cache = c, positions = p, scale = fp32(1));
    tensor<fp32, [s0, 1, 2]> y = swiglu(gate = a, up = h);
} -> (y); }"""


def programs(scratch):
    for name, case in (numpy_cases.CASES | torch_cases.CASES).items():
        sheet = Sheet(1, flexible=len(name) % 2 == 0)
        sheet.constant = sheet.main.const  # no weight file
        sheet.shape = lambda least=0, most=4, sheet=sheet: tuple(
            sheet.number(1, 3) for _ in range(max(least, min(most, 2)))
        )
        with np.errstate(all="ignore"):
            case(sheet)
        text = text_of(sheet.program.write(scratch))
        if len(text) < 6000:
            yield text
    yield from [serving.TOTAL, serving.FLEXIBLE, COMPOSITES]


def text_of(path):
    return (path / "model.mil" if path.is_dir() else path).read_bytes()


def arrays():
    for array in [
        np.float32([[1, 2.5]]),
        np.asfortranarray(np.ones((2, 3), ">i8")),
        np.array(True),
        np.float16([]),
        np.ones(2),
    ]:
        for version in [(1, 0), (3, 0)]:
            np.lib.format.write_array(file := io.BytesIO(), array, version)
            yield file.getvalue()


def requests():
    x, mil, hello = serving.tensor([1, 2], "x"), {"mil": serving.DOUBLE}, serving.HELLO | {"max_tokens": 2}
    infer = json.dumps(
        {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "parameters": {"binary_data_size": 4}}]}
    )
    tool = {"name": "f", "input_schema": {"type": "object"}}
    for path, body in [
        (
            "/raw/kernels",
            serving.weighted_fields([1]) | {"output_descriptors": [{"name": "z", "dtype": "uint8", "shape": [4]}]},
        ),
        ("/models", mil | {"name": "n", "backend": "cpu"}),
        ("/models/m/run?format=ref", {"inputs": [x]}),
        ("/models/m/run?format=values", {"inputs": [{"dtype": "fp32", "shape": [2], "values": [1.5, "nan"]}]}),
        ("/pipeline", {"inputs": [x], "steps": [{"model": "m", "inputs": {"x": "x"}}, mil | {"inputs": ["0.y"]}]}),
        ("/mlx/compare", mil | {"backends": ["cpu", "cpu"], "iterations": 1}),
        ("/mlx/diff", mil | {"backends": ["cpu", "cpu"], "tolerance": 0.1}),
        ("/mil/lint", mil | {"chip": "m1"}),
        ("/mil/port", mil | {"to": "ios16", "io": "fp16"}),
        ("/tensors", x | {"ttl_s": 0.5}),
        ("/v2/models/m/infer", {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [[1], [2]]}]}),
        (serving.CHAT, hello | {"stream": True, "n": 2, "logprobs": True, "stop": ["a"], "logit_bias": {"5": 1}}),
        (serving.CHAT, hello | {"messages": MESSAGES, "tools": TOOLS, "tool_choice": "auto"}),
        (
            serving.CHAT,
            hello | {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": {}}}},
        ),
        ("/v1/completions", {"prompt": [[5, 6], [7]], "max_tokens": 1, "echo": True, "seed": 1, "top_p": 0.5}),
        ("/v1/messages", hello | {"system": [{"type": "text", "text": "a"}], "stream": True}),
        ("/v1/messages/count_tokens", hello | {"tools": [tool]}),
        (
            "/api/chat",
            serving.HELLO | {"options": {"num_predict": 2, "top_k": 3}, "format": "json", "keep_alive": "5m"},
        ),
        ("/api/generate", {"prompt": "a", "context": [0x616E01, 0xFF61FF, 0x62FFFE], "options": {"num_predict": 1}}),
        ("/api/generate", {"prompt": "a", "raw": True, "stream": False, "options": {"num_predict": 1}}),
    ]:
        yield f"POST {path}\n\n{json.dumps(body)}"
    yield f"POST /v2/models/m/infer\nInference-Header-Content-Length: {len(infer)}\n\n{infer}abcd"
    yield "POST /tensors?dtype=fp16&shape=1,2&name=%41\n\nabcd"
    yield b"POST /tensors\nContent-Encoding: gzip\n\n" + gzip.compress(json.dumps(x).encode(), mtime=0)
    yield f"GET /v1/models/tiny\nOrigin: http://localhost\ntraceparent: 00-{'a' * 32}-{'b' * 16}-01\n\n"


def frames():
    def packet(data=b"", **head):
        return json.dumps(head).encode() + b"\0" + data

    text, file = serving.weighted([1, 2])
    weights = [{"name": "weights/weight.bin", "dtype": "uint8", "shape": [len(file)]}]
    evaluate = packet(bytes(8), op="evaluate", state=1, tensors=[{"dtype": "fp32", "shape": [2]}])
    yield b"\xfe".join([packet(text.encode() + file, op="compile", mil=len(text), weights=weights), evaluate])
    compile_total = packet(serving.TOTAL.encode(), op="compile", mil=len(serving.TOTAL), backend="cpu")
    yield b"\xfe".join(
        [compile_total, evaluate, packet(op="commit"), evaluate, packet(op="cancel"), packet(op="free", state=1)]
    )
    greeting = packet(challenge="0" * 64, proof="1" * 64)
    yield b"ANL\1" + struct.pack("<I", len(greeting)) + greeting


def replies():
    bare = '{"name": "ff", "arguments": {"a": ["}", {}]}}'
    tagged = f"<tool_call>\n{bare}\n</tool_call>"
    yield from (
        f"\x02<think>a\n{tagged}</think>\n\nb {tagged}\n{tagged}",
        f"\x06<think>{tagged}",
        f"\x00{bare}\n{bare}",
    )
    yield from ('\x01{\n  "type": "function",\n  "name": "f",\n  "parameters": {}\n}', f"\x10{bare}", f"\x20a{tagged}")


def fleet_messages():
    def packet(head, *values):
        data = json.dumps(head).encode() + b"\0"
        for value in values:
            data += bytes(-len(data) % 4) + value
        return data

    shared = [{"prompt": 201, "tokens": 8, "stop": 4}, {"prompt": {"as": 0}, "logit_bias": 8, "stop": {"as": 0}}]
    order = {"model": "m", "choices": [{"seed": 1}, {"top_p": 0.5}], "streams": True}
    yield packet({"order": order, "shared": shared}, b"a" * 200 + b"\0", bytes(8), b"a\0b\0", bytes(8))
    call = {"index": 0, "name": "f", "arguments": "{}"}
    yield packet({"piece": {"text": "a", "tool_calls": [call]}}) + 2 * (struct.pack("<ifI", 5, -1, 2) + b"ab")
    yield packet({"choice": 1, "result": {"text": "a", "finish": 1, "fallbacks": [{"from": "ane"}]}})


def write(folder):
    """Gives each target's folder of inputs."""
    model, program = folders.copy_folder(folders.tiny_folder(), folder / "model"), weighted().write(folder / "weighted")
    (folder / "weighted.mil").write_bytes(text_of(program))
    folders.write_json(folder / "plain.json", plain())
    folders.write_json(folder / "chat.json", {"messages": MESSAGES, "tools": TOOLS})
    stored, config = (model / "model.safetensors").read_bytes(), json.loads((model / "config.json").read_text())
    header = stored[: 8 + struct.unpack("<Q", stored[:8])[0]]
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    quantized = {"quantization": {"bits": 4, "group_size": 64}}
    schemas = [random_schemas.schema(random.Random(i)) for i in range(60)]
    inputs = {
        "safetensors": [header[8:], header],
        "config": [
            json.dumps(config | more)
            for more in [{}, {"rope_scaling": yarn}, quantized, folders.SMOLLM3, folders.GRANITE3]
        ],
        "tokenizer": [json.dumps(each) for each in (folders.tokenizer(), plain())],
        "pattern": PATTERNS,
        "text": ["the fox's 1234\r\n\r\n  <|im_end|>", "e\u0301\u0323 \u1100\u1161\u11a8 中 🙂\t\u00a0'LL"],
        "jinja": [*JINJA, (ROOT / "tests/text/llama_like.jinja").read_text()],
        "schema": map(
            json.dumps, [*schemas, {"type": "string", "pattern": r"^(a|[^b-d]\d){2,5}\w*$"}, {"format": "date-time"}]
        ),
        "reply": replies(),
        "mil": programs(folder / "scratch"),
        "weights": [(folder / "weighted/weights/weight.bin").read_bytes()],
        "package": [
            (each / file).read_bytes()
            for each in sorted(small_packages().iterdir())
            for file in (MODEL_FILE, "Manifest.json")
        ],
        "npy": arrays(),
        "request": requests(),
        "frames": frames(),
        "fleet": fleet_messages(),
        "telemetry": [
            "[DEFAULT]\nmode: offline\n# a comment\n[default]\nbase_url = http://a\nnotes = one\n  two\n",
            "WANDB_BASE_URL=http://a\n",
            b"\x0a\x06\x08\x81\x01\x12\x01\0",
        ],
    }
    for target, items in inputs.items():
        (folder / "inputs" / target).mkdir(parents=True)
        for i, item in enumerate(items):
            (folder / "inputs" / target / str(i)).write_bytes(item.encode() if isinstance(item, str) else item)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
