"""A Hugging Face hub on the loopback interface, as faithful as both clients need.

Like the real one it sends small files through a relative redirect, and weights through a redirect to a storage server,
here another port. A test changes its behaviour with `intercept`.
"""

import hashlib
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

NAME = "acme/tiny-1.0"


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    storage: bool

    @property
    def file(self) -> str:
        return self.path.split("?")[0].rsplit("/", 1)[1]


@dataclass
class Reply:
    status: int
    headers: dict[str, object] = field(default_factory=dict)  # a Content-Length of None is left out
    body: bytes = b""
    cut: int | None = None  # the connection drops after this many bytes


def tag(file: str, content: bytes) -> str:
    if file.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def refusal(status: int, code: str) -> Reply:
    return Reply(status, {"X-Error-Code": code})


class Hub:
    def __init__(self, tls: ssl.SSLContext | None = None):
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        self.intercept: Callable[[Request, Reply], Reply | None] = lambda request, reply: None
        self.servers = [self.start(storage, tls) for storage in (False, True)]
        self.url, self.storage_url = (f"http{'s' if tls else ''}://127.0.0.1:{s.server_port}" for s in self.servers)

    def publish(self, folder: Path, revision: str = "main") -> str:
        files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit], self.refs[revision] = files, commit
        return commit

    def downloads(self) -> list[str]:
        """The files whose content was asked for, in order."""
        return [r.file for r in self.requests if r.method == "GET" and "/resolve/" not in r.path]

    def answer(self, request: Request) -> Reply:
        _, owner, model, route, revision, file = map(unquote, request.path.split("?")[0].split("/"))
        commit = self.refs.get(revision, revision)
        if f"{owner}/{model}" != NAME:
            return Reply(401, {"X-Error-Message": "Invalid username or password."})
        if commit not in self.commits:
            return refusal(404, "RevisionNotFound")
        content = self.commits[commit].get(file)
        if content is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        described = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{tag(file, content)}"'}
        location = f"/{NAME}/content/{commit}/{file}?signature=a%2Fb"
        if route == "resolve" and file.endswith(".safetensors"):
            return Reply(302, described | {"X-Linked-Size": len(content), "Location": self.storage_url + location})
        if route == "resolve":
            return Reply(307, described | {"Location": location}, b"Redirecting")
        headers = {} if request.storage else {"X-Repo-Commit": commit, "ETag": f'W/"{tag(file, content)}"'}
        if "Range" not in request.headers:
            return Reply(200, headers, content)
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(content):
            return Reply(416)
        span = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return Reply(206, headers | {"Content-Range": span}, content[start:])

    def start(self, storage: bool, tls: ssl.SSLContext | None) -> ThreadingHTTPServer:
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                request = Request(self.command, self.path, self.headers, storage)
                hub.requests.append(request)
                reply = hub.answer(request)
                reply = hub.intercept(request, reply) or reply
                self.send_response(reply.status)
                for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                    if value is not None:
                        self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(reply.body[: reply.cut])

            do_HEAD = do_GET

            def log_message(self, *arguments: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    def close(self) -> None:
        for server in self.servers:
            server.shutdown()
            server.server_close()
