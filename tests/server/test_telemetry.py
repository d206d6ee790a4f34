"""Spans, metrics and events, and the tools that read them."""

import json
import os
import random
import re
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from support.cache import ROOT
from support.recorder import Recorder, attributes
from support.redis_server import free_port
from support.serving import CHAT, DOUBLE, X, events_of, eventually

pytestmark = pytest.mark.threads
FLUSH, KEY = "/v1/telemetry/flush", "k" * 40
SECRET_CHAT = {"messages": [{"role": "user", "content": "my diary"}], "max_tokens": 3}
TRACE, PARENT = "ab" * 16, "cd" * 8


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "OTEL_", "SM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "no-settings"))


@pytest.fixture
def recorder():
    running = Recorder()
    yield running
    running.close()


def records(folder):
    files = sorted(folder.rglob("anneal.jsonl*"), reverse=True)
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def ping(server, count):
    """All on one connection, without waiting for each."""
    with server.connect() as connection, connection.makefile("rb") as replies:
        for _ in range(count // 100):
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
            for _ in range(100):
                while replies.readline() != b"\r\n":
                    pass
                assert replies.read(15) == b'{"status":"ok"}'


def test_the_local_sink_and_the_log_have_every_request_and_no_content_or_key(serve, tiny, tmp_path):
    server = serve(tiny, f"--telemetry-dir={tmp_path}", ANNEAL_API_KEY="open-sesame")
    refused = server.send("GET", "/models/forged%0Aline?key=diary", headers={"Authorization": "Bearer wrong-sesame"})
    server.session.headers["Authorization"] = "Bearer open-sesame"
    run = server.send("POST", f"{server.model('m', DOUBLE)}/run", X)
    chat = server.send("POST", CHAT, SECRET_CHAT | {"stream": True, "stream_options": {"include_usage": True}})
    server.stop()
    kept, log = records(tmp_path), server.said()
    spans = [next(r for r in kept if r.get("span_id") == each.headers["X-Request-Id"]) for each in (refused, run, chat)]
    assert [span["name"] for span in spans] == ["GET /models/{name}", "POST /models/{name}/run", f"POST {CHAT}"]
    assert spans[0]["fields"]["error.type"] == "invalid_api_key" and spans[1]["fields"]["anneal.backend"] == "cpu"
    usage = events_of(chat)[-2]["usage"]
    assert [spans[2]["fields"][f"gen_ai.usage.{kind}_tokens"] for kind in ("input", "output")] == [
        usage["prompt_tokens"],
        usage["completion_tokens"],
    ]
    assert [r["name"] for r in kept if r["kind"] == "event"] == ["started", "model_loaded", "model_unloaded", "stopped"]
    assert [r["fields"]["admitted_total"] for r in kept if r["kind"] == "metrics"][-1] == 3
    assert all(log.count(f"id={span['span_id']} ") == 1 for span in spans) and {r["version"] for r in kept} == {1}
    assert not re.search(f"sesame|diary|forged|{X['inputs'][0]['data']}", json.dumps(kept) + log)


def test_content_is_kept_when_asked_for(serve, tiny, tmp_path):
    server = serve(tiny, f"--telemetry-dir={tmp_path}", "--telemetry-content", "--quiet")
    text = server.post(CHAT, SECRET_CHAT)["choices"][0]["message"]["content"]
    assert server.post(FLUSH) == {"flushed": True, "dropped": 0}
    (fields,) = [r["fields"] for r in records(tmp_path) if r["name"] == f"POST {CHAT}"]
    assert "my diary" in fields["input.value"] and fields["output.value"] == text and "id=" not in server.said()


def test_the_file_is_rotated(serve, tmp_path):
    server = serve(f"--telemetry-dir={tmp_path}", "--telemetry-file-size=1K")
    ids = [server.send("POST", FLUSH, {}).headers["X-Request-Id"] for _ in range(12)]
    server.stop()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "anneal.jsonl",
        *(f"anneal.jsonl.{i}" for i in (1, 2, 3, 4)),
    ]
    kept = [r["span_id"] for r in records(tmp_path) if r["kind"] == "span"]
    assert 2 < len(kept) < 12 and kept == ids[-len(kept) :]


