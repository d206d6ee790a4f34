"""Each rule on a program that breaks it, and on the nearest that does not."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.mil_text import Data, Program
from support.programs import evaluate, mil, mil_json, refusal, write_text

ROOT = Path(__file__).resolve().parents[2]
SHAPE = (1, 768, 1, 32)
HALF = ("fp16", SHAPE)


def program_of(write, opset=16, version="1.0", x=HALF):
    program = Program(version)
    main = program.function(opset=opset)
    value = write(main, main.input("x", *x))
    main.outputs = [main.op("relu", (value.dtype, value.shape), x=value, named="y")]
    return program


def op(name, kind=HALF, **arguments):
    return lambda main, x: main.op(name, kind, x=x, **arguments)


def conv(weight=0.01, **arguments):
    return lambda main, x: main.op(
        "conv", HALF, x=x, weight=main.const(np.full((768, 768, 1, 1), weight, np.float16), blob=True), **arguments
    )


def int8_conv(main, x):
    operands = {
        "quantized_data": Data(np.ones((768, 768, 1, 1), np.int8), blob=True),
        "scale": np.float16(1),
        "zero_point": np.int8(0),
        "axis": 0,
    }
    return main.op(
        "conv",
        HALF,
        x=x,
        weight=main.op("constexpr_affine_dequantize", ("fp16", (768, 768, 1, 1)), attributes=operands),
    )


def summed_squares(main, x):
    total = main.op("reduce_sum", ("fp16", (1, 1, 1, 32)), x=main.op("mul", HALF, x=x, y=x), axes=[1], keep_dims=True)
    return main.op("mul", HALF, x=x, y=total)


def masked(fill):
    return lambda main, x: main.op("softmax", HALF, x=main.op("add", HALF, x=x, y=np.full(32, fill, np.float16)))


def layers(count):
    def write(main, x):
        for _ in range(count):
            x = main.op("softmax", HALF, x=x)
        return x

    return write


def attention(masks):
    return lambda main, x: main.op(
        "scaled_dot_product_attention",
        HALF,
        query=x,
        key=x,
        value=x,
        attn_mask=np.ones((1, 1), bool) if masks else None,
    )


def sliced(start):
    return program_of(op("slice_by_size", begin=[0, 0, 0, start], size=list(SHAPE)), x=("fp16", (1, 768, 1, 64)))


def shaped(*shape):
    return program_of(lambda main, x: x, x=("fp16", shape))


def with_input(name):
    return program_of(lambda main, x: main.op("add", HALF, x=x, y=main.input(name, *HALF)))


def many_files(count):
    def write(main, x):
        for i in range(count):
            x = main.op("add", HALF, x=x, y=Data(np.ones(32, np.float16), blob=True))
            main.lines[-1] = main.lines[-1].replace("weight.bin", f"{i}.bin")
        return x

    return program_of(write)


def heavy(gigabytes):
    def write(main, x):
        main.const(np.ones(2, np.float16), blob=True)
        main.lines[-1] = main.lines[-1].replace("[2]", f"[{int(gigabytes * 500)}, 1000000]")
        return x

    return program_of(write)


def inline_matmul(main, x):
    return main.op("matmul", ("fp16", (1, 768, 32, 32)), x=x, y=x, transpose_x=True)


# A rule, its severity, a program that breaks it, and a program or the options with which it is not reported.
RULES = [
    ("multi-weight-file", "warning", many_files(2), many_files(1)),
    ("multi-weight-file", "warning", many_files(2), ["--macos=26"]),
    ("blob-count-16", "warning", many_files(17), many_files(16)),
    ("program-weight-ceiling", "warning", heavy(1.5), heavy(0.9)),
    ("program-weight-ceiling", "error", heavy(3.5), heavy(0.9)),
    ("row-stride-64", "error", shaped(1, 4096, 1, 16), shaped(1, 4096, 1, 64)),
    ("surface-too-small", "warning", shaped(1, 767, 1, 32), shaped(*SHAPE)),
    ("static-shapes", "error", shaped(1, 768, 1, None), shaped(*SHAPE)),
    ("io-sorted-by-name", "warning", with_input("a"), with_input("z")),
    ("mil-dialect", "warning", program_of(conv(), version="1.3"), ["--chip=m3"]),
    ("fp32-io-cast", "warning", program_of(op("cast", dtype="fp16"), x=("fp32", SHAPE)), ["--chip=m4"]),
    ("matmul-portability", "warning", program_of(inline_matmul), ["--chip=m4"]),
    ("dimension-limit", "error", shaped(1, 65537, 1, 32), shaped(1, 65536, 1, 32)),
    ("dimension-limit", "error", shaped(1, 8, 1, 16416), ["--chip=m4"]),
    ("graph-size-limit", "warning", program_of(layers(25)), program_of(layers(24))),
    (
        "concat-rejected",
        "warning",
        program_of(lambda main, x: main.op("concat", HALF, values=(x,), axis=1)),
        program_of(conv()),
    ),
    ("op-rejected", "error", program_of(op("cumsum")), program_of(op("tanh"))),
    ("op-rejected", "error", program_of(op("sin")), ["--chip=m3"]),
    ("op-argument-form", "error", program_of(op("rsqrt")), program_of(op("rsqrt", epsilon=np.float16(0)))),
    ("op-argument-form", "error", program_of(op("gelu")), program_of(op("gelu", mode="EXACT"))),
    ("op-argument-form", "warning", program_of(conv(bias=np.ones(768, np.float16))), program_of(conv())),
    ("op-argument-form", "warning", program_of(op("softmax", axis=1)), program_of(op("softmax"))),
    ("op-argument-form", "warning", program_of(inline_matmul), program_of(conv())),
    ("sdpa-mask-ignored", "error", program_of(attention(True), 18), program_of(attention(False), 18)),
    ("opset", "error", program_of(attention(False), 17), program_of(attention(False), 18)),
    ("accumulator-32768", "warning", program_of(conv(43)), program_of(conv(42))),
    ("rmsnorm-square-overflow", "warning", program_of(summed_squares), program_of(op("square"))),
    ("softmax-range", "warning", program_of(masked(-65504)), program_of(masked(-10000))),
    ("softmax-range", "warning", program_of(op("exp")), program_of(op("softmax"))),
    ("slice-saturation", "warning", sliced(14), sliced(15)),
    ("slice-saturation", "warning", sliced(1), ["--chip=m5"]),
    ("silu-approximate", "warning", program_of(op("silu")), program_of(op("tanh"))),
    ("int8-overflow", "warning", program_of(int8_conv), program_of(conv())),
    ("int8-rejected", "warning", program_of(int8_conv), ["--macos=26"]),
    (
        "non-finite-constant",
        "warning",
        program_of(op("mul", y=np.float16("inf"))),
        program_of(op("minimum", y=np.float16("inf"))),
    ),
]


def diagnostics(anneal, folder, program, *options):
    done = subprocess.run([anneal, "mil", "lint", program.write(folder), "--json", *options], capture_output=True)
    found = json.loads(done.stdout)["diagnostics"]
    assert done.returncode == any(each["severity"] == "error" for each in found)
    return found


@pytest.mark.parametrize(("rule", "severity", "program", "cured"), RULES, ids=[each[0] for each in RULES])
def test_a_rule_is_reported_only_where_it_applies(anneal, tmp_path, rule, severity, program, cured):
    found = [each for each in diagnostics(anneal, tmp_path, program) if each["rule"] == rule]
    assert found and all(
        each["severity"] == severity and each["line"] and each["consequence"] and each["cure"] for each in found
    )
    after = (
        diagnostics(anneal, tmp_path, program, *cured)
        if isinstance(cured, list)
        else diagnostics(anneal, tmp_path, cured)
    )
    assert rule not in {each["rule"] for each in after}


def test_a_program_that_suits_every_chip_is_clean(anneal, tmp_path):
    assert mil(anneal, "lint", program_of(conv()).write(tmp_path)).stdout == "0 errors, 0 warnings\n"


def test_every_type_error_is_listed_once(anneal, tmp_path):
    body = "fp16 a = relu(x = x);\nfp16 b = relu(x = a);\nbool y = logical_not(x = b);"
    found = mil_json(anneal, "lint", write_text(tmp_path, "fp32 x", body, "y", 16, "1.0"), status=1)
    assert [(each["rule"], each["line"]) for each in found["diagnostics"]] == [("type", 4), ("type", 6)]
    assert not found["valid"]


def test_a_rule_about_the_neural_engine_stops_only_a_compile_for_it(anneal, tmp_path):
    path, inputs = program_of(op("cumsum")).write(tmp_path), {"x": np.ones(SHAPE, np.float16)}
    assert evaluate(anneal, path, inputs)["y"].shape == SHAPE
    assert "[op-rejected]" in refusal(anneal, path, inputs, "--backend=ane")
    assert "[op-rejected]" not in refusal(anneal, path, inputs, "--backend=ane", "--verbatim")
    found = mil_json(anneal, "bench", path, "--backend=ane,cpu", "--repeat=1")
    assert (found["backend"], [each["from"] for each in found["fallbacks"]]) == ("cpu", ["ane"])


def test_show_says_what_the_neural_engine_would_take(anneal, tmp_path):
    path = program_of(lambda main, x: op("sin")(main, conv()(main, x))).write(tmp_path)
    summary = mil_json(anneal, "show", path)
    (function,) = summary["functions"]
    assert summary["weight_bytes"] == 768 * 768 * 2
    assert function["operations"] == {"const": 1, "conv": 1, "sin": 1, "relu": 1}
    assert function["ane"] == {"takes": 2, "of": 3, "refuses": {"sin": {"op-rejected": 1}}}
    assert mil_json(anneal, "show", path, "--chip=m3")["functions"][0]["ane"]["takes"] == 3
    assert "input   x: fp16 [1, 768, 1, 32], 49152 bytes" in mil(anneal, "show", path).stdout
    drawn = subprocess.run(
        ["dot", "-Tplain"], input=mil(anneal, "show", path, "--dot").stdout, capture_output=True, text=True, check=True
    )
    assert (drawn.stdout.count("\nnode "), drawn.stdout.count("\nedge "), drawn.stdout.count("mistyrose")) == (5, 4, 1)


def test_the_manual_lists_every_rule():
    names = set(re.findall(r'(?:ERROR|WARNING)\(\s*"([a-z0-9-]+)"', (ROOT / "src/mil/rules.c").read_text()))
    assert len(names) > 25
    assert {name for name in names if f"`{name}`" not in (ROOT / "docs/lint.md").read_text()} == set()
