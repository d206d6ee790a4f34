"""anneal run on a terminal."""

import json
import signal
from contextlib import contextmanager

import pexpect
import pytest
from tokenizers import Tokenizer

from cli.command import offline
from support.folders import copy_folder, editing_json

ONLY_A = ["--logit-bias", "97=1000"]
UP, LEFT, BACKSPACE, CTRL_A, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x7f", "\x01", "\x03", "\x04"


@contextmanager
def chatting(anneal, model, *options):
    """Gives the terminal at its first prompt, and checks that Ctrl-D then leaves cleanly."""
    terminal = pexpect.spawn(
        str(anneal),
        ["run", str(model), *map(str, options)],
        env=offline() | {"TERM": "xterm", "LC_ALL": "C"},
        encoding="utf-8",
        timeout=60,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with terminal:
        terminal.delaybeforesend = None
        terminal.expect_exact("> ")
        yield terminal
        terminal.send(CTRL_D)
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0, terminal.before


def say(terminal, keys):
    """What is shown between the typed line and the next prompt."""
    terminal.send(keys + "\r")
    terminal.expect_exact("\x1b[?2004l")
    terminal.expect_exact("\x1b[?2004h")
    shown = terminal.before
    terminal.expect_exact("> ")
    return shown


def result(terminal, keys):
    return json.loads(say(terminal, keys).splitlines()[-1])


def prompt_length(folder, *turns):
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns) + "<|im_start|>assistant\n"
    return len(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)


def test_turns_add_up_until_reset(anneal, tiny):
    opening = [("system", "Be brief."), ("user", "one")]
    with chatting(anneal, tiny, "--system", "Be brief.", *ONLY_A, "--max-tokens", 2, "--json") as terminal:
        assert say(terminal, "") == ""
        assert result(terminal, "one")["usage"]["prompt_tokens"] == prompt_length(tiny, *opening)
        second = result(terminal, "two")["usage"]
        assert second["prompt_tokens"] == prompt_length(tiny, *opening, ("assistant", "aa"), ("user", "two"))
        assert second["cached_tokens"] >= prompt_length(tiny, *opening)
        assert "forgotten" in say(terminal, "/reset")
        assert result(terminal, "one")["usage"]["prompt_tokens"] == prompt_length(tiny, *opening)


def test_editing_history_and_pasting(anneal, tiny):
    """With --raw each line stands alone, and equal log-probabilities mean equal text."""
    with chatting(anneal, tiny, "--raw", "--max-tokens", 1, "--logprobs", 1, "--json") as terminal:
        typed = result(terminal, "é世 xyz")
        assert typed["usage"]["prompt_tokens"] == len("é世 xyz".encode())
        assert result(terminal, f"世 xz界{BACKSPACE}{LEFT}y{CTRL_A}é")["logprobs"] == typed["logprobs"]
        assert result(terminal, UP)["logprobs"] == typed["logprobs"]
        assert result(terminal, "\x1b[200~x\ry\té\x1b[201~z")["usage"]["prompt_tokens"] == len("x\ny\téz".encode())


def test_ctrl_c_at_the_prompt_drops_the_line(anneal, tiny):
    with chatting(anneal, tiny, "--raw", "--max-tokens", 1, "--json") as terminal:
        terminal.send("unwanted" + CTRL_C)
        terminal.expect_exact("^C")
        terminal.expect_exact("> ")
        assert result(terminal, "x")["usage"]["prompt_tokens"] == 1


def test_a_stray_interrupt_does_not_end_the_chat(anneal, tiny):
    with chatting(anneal, tiny, "--raw", "--max-tokens", 1, "--json") as terminal:
        terminal.kill(signal.SIGINT)
        terminal.send("x\r")
        terminal.expect_exact('"prompt_tokens": 1,')
        terminal.expect_exact("> ")


@pytest.mark.threads
def test_ctrl_c_stops_the_reply_and_not_the_program(anneal, tiny, tmp_path):
    folder = copy_folder(tiny, tmp_path / "long")
    with editing_json(folder / "config.json") as config:
        config["max_position_embeddings"] = 32768
    with chatting(anneal, folder, *ONLY_A, "--no-draft") as terminal:
        for _ in range(2):
            terminal.send("go\r")
            terminal.expect_exact("aaaa")
            terminal.send(CTRL_C)
            terminal.expect_exact("the reply was cancelled")
            terminal.expect_exact("> ")


def test_a_refused_turn_leaves_the_chat_going(anneal, tiny):
    with chatting(anneal, tiny, "--system", "s", "--context", 64, "--max-tokens", 2, "--json") as terminal:
        assert "64" in say(terminal, "x" * 70)
        assert result(terminal, "x")["usage"]["prompt_tokens"] == prompt_length(tiny, ("system", "s"), ("user", "x"))


def test_a_reply_cannot_drive_the_terminal(anneal, tiny):
    with chatting(anneal, tiny, "--logit-bias", "27=1000", "--max-tokens", 2) as terminal:
        assert say(terminal, "hi").splitlines()[0] == "^[^["


@pytest.mark.heavy
def test_a_real_model_remembers_the_conversation(anneal, real_model):
    with chatting(anneal, real_model, "--temperature", 0, "--max-tokens", 48) as terminal:
        say(terminal, "My dog is called Biscuit.")
        assert "Biscuit" in say(terminal, "What is my dog called?")