def test_promtool_accepts_the_metrics(serve, work, redis, tiny):
    work(redis.option, tiny)
    for server in (serve(tiny), serve(redis.option)):
        server.run(server.kernel(DOUBLE), [1, 2]), server.send("GET", '/no"such\\route')
        usage = server.post(CHAT, SECRET_CHAT | {"temperature": 0})["usage"]
        reply = server.send("GET", "/metrics")
        checked = subprocess.run(
            [ROOT / "build/tools/promtool", "check", "metrics"], input=reply.content, capture_output=True
        )
        assert checked.returncode == 0 and not checked.stderr, checked.stderr
        figures = dict(line.rsplit(" ", 1) for line in reply.text.splitlines() if line[0] != "#")
        assert all(name.startswith("anneal_") for name in figures) and "version=0.0.4" in reply.headers["Content-Type"]
        assert figures['anneal_requests_total{method="POST",route="/raw/kernels/{id}/eval",status="200"}'] == "1"
        assert [int(figures[f"anneal_{kind}_tokens_total"]) for kind in ("prompt", "completion")] == [
            usage["prompt_tokens"],
            usage["completion_tokens"],
        ]
        assert (
            figures["anneal_time_to_first_token_seconds_count"]
            == figures["anneal_evaluation_duration_seconds_count"]
            == "1"
        )


def test_one_trace_runs_through_front_and_worker(serve, work, redis, recorder, tiny):
    otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": recorder.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-token=a%20b"}
    listener, member = work("--listen=127.0.0.1:0", **otlp), work(redis.option, tiny, **otlp)
    client, front = serve(f"--backend={listener.backend}", **otlp), serve(redis.option, f"--otlp={recorder.url}/")
    traced = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    replies = [each.send("POST", f"{each.kernel(DOUBLE)}/eval", X, headers=traced) for each in (client, front)]
    replies.append(front.send("POST", CHAT, SECRET_CHAT, headers=traced))
    front.get("/health", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})  # not sampled
    malformed = front.send("GET", "/models/none", headers={"traceparent": f"00-{TRACE}-{'0' * 16}-01"})
    for each in (client, front, listener, member):
        each.stop()
    spans = {span.span_id.hex(): (span, resource) for span, resource in recorder.spans()}
    in_trace = [span for span, _ in spans.values() if span.trace_id.hex() == TRACE]
    assert len(in_trace) == 6
    for reply, name in zip(replies, ["link evaluate", "job evaluate", "job generate"], strict=True):
        outer, resource = spans[reply.headers["X-Request-Id"]]
        (inner,) = [span for span in in_trace if span.parent_span_id == outer.span_id]
        assert (outer.parent_span_id.hex(), inner.name, resource["service.name"]) == (PARENT, name, "anneal")
        assert outer.start_time_unix_nano <= inner.start_time_unix_nano < inner.end_time_unix_nano
        assert attributes(outer.attributes)["http.response.status_code"] == 200
    assert attributes(inner.attributes)["gen_ai.request.model"] == str(tiny)
    root, _ = spans[malformed.headers["X-Request-Id"]]
    assert not root.parent_span_id and attributes(root.attributes)["error.type"] == "not_found"
    assert {r["headers"]["x-token"] for r in recorder.requests} == {"a b", None}


def test_a_collector_that_is_briefly_away_loses_nothing(serve, recorder):
    server, recorder.status = serve(f"--otlp={recorder.url}"), 503
    first = server.send("POST", FLUSH, {}).headers["X-Request-Id"]
    assert server.post(FLUSH) == {"flushed": False, "dropped": 0}
    recorder.status = None
    assert server.post(FLUSH) == {"flushed": True, "dropped": 0}
    assert first in [span.span_id.hex() for span, _ in recorder.spans()]


