"""A program means the same on a server, on a worker and on the command line."""

import numpy as np

from support.programs import evaluate, refusal
from support.serving import text_of

DEFAULTED = """program(1.3) [buildInfo = dict<string, string>({{"defaultFunctionName", "tuned"}})] {
  func main<ios18>(tensor<fp32, [1]> x) { tensor<fp32, [1]> y = mul(x = x, y = fp32(2)); } -> (y);
  func tuned<ios18>(tensor<fp32, [1]> x) { tensor<fp32, [1]> y = mul(x = x, y = fp32(3)); } -> (y);
}"""


def test_an_empty_input_is_refused(common):
    text = text_of("tensor<fp16, [0]> x", "tensor<fp16, [0]> y = relu(x = x);")
    for route, fields in (("/raw/kernels", {}), ("/models", {"name": "empty"})):
        assert "must have a positive size" in common.post(route, {"mil": text, **fields}, status=422)["message"]


def test_the_default_function_survives_the_workbench_a_worker_and_a_fleet(common, serve, work, redis):
    work(redis.option)
    servers = [common, serve(redis.option), serve(f"--backend={work('--listen=127.0.0.1:0').backend}")]
    ported = [common.post("/mil/port", {"mil": DEFAULTED, "to": to})["mil"] for to in ("ios16", "ios18", "same")]
    for server in servers:
        assert [server.run(server.kernel(text), [1]) for text in (DEFAULTED, *ported)] == [{"y": [3]}] * 4


def test_verbatim_reaches_the_worker(anneal, work, tmp_path):
    """The passes would remove the gather, which fails and which nothing uses."""
    path, x = tmp_path / "model.mil", {"x": np.ones(2, np.float32)}
    path.write_text(text_of("tensor<fp32, [2]> x", "fp32 unused = gather(x = x, indices = int32(5));", "x"))
    for backend in ("cpu", work("--listen=127.0.0.1:0").backend):
        assert evaluate(anneal, path, x, f"--backend={backend}")["x"].tolist() == [1, 1]
        assert "the index 5 is outside" in refusal(anneal, path, x, f"--backend={backend}", "--verbatim")
