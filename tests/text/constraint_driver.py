"""The constraint and the reply's parser as Python calls, through drive_constraint."""

import json
import subprocess
from contextlib import contextmanager

from tokenizers import Tokenizer

from support.folders import BYTE_SYMBOLS


class Constraint:
    def __init__(self, process, folder):
        self.process, self.tokenizer = process, Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.byte_ids = [self.tokenizer.token_to_id(BYTE_SYMBOLS[byte]) for byte in range(256)]
        self.closers = [*self.spell('""}}]],,:1'), self.tokenizer.token_to_id("<|im_end|>")]

    def spell(self, text):
        """A token for each byte."""
        return [self.byte_ids[byte] for byte in (text.encode() if isinstance(text, str) else text)]

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def attempt(self, schema=None, **job):
        text = schema if schema is None or isinstance(schema, str) else json.dumps(schema)
        print(json.dumps({"schema": text, **job}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the driver died on {text}"
        return json.loads(line)

    def __call__(self, schema=None, **job):
        answer = self.attempt(schema, **job)
        assert "runs" in answer, (answer, schema)
        return answer["runs"]

    def takes(self, schema, texts):
        return [run["refused_at"] < 0 and run["may_end"] for run in self(schema, feeds=[*map(self.spell, texts)])]

    def walk(self, schema, count, steps=400, **job):
        """The random replies that reached an end. None may meet a dead one."""
        runs = self(schema, walks=count, closers=self.closers, steps=steps, **job)
        assert all(run["refused_at"] < 0 for run in runs), (schema, runs)
        return [run for run in runs if run["may_end"]]


@contextmanager
def constraint_on(build, folder):
    command = [build / "tests/text/drive_constraint", folder / "tokenizer.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Constraint(process, folder)
    assert process.returncode == 0