@pytest.mark.parametrize("fault", ["never answers", "is not there", "refuses", "rejects some", "file"])
def test_a_flush_is_false_unless_every_sink_has_delivered(serve, recorder, dead_port, tmp_path, fault):
    url = f"http://127.0.0.1:{dead_port}" if fault == "is not there" else recorder.url
    recorder.status = 400 if fault == "refuses" else None
    if fault == "never answers":
        recorder.open.clear()
    if fault == "rejects some":
        recorder.verdict = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    if fault == "file":
        (tmp_path / "anneal.jsonl").mkdir()
    server = serve(f"--otlp={url}", f"--telemetry-dir={tmp_path}")
    if fault in ("refuses", "rejects some", "file"):  # the loss comes before the flush, which finds nothing to send
        eventually(lambda: "anneal: telemetry:" in server.said())
    answer = server.post(FLUSH)
    assert not answer["flushed"] and (answer["dropped"] > 0) == (fault in ("refuses", "rejects some", "file"))
    if fault == "is not there":
        return
    recorder.status, recorder.verdict = None, b""
    recorder.open.set()
    if fault == "file":
        (tmp_path / "anneal.jsonl").rmdir()
    server.post(FLUSH)  # which answers for whatever was lost meanwhile
    assert server.post(FLUSH)["flushed"]


@pytest.mark.parametrize(
    ("variables", "exports"),
    [
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_EXPORTER": " None ", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
        ({"OTEL_TRACES_EXPORTER": "console,zipkin"}, False),
        ({"OTEL_SDK_DISABLED": " TRUE "}, False),
        ({"OTEL_TRACES_SAMPLER": "always_off"}, False),
        ({"OTEL_TRACES_EXPORTER": "console, otlp", "OTEL_SDK_DISABLED": "false"}, True),
        ({"OTEL_TRACES_EXPORTER": "", "OTEL_METRICS_EXPORTER": "none"}, True),
    ],
)
def test_the_standard_switches_turn_off_otlp_and_nothing_else(serve, recorder, tmp_path, variables, exports):
    serve(f"--telemetry-dir={tmp_path}", OTEL_EXPORTER_OTLP_ENDPOINT=recorder.url, **variables).stop()
    assert bool(recorder.arrived) == exports and "span" in {r["kind"] for r in records(tmp_path)}


def test_a_switch_that_overrules_the_option_is_named(serve, recorder):
    server = serve(f"--otlp={recorder.url}", OTEL_TRACES_EXPORTER="none")
    server.stop()
    assert "--otlp sends nothing, because of OTEL_TRACES_EXPORTER" in server.said() and not recorder.arrived


@pytest.mark.parametrize(
    ("sampler", "argument"),
    [
        ("", ""),
        ("always_on", ""),
        ("ALWAYS_OFF", ""),
        ("parentbased_always_off", ""),
        ("traceidratio", "0"),
        ("traceidratio", "0.3"),
        ("traceidratio", "much"),
        ("parentbased_traceidratio", "0.05"),
        ("xray", ""),
    ],
)
def test_front_and_worker_sample_as_the_python_sdk_does(serve, work, redis, recorder, monkeypatch, sampler, argument):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", argument)
    reference, draw = TracerProvider().sampler, random.Random(1)
    worker, front = (start(redis.option, f"--otlp={recorder.url}") for start in (work, serve))
    kernel, asked = front.kernel(DOUBLE), {}
    for i in range(45):
        headers = {"traceparent": f"00-{draw.getrandbits(128):032x}-{PARENT}-0{i % 3}"} if i % 3 < 2 else {}
        asked[front.send("POST", f"{kernel}/eval", X, headers=headers).headers["X-Request-Id"]] = headers
    worker.stop(), front.stop()
    traces = dict(re.findall(r"id=(\w+) trace=(\w+)", front.said()))
    exported = [span.trace_id.hex() for span, _ in recorder.spans()]
    for span, headers in asked.items():
        parent = TraceContextTextMapPropagator().extract(headers)
        sampled = reference.should_sample(parent, int(traces[span], 16), "").decision.is_sampled()
        assert exported.count(traces[span]) == 2 * sampled, headers
    assert ("OTEL_TRACES_SAMPLER" in front.said()) == (sampler == "xray" or argument == "much")


def test_a_small_ratio_keeps_its_share_of_new_traces(serve, recorder):
    server = serve(f"--otlp={recorder.url}", OTEL_TRACES_SAMPLER="traceidratio", OTEL_TRACES_SAMPLER_ARG="0.05")
    ping(server, 2000)
    server.stop()
    assert 40 < len(recorder.spans()) < 170  # six standard deviations about 100


def test_a_sink_that_hangs_blocks_no_request_and_what_is_dropped_is_counted(serve, recorder, tmp_path):
    recorder.open.clear()
    server = serve(
        f"--otlp={recorder.url}", f"--telemetry-dir={tmp_path}", "--quiet", OTEL_EXPORTER_OTLP_TIMEOUT="600000"
    )
    eventually(lambda: recorder.arrived)
    ping(server, 5000)
    dropped = server.post(FLUSH)["dropped"]
    assert dropped > 900 and len([r for r in records(tmp_path) if r["name"] == "GET /health"]) + dropped in range(
        5000, 5003
    )
    assert f"anneal_telemetry_dropped_total {dropped}\n" in server.send("GET", "/metrics").text
    server.stop()
    assert records(tmp_path)[-1]["name"] == "stopped"


def test_a_file_that_hangs_stops_neither_flush_nor_shutdown(serve, tmp_path):
    os.mkfifo(tmp_path / "anneal.jsonl")  # which nobody reads
    server = serve(f"--telemetry-dir={tmp_path}")
    with server.begin(FLUSH, {}) as flush:
        assert server.run(server.kernel(DOUBLE), [1, 2]) == {"y": [2, 4]}
        server.process.terminate()
        assert b'"flushed":false' in flush.makefile("rb").read()


# ---- Weights & Biases ----


def history(recorder):
    """Its rows, each of which must come at its offset."""
    rows = []
    for body in recorder.bodies("/file_stream"):
        if part := body.get("files", {}).get("wandb-history.jsonl"):
            assert part["offset"] == len(rows)
            rows += map(json.loads, part["content"])
    return rows


def test_sigterm_sends_all_that_is_queued_and_then_finishes_the_run(serve, recorder):
    server = serve("--wandb=lab", WANDB_API_KEY=KEY, WANDB_BASE_URL=recorder.url)
    ping(server, 300)
    server.stop()
    assert [span.name for span, _ in recorder.spans()].count("GET /health") == 300
    assert {(r["wandb.entity"], r["wandb.project"]) for _, r in recorder.spans()} == {("team", "lab")}
    assert {r["path"] for r in recorder.sent_to("/v1/traces")} == {"/traces/otel/v1/traces"}
    rows = history(recorder)
    assert (rows[0]["event"], rows[-2]["requests_total"], rows[-1]["event"]) == ("started", 301, "stopped")
    assert json.loads(recorder.requests[-1]["body"]) == {"complete": True, "exitcode": 0}
    assert KEY.encode() not in b"".join(r["body"] for r in recorder.requests) + server.said().encode()


def test_after_a_run_is_finished_another_begins(serve, recorder):
    server = serve("--wandb=us/lab", WANDB_API_KEY=KEY, WANDB_BASE_URL=recorder.url)
    assert server.post(FLUSH, {"finish": True})["flushed"]
    assert "complete" in recorder.bodies("/file_stream")[-1] and history(recorder)[-1]["requests_total"] == 1
    server.stop()
    runs = [body["variables"]["name"] for body in recorder.bodies("/graphql")]
    assert len(set(runs)) == 2 and recorder.requests[-1]["path"] == f"/files/us/lab/{runs[1]}/file_stream"


