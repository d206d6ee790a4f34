"""Talks to drive_chat."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

INVALID, UNSUPPORTED, LIMIT = 1, 2, 7
# The template under test may print nothing of this message, since it is empty.
NO_CONVERSATION = [{"role": "user", "content": ""}]


class Driver:
    def __init__(self, process: subprocess.Popen):
        self.process = process

    def render(self, template: str, request, variables=None, think=False) -> dict:
        job = {"template": template, "request": request, "variables": variables or {}, "think": think}
        self.process.stdin.write(json.dumps(job) + "\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, f"drive_chat ended with status {self.process.wait()}"
        return json.loads(line)

    def evaluate(self, template: str, **values) -> dict:
        """Renders a template on its own, with `values` as the caller's variables."""
        return self.render(template, {"messages": NO_CONVERSATION, "chat_template_kwargs": values})


def start(build: Path) -> Iterator[Driver]:
    program = build / "tests/text/drive_chat"
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield Driver(process)
    assert process.returncode == 0


def marked(answer: dict) -> str:
    """The prompt with «» round what is quoted."""
    assert "text" in answer, answer
    out, inside = bytearray(), False
    for byte, flag in zip(answer["text"].encode(), answer["quoted"], strict=True):
        if (flag == "1") != inside:
            inside = not inside
            out += ("«" if inside else "»").encode()
        out.append(byte)
    return out.decode() + ("»" if inside else "")
