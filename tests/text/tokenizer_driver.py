"""Talks to drive_tokenizer, and makes text that is hard to cut into pieces."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer

WARNING, INVALID, UNSUPPORTED, NOT_FOUND, LIMIT = 0, 1, 2, 3, 7

QWEN2 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3 = QWEN2.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
QWEN35 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

FRAGMENTS = [
    [
        "the",
        " quick",
        "Brown",
        " FOX",
        "naïve",
        "Привет",
        "你好",
        "世界",
        "こんにちは",
        "한국어",
        "مرحبا",
        "हिन्दी",
        "น้ำ",
    ],
    ["'", "'s", "'S", "'ſ", "'t", "'re", "'rE", "'ve", "'m", "'ll", "'Ll", "'l", "'d", "’s"],
    [
        " ",
        " ",
        "  ",
        "\t",
        "\n",
        "\r\n",
        "\r",
        "\v",
        "\f",
        "\x85",
        "\xa0",
        "\u2003",
        "\u2028",
        "\u3000",
        "\x1c",
        "\u200b",
    ],
    ["camelCase", "XMLHttp", "ǅ", "ʰ", "ß", "İ", "ﬆ", "カナ", "/", "_", "+", "€", "\u180e", "\ua7cb", "\U0001fae9"],
    ["1", "23", "4567", "٣", "½", "Ⅷ", "²", "３", "\U00010d40", "\U00011de0"],
    [".", ",", "!?", "--", '"', "\\", "$", "。", "😀", "👩‍👧", "\0", "\x04", "\x7f", "\xad", "\ufeff", "\U00050000"],
    ["e", "\u0301", "\u0323", "\u0308", "\u0344", "\u0345", "\u212a", "\u1fbe", "\u0958", "\u0f73", "\u09c7", "\u09be"],
    ["\u1100", "\u1161", "\u11a7", "\u11a8", "가", "\u07fd", "\U00011935\U00011930", "\U0002ebf0", "\U0001d15e"],
    ["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<think>", "<|im_", "<", "|>", "<a>", "<a><b>", "a><"],
]
CHARACTERS = [chr(point) for point in [*range(0xD800), *range(0xE000, 0x323B0), *range(0xE0000, 0xE0200), 0x10FFFF]]
SYMBOLS = {byte: chr(byte) for byte in range(256)} | {
    byte: chr(0x100 + i) for i, byte in enumerate([*range(33), *range(127, 161), 173])
}


def random_texts(seed, count):
    rng = random.Random(seed)

    def fragment():
        return rng.choice(CHARACTERS if rng.random() < 0.1 else rng.choice(FRAGMENTS))

    return ["".join(fragment() for _ in range(rng.randrange(30))) for _ in range(count)]


def driver(build, tmp_path):
    """Loads a file, given as a path, bytes, a dict or a Tokenizer. Gives the load's report and the answers."""

    def run(source, requests=()):
        if isinstance(source, Tokenizer):
            source = source.to_str().encode()
        if isinstance(source, dict):
            source = json.dumps(source).encode()
        if isinstance(source, bytes):
            (tmp_path / "tokenizer.json").write_bytes(source)
            source = tmp_path / "tokenizer.json"
        requests = [(verb, text.encode() if isinstance(text, str) else text) for verb, text in requests]
        script = b"".join(b"%s %d\n%s" % (verb.encode(), len(text), text) for verb, text in requests)
        command = [build / "tests/text/drive_tokenizer", source]
        output = subprocess.run(command, input=script, stdout=subprocess.PIPE, check=True, timeout=120).stdout
        report, *answers = map(json.loads, output.splitlines())
        assert len(answers) == len(requests), report
        return report, answers

    return run


def assert_same_ids(drive, source, texts, reference=None):
    reference = reference or (Tokenizer.from_file(str(source)) if isinstance(source, Path) else source)
    _, answers = drive(source, [("raw", text) for text in texts])
    for text, ids, expected in zip(texts, answers, reference.encode_batch_fast(texts), strict=True):
        if ids != expected.ids:
            pytest.fail(f"{text[:200]!a}: {ids[:100]}, expected {expected.ids[:100]}")


def in_batches(texts):
    return ["".join(texts[i : i + 256]) for i in range(0, len(texts), 256)]


def assert_problem(report, code, *phrases):
    assert ("size" in report) == (code == WARNING)
    assert {file for _, file, _ in report["problems"]} == {"tokenizer.json"}
    assert any(found == code and all(p in message for p in phrases) for found, _, message in report["problems"]), report