@pytest.mark.parametrize("fault", ["no key", "offline", "unreachable", "refused", "hangs"])
def test_what_wandb_cannot_take_goes_to_the_local_sink(serve, recorder, tmp_path, fault):
    url = f"http://127.0.0.1:{free_port()}" if fault == "unreachable" else recorder.url
    recorder.status = 401 if fault == "refused" else None
    if fault == "hangs":
        recorder.open.clear()
    key, mode = "" if fault == "no key" else KEY, "offline" if fault == "offline" else ""
    server = serve("--wandb=lab", WANDB_API_KEY=key, WANDB_MODE=mode, WANDB_BASE_URL=url, ANNEAL_HOME=str(tmp_path))
    if fault == "no key":
        eventually(lambda: records(tmp_path))  # with no flush
    assert server.post(FLUSH) == {"flushed": fault == "offline", "dropped": 0}
    assert {r["kind"] for r in records(tmp_path)} == {"span", "metrics", "event"} and not recorder.requests
    assert f"records for W&B go to {tmp_path}" in server.said()
    recorder.open.set()


def naming(host, section="default"):
    return f"[{section}]\nbase_url = {host}\n"


# Files under the working folder, and variables. RIGHT and WRONG stand for two private servers.
PLACES = {
    "login": ({"home/.config/wandb/settings": naming("RIGHT")}, {}),
    "config folder": (
        {"home/etc/settings": naming("RIGHT/"), "home/.config/wandb/settings": naming("WRONG")},
        {"WANDB_CONFIG_DIR": "~/etc"},
    ),
    "workspace": ({"wandb/settings": naming("RIGHT"), "home/.config/wandb/settings": naming("WRONG")}, {}),
    "hidden workspace": ({".wandb/settings": naming("RIGHT"), "wandb/settings": naming("WRONG")}, {}),
    "moved runs": ({"wandb/settings": naming("RIGHT"), "runs/wandb/settings": naming("WRONG")}, {"WANDB_DIR": "runs"}),
    "variable": ({"wandb/settings": naming("WRONG")}, {"WANDB_BASE_URL": "RIGHT"}),
    "spelling": (
        {
            "wandb/settings": "; a\r\n[default]\r\nrun_notes = a\r\n  b\r\nBase_URL:RIGHT \r\n"
            + naming("WRONG", "other")
        },
        {},
    ),
    "inherited": ({"wandb/settings": naming("RIGHT", "DEFAULT") + "[default]\nmode = online\n"}, {}),
    "sagemaker": ({"secrets.env": "WANDB_BASE_URL=RIGHT\n"}, {"SM_TRAINING_ENV": "{}", "WANDB_BASE_URL": "WRONG"}),
    "not sagemaker": ({"secrets.env": "WANDB_BASE_URL=WRONG\n"}, {"WANDB_BASE_URL": "RIGHT"}),
}


@pytest.fixture
def settle(recorder, tmp_path, monkeypatch):
    """Writes files and gives variables. The recorder is also the proxy, so no other address is ever reached."""

    def place(files, variables):
        def fill(text):
            return text.replace("RIGHT", recorder.url).replace("WRONG", f"{recorder.url}/wrong")

        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(fill(text).encode())
        own = {"HOME": str(tmp_path / "home"), "ANNEAL_HOME": str(tmp_path), "WANDB_API_KEY": KEY}
        proxy = {"https_proxy": recorder.url, "http_proxy": recorder.url, "no_proxy": "127.0.0.1"}
        return own | proxy | {name: fill(value) for name, value in variables.items()}

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WANDB_CONFIG_DIR")
    return place


@pytest.mark.parametrize("place", PLACES)
def test_the_key_goes_to_the_host_that_wandb_would_use(serve, recorder, settle, place):
    serve("--wandb=lab", **settle(*PLACES[place])).stop()
    assert {request["path"].split("/")[1] for request in recorder.requests} == {"graphql", "files", "traces"}


