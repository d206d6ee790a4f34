"""Help, wrong usage and exit statuses."""

import os
import re
import subprocess

import pytest

from cli.command import call
from support.cache import ROOT

COMMANDS = ["run", "validate", "inspect", "pull", "list", "tokenize", "bench"]


def test_version_is_the_headers(anneal):
    version = re.search(r'ANNEAL_VERSION "(.*)"', (ROOT / "include/anneal.h").read_text())[1]
    assert call(anneal, "--version") == (0, f"anneal {version}\n", "")


def test_help_lists_the_commands(anneal):
    asked, bare = call(anneal, "--help"), call(anneal)
    assert (asked.status, bare.status, bare.out) == (0, 2, "")
    assert bare.err == asked.out
    assert set(COMMANDS) <= set(re.findall(r"^  (\w+)  ", asked.out, re.M))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(anneal, command):
    shown = call(anneal, command, "--help")
    assert (shown.status, shown.err) == (0, "")
    assert shown.out.startswith(f"Usage: anneal {command}")
    options = set(re.findall(r"^  (--[a-z-]+)", shown.out, re.M))
    assert {"--json", "--help"} <= options
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/cli.md").read_text()))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("walk", "unknown command 'walk'"),
        ("run", "MODEL is missing"),
        ("run m two words", "unexpected argument 'words'"),
        ("list extra", "unexpected argument 'extra'"),
        ("run m hi --temp 0", "unknown option '--temp'"),
        ("run m hi -t 0", "unknown option '-t'"),
        ("run m hi --seed", "--seed needs a value"),
        ("run m hi --json=no", "expected no value"),
        ("run m hi --max-tokens 0", "from 1 to"),
        ("run m hi --max-tokens 4294967297", "from 1 to 2147483647"),
        ("run m hi --max-tokens 12x", "'12x'"),
        ("run m hi --max-tokens=", "whole number"),
        ("run m hi --seed 9223372036854775808", "to 9223372036854775807"),
        ("run m hi --temperature 0,7", "'0,7'"),
        ("run m hi --temperature nan", "expected a number"),
        ("run m hi --top-p 1.5", "from 0 to 1"),
        ("run m hi --json --logprobs 21", "from 0 to 20"),
        ("run m hi --logprobs 2", "needs --json"),
        ("run m hi --logit-bias 5", "such as 42=1.5"),
        ("run m hi --logit-bias 5=inf", "such as 42=1.5"),
        ("run m hi --stop=", "expected some text"),
        ("run m hi --weights int3", "exact, int8 or int4"),
        ("run m hi --memory-limit 2X", "such as 800M"),
        ("run m hi --raw --system s", "--system needs the chat template"),
        ("run m hi --raw --think", "--think needs the chat template"),
        ("run m hi --system a --system b", "--system is given twice with different values"),
        ("run m hi --threads=1 --raw --threads=1 --threads 2", "--threads is given twice"),
        ("mil port p --to ios16 --to ios18", "--to is given twice with different values, and takes only one"),
        ("run m", "the prompt is empty"),
        ("inspect m --ir --plan", "--ir and --plan cannot both be given"),
        ("inspect m --ir --json", "--json is for the summary"),
        ("inspect m --plan --backend mlx", "--backend can only be cpu"),
        ("inspect m --threads 2", "unknown option '--threads'"),
        ("tokenize m --think", "needs --chat"),
        ("bench m --prompt 0 --generate 0", "nothing to measure"),
        ("bench m --depth 8 --generate 0", "--depth applies to decoding"),
    ],
)
def test_wrong_usage_exits_with_2(anneal, arguments, complaint):
    outcome = call(anneal, *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert complaint in outcome.err


def test_the_same_value_twice_is_one_value(anneal, tiny):
    def prompt_tokens(*options):
        return call(anneal, "run", tiny, "hi", "--max-tokens=1", "--json", *options).json()["usage"]["prompt_tokens"]

    assert prompt_tokens("--system", "abc", "--json", "--system=abc") == prompt_tokens("--system=abc") > prompt_tokens()


def test_two_keys_are_refused_without_being_shown(anneal):
    outcome = call(anneal, "serve", "--port=0", "--api-key=first-secret", "--api-key=second-secret")
    assert outcome.status == 2
    assert "--api-key is given twice" in outcome.err and "secret" not in outcome.err


@pytest.mark.parametrize("command", ["run", "validate", "inspect", "tokenize", "bench"])
def test_a_missing_folder_exits_with_1(anneal, tmp_path, command):
    outcome = call(anneal, command, tmp_path / "absent", input="hi")
    assert (outcome.status, outcome.out) == (1, "")
    assert f"{tmp_path}/absent: no such folder" in outcome.err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_lost_result_is_a_failure(anneal, tiny):
    with open("/dev/full", "w") as full:
        done = subprocess.run([anneal, "run", tiny, "hi"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr
