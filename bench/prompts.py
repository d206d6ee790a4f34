"""Reads prompts.toml and writes its conversations in ChatML, so that every engine is given the same tokens."""

import itertools
import tomllib
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".toml")


@dataclass(frozen=True)
class Prompt:
    name: str
    text: str
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()

    def is_done_by(self, reply: str) -> bool:
        return all(part in reply for part in self.has) and not any(part in reply for part in self.lacks)


def chatml(turns: list[str], system: str = "You are a helpful assistant.") -> str:
    """`turns` alternate between the user and the assistant, and end with the user."""
    messages = [("system", system), *zip(itertools.cycle(("user", "assistant")), turns)]
    written = "".join(f"<|im_start|>{role}\n{text.strip()}<|im_end|>\n" for role, text in messages)
    return written + "<|im_start|>assistant\n"


def editing_prompts() -> list[Prompt]:
    return [
        Prompt(
            case["name"],
            chatml([*task["examples"], case["text"]], task["system"]),
            tuple(case["has"]),
            tuple(case.get("lacks", ())),
        )
        for task in tomllib.loads(SOURCE.read_text())["editing"]
        for case in task["cases"]
    ]


def chat_prompts() -> list[Prompt]:
    return [Prompt(name, chatml([text])) for name, text in tomllib.loads(SOURCE.read_text())["chat"].items()]