@pytest.mark.heavy
@pytest.mark.parametrize("place", PLACES)
def test_the_real_client_finds_the_same_host(recorder, settle, monkeypatch, place):
    for name, value in settle(*PLACES[place]).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    from wandb.sdk.wandb_setup import _WandbSetup

    assert _WandbSetup(os.getpid()).settings.base_url == recorder.url


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"wandb/settings": "base_url = RIGHT\n"}, "settings cannot be read"),
        ({"wandb/settings/a folder": ""}, "wandb/settings"),
        ({"wandb/settings": naming("")}, "is not an http"),
        ({"wandb/settings": "[default]\nmode = offline\n"}, "says to send nothing"),
        ({"home/.config/wandb/settings": naming("RIGHT") + "mode = disabled\n"}, "says to send nothing"),
    ],
)
def test_nothing_is_sent_if_a_file_forbids_it_or_cannot_be_read(serve, recorder, settle, files, said):
    server = serve("--wandb=lab", **settle({"home/.config/wandb/settings": naming("RIGHT")} | files, {}))
    server.stop()
    assert not recorder.requests and said in server.said()


REAL_CLIENT = """
import wandb
quiet = dict(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, disable_git=True, console="off")
settings = wandb.Settings(**quiet)
with wandb.init(entity="us", project="lab", name="one", config={"role": "serve"}, settings=settings) as run:
    run.log({"event": "started"})
    run.log({"pending": 0})
"""


@pytest.mark.heavy
def test_our_requests_agree_with_the_real_clients(serve, tmp_path):
    def outline(recorder):
        upsert = next(r for r in recorder.sent_to("/graphql") if b'"UpsertBucket"' in r["body"])
        request, stream = json.loads(upsert["body"]), recorder.sent_to("/file_stream")
        variables, files = request["variables"], [body.get("files", {}) for body in recorder.bodies("/file_stream")]
        summary = [each["wandb-summary.json"] for each in files if "wandb-summary.json" in each][-1]
        ours = ["name", "project", "entity", "displayName", "config"]
        return {
            "keys": {r["headers"]["Authorization"] for r in [upsert, *stream]},
            "types": {r["headers"]["Content-Type"] for r in [upsert, *stream]},
            "declared": [re.search(rf"\${name}: (\w+)", request["query"])[1] for name in ours],
            "passed as": [re.search(rf"(\w+): ?\${name}\b", request["query"])[1] for name in ours],
            "values": [variables[name] for name in ours[1:4]] + [json.loads(variables["config"])["role"]],
            "paths": {r["path"].replace(variables["name"], "RUN") for r in stream},
            "rows": [(row["_step"], sorted(key for key in row if key[0] == "_")) for row in history(recorder)[:2]],
            "summary": (summary["offset"], len(summary["content"]), json.loads(summary["content"][0])["pending"]),
            "end": {key: recorder.bodies("/file_stream")[-1][key] for key in ("complete", "exitcode")},
        }

    real, own = Recorder(), Recorder()
    try:
        # The proxy keeps the client from every other address.
        alone = {
            "HOME": str(tmp_path),
            "WANDB_ERROR_REPORTING": "false",
            "HTTPS_PROXY": real.url,
            "HTTP_PROXY": real.url,
            "NO_PROXY": "127.0.0.1",
        }
        variables = alone | {"WANDB_API_KEY": KEY, "WANDB_BASE_URL": real.url}
        subprocess.run([sys.executable, "-c", REAL_CLIENT], cwd=tmp_path, env=variables, check=True, timeout=120)
        serve("--wandb=us/lab", WANDB_API_KEY=KEY, WANDB_BASE_URL=own.url, WANDB_NAME="one").stop()
        assert outline(own) == outline(real)
    finally:
        real.close(), own.close()
