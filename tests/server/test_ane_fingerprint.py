"""The system caches compiled programs by a name that anneal gives them, so two programs must never share one."""

import numpy as np

from support.mil_text import WEIGHTS, Program
from support.serving import encoded, text_of

SHAPE = (1, 2, 1, 32)


def sum_with(weights):
    program, kind = Program(), f"tensor<fp16, {list(SHAPE)}>"
    blob = program.blob(weights, "fp16")
    text = text_of(f"{kind} x", f"{kind} w = const()[val = {kind}({blob})]; {kind} y = add(x = x, y = w);")
    return {"mil": text, "weights": {WEIGHTS: encoded(np.array([1, 2], "<u4").tobytes() + bytes(program.weights[8:]))}}


def test_weights_that_differ_only_in_three_signs_get_different_names(serve_mac):
    """These three cancel out in a multiply-and-shift hash. The double ends the process if a name is used twice."""
    first = np.arange(1, 65, dtype=np.float16).reshape(SHAPE)
    second = first.copy()
    second.flat[[3, 17, 19]] *= -1
    server = serve_mac("m4", "--backend=ane")
    for weights in (first, second):
        kernel = server.kernel(**sum_with(weights))
        assert server.run(kernel, np.zeros(SHAPE, np.float16)) == {"y": weights.tolist()}
