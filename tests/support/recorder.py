"""An HTTP server on loopback that keeps what it is sent, and answers as W&B and an OTLP collector do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def graphql(request):
    name, variables = request.get("operationName"), request.get("variables") or {}
    project = {"name": variables.get("project"), "entity": {"name": variables.get("entity") or "team"}}
    return {
        "UpsertBucket": {"upsertBucket": {"bucket": {"id": "1", "name": variables.get("name"), "project": project}}},
        "Viewer": {"viewer": {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}, "flags": "{}"}},
        "ServerFeaturesQuery": {"serverInfo": {"features": []}},
        "RunStoppedStatus": {"project": {"run": {"stopped": False}}},
        "CreateRunFiles": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}},
    }.get(name, {})


def attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Recorder(ThreadingHTTPServer):
    """It answers with `status` if that is set, and hangs while `open` is clear. Spans get `verdict`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests, self.status, self.arrived = f"http://127.0.0.1:{self.server_port}", [], None, 0
        self.verdict = b""
        self.open = threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A sender may give up."""

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()

    def sent_to(self, ending):
        return [request for request in self.requests if request["path"].endswith(ending)]

    def bodies(self, ending):
        return [json.loads(request["body"]) for request in self.sent_to(ending)]

    def spans(self):
        """Each with its resource's attributes."""
        return [
            (span, attributes(group.resource.attributes))
            for request in self.sent_to("/v1/traces")
            for group in ExportTraceServiceRequest.FromString(request["body"]).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.arrived += 1
        self.server.open.wait()
        known = self.path.endswith(("/graphql", "/file_stream", "/v1/traces"))
        status = self.server.status or (200 if known else 404)
        if status == 200:
            self.server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        reply = json.dumps({"data": graphql(json.loads(body))} if self.path == "/graphql" else {}).encode()
        if self.path.endswith("/v1/traces"):
            reply = self.server.verdict
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def do_CONNECT(self):
        """As a proxy, it notes the address and lets nothing through."""
        self.server.requests.append({"path": self.path, "headers": self.headers, "body": b""})
        self.send_error(403)

    def log_message(self, *_):
        pass
