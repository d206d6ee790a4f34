"""The C API as Python calls, through drive_api."""

import json
import random
import re
import select
import subprocess
from enum import IntEnum

import pytest

PAGE = 128  # the CPU backend's positions in a page
PLAIN = {"threads": 1, "no_draft": True, "no_prefix_cache": True}
Code = IntEnum(
    "Code",
    "OK INVALID UNSUPPORTED NOT_FOUND IO NO_MEMORY TOO_LONG LIMIT UNAVAILABLE NOT_LOADED CANCELLED BACKEND",
    start=0,
)


class Client:
    def __init__(self, program, env=None):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with self.process as process:
            process.stdin.close()
            try:
                assert process.wait(60) == 0  # a sanitizer reports leaks and races here
            finally:
                process.kill()

    def attempt(self, op, **fields):
        print(json.dumps({"op": op, **fields}, default=str), file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], 300)[0], f"{op} never returned"
        line = self.process.stdout.readline()
        assert line, f"the driver died in {op}"
        return json.loads(line)

    def __call__(self, op, **fields):
        answer = self.attempt(op, **fields)
        assert answer["code"] == Code.OK, answer["message"]
        return answer

    def refusal(self, code, op, **fields):
        answer = self.attempt(op, **fields)
        assert Code(answer["code"]) == code, answer.get("message")
        return answer["message"]

    def threads(self, *lists):
        return self("threads", lists=lists)["answers"]

    def open_all(self, requests):
        for stream, request in enumerate(requests):
            self("open", stream=stream, **request)

    def finish(self, stream):
        self("read", stream=stream)
        return self("close", stream=stream)

    def together(self, requests):
        """One thread's batch."""
        self.open_all(requests)
        return [self.finish(stream) for stream in range(len(requests))]

    def alone(self, folder, requests, **options):
        """What each request gives with no speed-up and no neighbour."""
        self("load", folder=folder, **PLAIN | options)
        return [essence(self("generate", **request)) for request in requests]

    def limit_for(self, folder, pages, **options):
        """The memory limit that leaves a model with one thread this many pages, taken from a refusal."""
        self("load", folder=folder, threads=1)
        page = self("describe")["cache_bytes_per_token"] * PAGE
        least = int(
            re.search(
                r"needs (\d+) bytes",
                self.refusal(Code.NO_MEMORY, "load", folder=folder, threads=1, memory_limit=1, **options),
            )[1]
        )
        return least + pages * page


@pytest.fixture
def api(build):
    with Client(build / "tests/api/drive_api") as client:
        yield client


def call(op, **fields):
    return {"op": op, **fields}


def essence(result):
    """All that must not depend on how the work was done."""
    return {key: result[key] for key in ("tokens", "logprobs", "text", "reasoning", "finish", "completion_tokens")}


def letters(count, seed):
    """Ids that are letters in the tiny model."""
    return random.Random(seed).choices(range(ord("a"), ord("z") + 1), k=count)


def user(text):
    return [{"role": "user", "content": text}]
