"""Who may call, the settings, and what the server says about itself."""

import json
import os
import re
import subprocess

import pytest

from support.cache import ROOT
from support.serving import DOUBLE

PUBLIC = "https://mac.example.ts.net"


def refusal(anneal, *options, status=2, **variables):
    variables = os.environ | {"ANNEAL_PORT": "0"} | variables
    done = subprocess.run([anneal, "serve", *options], env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stderr


def test_it_listens_on_loopback_unless_it_has_a_key_or_is_told(anneal, serve):
    assert serve().figure("settings.host") == "127.0.0.1"
    for host in ("0.0.0.0", "::"):
        assert "--api-key" in refusal(anneal, f"--host={host}")
    assert "--api-key" in refusal(anneal, ANNEAL_HOST="0.0.0.0", ANNEAL_ALLOW_UNAUTHENTICATED="0")
    assert "--api-key" in refusal(anneal, ANE_PUBLIC_ENDPOINT=PUBLIC)
    serve(f"--public-endpoint={PUBLIC}", "--api-key=k").get("/models", status=401)
    serve("--host=0.0.0.0", "--allow-unauthenticated").get("/models")
    serve("--host=0.0.0.0", "--api-key=k").get("/models", status=401)


def test_bad_settings_stop_it_from_starting(anneal, server):
    assert "API key" in refusal(anneal, ANNEAL_API_KEY="")
    assert "ANNEAL_MAX_PENDING 'many'" in refusal(anneal, ANNEAL_MAX_PENDING="many")
    assert "--max-pending '0'" in refusal(anneal, "--max-pending=0")
    assert "ANE_PUBLIC_ENDPOINT" in refusal(anneal, ANE_PUBLIC_ENDPOINT="mac.example.ts.net")
    assert "no backend named" in refusal(anneal, "--backend=gpu")
    assert f"cannot listen on 127.0.0.1:{server.port}" in refusal(anneal, f"--port={server.port}", status=1)


def test_every_route_but_health_and_the_schema_needs_the_key(serve):
    server, open_paths = serve(ANNEAL_API_KEY="s3cret"), set()
    for path, operations in server.document["paths"].items():
        for method, operation in operations.items():
            needed = server.send(method.upper(), path.format(id="a", name="a", version=1, file="a")).status_code == 401
            assert needed == ("security" in operation)
            open_paths |= set() if needed else {path}
    assert open_paths == {"/", "/console/{file}", "/health", "/openapi.json", "/v2/health/live", "/v2/health/ready"}
    for wrong in ["Bearer s3cre", "Bearer s3crets3cret", "Bearer S3CRET", "Bearer", "Basic s3cret", "s3cret"]:
        server.get("/models", headers={"Authorization": wrong}, status=401)
    for headers in [{"Authorization": "Bearer s3cret"}, {"authorization": "bearer  s3cret"}, {"x-api-key": "s3cret"}]:
        assert "s3cret" not in json.dumps(server.get("/v1/resources", headers=headers)) + server.said()


def test_web_pages_are_kept_out_but_the_public_address_is_not(serve):
    server = serve(
        "--allowed-hosts=one.example, two.example", "--allow-unauthenticated", ANE_PUBLIC_ENDPOINT=f"{PUBLIC}/anneal"
    )
    for host in ["localhost", "LOCALHOST.:1", "127.0.0.1:9", "[::1]:9", "mac.example.ts.net", "two.example:80"]:
        server.get("/models", headers={"Host": host})
    for host in [
        "page.example",
        "localhost.page.example",
        "127.0.0.1.page.example",
        "example.ts.net",
        "one",
        "x" * 300,
    ]:
        assert "ANE_PUBLIC_ENDPOINT" in server.get("/models", headers={"Host": host}, status=403)["message"]
    for origin in [server.url, PUBLIC, f"{PUBLIC}:443"]:
        server.post("/raw/kernels", {"mil": DOUBLE}, headers={"Origin": origin})
    for origin in [
        "https://page.example",
        "null",
        "",
        "http://127.0.0.1:1",
        f"{PUBLIC}:444",
        f"{PUBLIC}.page.example",
        "http://mac.example.ts.net",
    ]:
        server.post("/raw/kernels", {"mil": DOUBLE}, headers={"Origin": origin}, status=403)
    assert server.figure("leases.total") == 3
    assert server.get("/v1/resources")["public_endpoint"] == f"{PUBLIC}/anneal"


def test_resources_gives_the_real_settings_from_options_or_variables(anneal, serve):
    usual = serve().get("/v1/resources", headers={"X-Forwarded-Host": "guess.example"})
    assert (usual["public_endpoint"], usual["limits"]["keep_submissions"], usual["limits"]["submission_ttl"]) == (
        None,
        100,
        300,
    )
    assert all(backend["available"] != bool(backend["reason"]) for backend in usual["backends"])
    assert 1 << 20 < usual["memory"]["resident_bytes"] < usual["memory"]["machine_bytes"]
    chosen = {name: 501 + i for i, name in enumerate(usual["limits"])}
    assert (
        serve(*(f"--{name.replace('_', '-')}={n}" for name, n in chosen.items())).get("/v1/resources")["limits"]
        == chosen
    )
    variables = {f"ANNEAL_{name.upper()}": str(n) for name, n in chosen.items()}
    found = serve("--max-pending=7", ANNEAL_THREADS="3", ANNEAL_BACKEND="ane,cpu", **variables).get("/v1/resources")
    assert (found["limits"], found["settings"]["threads"], found["settings"]["backend"]) == (
        chosen | {"max_pending": 7},
        3,
        "ane,cpu",
    )


def test_the_backends_are_looked_up_once(serve, tmp_path):
    server = serve(ANNEAL_HOME=str(tmp_path), ANNEAL_MLX_PLUGIN=str(tmp_path / "plugin.so"))
    before = server.get("/v1/resources")["backends"]
    (tmp_path / "plugin.so").write_text("it would now fail in another way")
    reason = next(backend["reason"] for backend in before if backend["name"] == "mlx")
    assert reason in server.post("/raw/kernels", {"mil": DOUBLE, "backend": "mlx"}, status=503)["message"]


def web(proxy):
    return {"TCP": {"443": {"HTTPS": True}}, "Web": {"h.x.ts.net:443": {"Handlers": {"/": {"Proxy": proxy}}}}}


@pytest.mark.parametrize(
    ("state", "config", "served", "funnel"),
    [
        ("Running", web("http://127.0.0.1:PORT"), True, False),
        ("Running", web("PORT") | {"AllowFunnel": {"h.x.ts.net:443": True}}, True, True),
        (
            "Running",
            web("https+insecure://localhost:PORT/api") | {"AllowFunnel": {"h.x.ts.net:8443": True}},
            True,
            False,
        ),
        ("Running", {"Foreground": {"abc": web("localhost:PORT")}}, True, False),
        ("Running", {"Services": {"svc:a": {"TCP": {"80": {"TCPForward": "127.0.0.1:PORT"}}}}}, True, False),
        ("Running", web("http://127.0.0.1:1"), False, False),
        ("Running", web("http://192.0.2.1:PORT"), False, False),
        ("Running", web("unix:/run/PORT"), False, False),
        ("Running", None, False, False),
        ("Stopped", web("PORT"), False, False),
        (None, web("PORT"), None, None),
    ],
)
def test_tailscale_is_read_from_its_status(serve, tmp_path, state, config, served, funnel):
    """The command only prints answers of the documented shapes: a real one needs an account."""
    (tmp_path / "tailscale").write_text(f'#!/bin/sh\n[ "$TAILSCALE_BE_CLI" = 1 ] && cat "{tmp_path}/$*"\n')
    (tmp_path / "tailscale").chmod(0o755)
    server = serve(PATH=f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "status --json").write_text(json.dumps({"BackendState": state}) if state else "not JSON")
    (tmp_path / "serve status --json").write_text(json.dumps(config).replace("PORT", str(server.port)))
    found = server.get("/v1/resources")
    assert (found["tailscale"]["serves_this_port"], found["tailscale"]["funnel"], found["public_endpoint"]) == (
        served,
        funnel,
        None,
    )
    assert (found["tailscale"]["reason"] is None) == bool(served)


def test_the_manual_takes_a_reader_from_a_file_to_a_result(server, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/compute-api.md").read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "anneal serve" not in block).replace(
        "http://127.0.0.1:8080", server.url
    )
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0 and '"error"' not in done.stdout, done.stderr + done.stdout
    assert '"values":[3,5,7,9]' in done.stdout and '"values":[7,11,15,19]' in done.stdout
