"""Prints the manual page, from the program's own --help. Usage: manual.py ANNEAL > packaging/anneal.1"""

import re
import subprocess
import sys
from collections.abc import Iterator

ENDING = """.SH ENVIRONMENT
.TP
.B HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_HUB_OFFLINE, HF_ENDPOINT
As for Hugging Face's own tools, whose cache anneal shares.
.TP
.B ANNEAL_HOME
Where anneal keeps its settings and what it has learnt about this machine.
.TP
.B ANNEAL_WORKER_SECRET
What a worker and those who use it as a remote backend must share.
.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for wrong usage.
.SH SEE ALSO
The pages in share/doc/anneal/docs, under the same prefix as the program."""


def commands(anneal: str, *words: str) -> Iterator[tuple[str, str]]:
    """Each command that does something, with its help."""
    text = subprocess.run([anneal, *words, "--help"], check=True, capture_output=True, text=True).stdout
    if "\nCommands:\n" not in text:
        yield " ".join(words), text
        return
    for name in re.findall(r"^  (\w+)  ", text, re.MULTILINE):
        yield from commands(anneal, *words, name)


def options(text: str) -> list[tuple[str, str, str]]:
    """Name, value and meaning."""
    return re.findall(r"^  (--[a-z-]+) ?(\S*)\s+(.*)", text, re.MULTILINE)


def escaped(text: str) -> str:
    return re.sub(r"^([.'])", r"\\&\1", text.replace("\\", r"\e").replace("-", r"\-"), flags=re.MULTILINE)


def page(anneal: str) -> Iterator[str]:
    yield '.\\" Written by tools/manual.py.\n.TH ANNEAL 1\n.SH NAME'
    yield "anneal \\- run small language models and MIL programs"
    yield ".SH SYNOPSIS\n.B anneal\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH COMMANDS"
    for _, text in commands(anneal):
        usage, about, *_ = text.split("\n\n")
        yield f".SS {escaped(usage.removeprefix('Usage: '))}\n{escaped(about)}"
        for name, value, meaning in options(text):
            if name != "--help":
                yield (
                    f".TP\n\\fB{escaped(name)}\\fR"
                    + f" \\fI{escaped(value)}\\fR" * bool(value)
                    + f"\n{escaped(meaning)}"
                )
    yield ENDING


if __name__ == "__main__":
    print("\n".join(page(sys.argv[1])))
