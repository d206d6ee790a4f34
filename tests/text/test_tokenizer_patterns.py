"""Patterns that have no scanner, and so go to PCRE2, against the tokenizers library and its Oniguruma."""

import itertools
import json
import random
import subprocess
import sys

import pytest
from tokenizer_driver import (
    CHARACTERS,
    GPT2,
    LIMIT,
    QWEN35,
    SYMBOLS,
    UNSUPPORTED,
    assert_problem,
    assert_same_ids,
    driver,
    in_batches,
    random_texts,
)
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from support.folders import copy_folder, editing_json

LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CONTRACTION, SPACES = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
SYMBOL_RUN = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOL_RUN}|{SPACES}"
O200K = rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}|\p{{N}}{{1,3}}|{SYMBOL_RUN}|{SPACES}"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|"
    r"\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
DEEPSEEK3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)
QUANTIFIERS = [
    "?",
    "*",
    "+",
    "??",
    "*?",
    "+?",
    "?+",
    "*+",
    "++",
    "{2}",
    "{2}?",
    "{1,2}",
    "{1,2}?",
    "{1,2}+",
    "{,2}",
    "{2,}",
]
BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]


def split(pattern, behavior="isolated", invert=False):
    return pre_tokenizers.Split(Regex(pattern), behavior, invert)


REAL = {
    "o200k": [split(O200K)],
    "o200k, keeping the matches": [split(O200K, "removed", invert=True)],
    "tekken": [split(TEKKEN)],
    "cl100k": [split(CL100K)],
    "qwen3.5, in a group to avoid its scanner": [split(f"(?:{QWEN35})")],
    "deepseek-v3": [split(r"\p{N}{1,3}"), split("[一-龥぀-ゟ゠-ヿ]+"), split(DEEPSEEK3)],
    "deepseek-coder": [
        *map(split, ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-퟿]+"]),
        pre_tokenizers.Digits(individual_digits=True),
    ],
    "trailing spaces": [split(r"\s+$"), split(GPT2)],
    "digits in threes from the right": [split(r"\d{1,3}(?=(?:\d{3})*\b)"), split(O200K)],
    "empty matches": [split(r"\p{N}+"), split(r"(?=(\d{3})+(?!\d))")],
    "bloom": [split(r" ?[^(\s|[.,!?…。，、।۔،])]+")],
    "a string": [pre_tokenizers.Split(" ", "merged_with_previous")],
    "no split": [],
}


@pytest.fixture
def drive(build, tmp_path):
    return driver(build, tmp_path)


def tokenizer_of(splits, texts=(), use_regex=False):
    """Each piece that the library cuts from the texts is one token, so that any other cut gives other ids.

    Two bytes of ASCII merge, since joining pieces of one byte would otherwise go unseen.
    """
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    stages = pre_tokenizers.Sequence([*splits, byte_level])
    pieces = [piece for text in texts for piece, _ in stages.pre_tokenize_str(text)]
    letters = sorted({SYMBOLS[ord(c)] for text in texts for c in text if c.isascii()})
    merges = list(itertools.product(letters, repeat=2))
    tokens = dict.fromkeys([*SYMBOLS.values(), *map("".join, merges), *pieces])
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges, ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = stages, decoders.ByteLevel()
    return tokenizer


def assert_same_pieces(drive, splits, texts, use_regex=False):
    assert_same_ids(drive, tokenizer_of(splits, texts, use_regex), texts)


@pytest.mark.parametrize("name", REAL)
def test_real_patterns(drive, name):
    assert_same_pieces(drive, REAL[name], random_texts(11, 1500))


def test_byte_level_may_cut_the_pieces_again(drive):
    assert_same_pieces(drive, [split(r"\p{P}")], random_texts(12, 300), use_regex=True)


@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_behaviors(drive, behavior, invert):
    texts = ["".join(letters) for length in range(6) for letters in itertools.product("-.é", repeat=length)]
    for pattern in [Regex("-"), Regex("-*"), Regex("(?=é)|-"), Regex(GPT2), "-."]:
        assert_same_pieces(drive, [pre_tokenizers.Split(pattern, behavior, invert)], texts)


def random_pattern(rng, depth=0):
    def item():
        if rng.random() < 0.15:
            return rng.choice(["^", "$", r"\b", r"\B", r"\A", r"\z", r"\Z", "(?=a)", r"(?!\s)", "(?<=b)", "(?<![a1])"])
        atom = rng.choice([*"ab1.é ]}", r"\s", r"\S", r"\w", r"\W", r"\d", r"\P{L}", r"\p{^Ll}", r"\v", r"\x61", r"\n"])
        if rng.random() < 0.3:
            atom = rng.choice(
                ["[ab]", "[^a]", r"[a-c-\s]", r"[^\w[\-\]]]", r"[\u00e9-]", "(?i:k|[a-s])", r"[\x{17F}^]"]
            )
        if depth < 2 and rng.random() < 0.2:
            atom = rng.choice(["(", "(?:", "(?>"]) + "a" + random_pattern(rng, depth + 1).replace("|", "|b") + ")"
        return atom + (rng.choice(QUANTIFIERS) if rng.random() < 0.6 else "")

    return "|".join("".join(item() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))


@pytest.mark.heavy
def test_random_patterns(drive):
    rng = random.Random(13)
    alphabet = "aaabb1 \n\r\v-]}éÉKſ\u212a²\u0301\u180e\u2028"
    for _ in range(300):
        pattern = random_pattern(rng)
        print(pattern)
        texts = ["".join(rng.choices(alphabet, k=rng.randrange(12))) for _ in range(60)]
        assert_same_pieces(drive, [split(pattern, rng.choice(BEHAVIORS))], texts)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "members",
    [
        r"\s \w [\w] \d \p{L} \p{Lu} \p{Ll} \p{M} \p{N} \p{P} \p{S} (?i:[a-z])",
        pytest.param(
            r"\S \W . \p{Lt} \p{Lm} \p{Lo} \p{Me} \p{Nl} \p{No} \p{Z} \p{Cc} \p{Cf} \p{Co} "
            r"\p{Pc} \p{Pd} \p{Ps} \p{Pe} \p{Pi} \p{Pf} \p{Po} \p{Sm} \p{Sc} \p{Sk} \p{So}",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["usual", "others"],
)
def test_every_character_is_in_the_same_sets(drive, members):
    texts = in_batches(CHARACTERS)
    for each in members.split():
        print(each)
        assert_same_ids(drive, tokenizer_of([split(f"{each}+", "removed", invert=True)]), texts)


@pytest.mark.parametrize("name", ["o200k", "deepseek-v3"])
def test_real_patterns_take_linear_time(drive, name):
    """The budget is linear in the text, so anything worse would be an error at this size."""
    size = 100_000
    texts = ["a" * size, "A" * size, "中" + "A" * size, " " * size + "x", " \n" * size, "1" * size, "a." * size]
    assert_same_pieces(drive, REAL[name], texts)


@pytest.mark.parametrize(
    ("pattern", "text", "phrase"),
    [
        ("(a+)+b", "a" * 60, "backtracks too much"),
        ("(?:a|a)" * 40 + "b", "a" * 60, "backtracks too much"),
        (r"\s+$", " " * 100_000 + "x", "backtracks too much"),
        ("a*+b|a", "a" * 100_000, "backtracks too much"),
        ("(?:a|b)+", "a" * 2_000_000, "heap limit"),
    ],
    ids=["nested", "ambiguous", "quadratic", "quadratic without backtracking", "deep"],
)
def test_a_pathological_pattern_is_an_error(drive, pattern, text, phrase):
    tokenizer = tokenizer_of([split(pattern)], ["ab "])
    _, [failed, later] = drive(tokenizer, [("encode", text), ("encode", "ab ")])
    assert failed["code"] == LIMIT and "the tokenizer's pattern" in failed["message"] and phrase in failed["message"]
    assert later == tokenizer.encode("ab ").ids


@pytest.mark.skipif(sys.platform != "linux", reason="needs the linker's --wrap")
@pytest.mark.parametrize("task", ["validate", "generate"])
def test_a_failed_allocation_in_pcre2_is_reported_and_leaves_nothing(build, tiny, tmp_path, task):
    def allocations(folder):
        done = subprocess.run([build / "tests/api/drive_fail", folder, task], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout)

    folder = copy_folder(tiny, tmp_path / "model")
    with editing_json(folder / "tokenizer.json") as file:
        pattern = file["pre_tokenizer"]["pretokenizers"][0]["pattern"]
        pattern["Regex"] = f"(?:{pattern['Regex']})"
    assert allocations(folder) > allocations(tiny)


@pytest.mark.threads
def test_threads_share_a_pattern(drive):
    text = "".join(random_texts(14, 1000))
    tokenizer = tokenizer_of(REAL["deepseek-v3"], [text])
    assert drive(tokenizer, [("threads", text)])[1] == [[tokenizer.encode(text).ids] * 4]


@pytest.mark.parametrize(
    ("pattern", "phrase"),
    [
        (r"a\p{Han}+", r'a property other than a general category at byte 1, "\p{Han}"'),
        (r"\pL", "without braces"),
        (r"[\p{L}&&[^a]]", "an intersection"),
        ("[[:alpha:]]", "POSIX"),
        (r"[^\S\n]", "a negated set inside a class"),
        ("[]a]", "an empty class"),
        ("[a", "a class with no end"),
        ("[a-[b]]", "a range with no end"),
        ("[b-a]", "PCRE2 refuses it: range out of order"),
        (r"(a)\1", r'the escape at byte 3, "\1"'),
        (r"\h", "the escape"),
        (r"\xE9", "the escape"),
        ("a\\", "the escape"),
        ("(?m:.)", 'the kind of group at byte 0, "(?m"'),
        ("a(?i)b|c", "the kind of group"),
        ("(*UTF)a", "a quantifier of nothing"),
        ("(a", "a group with no end"),
        ("a)", "closes nothing"),
        ("(" * 17, "nesting so deep"),
        ("[" * 17, "nesting so deep"),
        ("a{x}", "no quantifier"),
        ("a{1025}", "a count above 1024"),
        ("(?i:'st)", "a ligature"),
        ("(?i:é)", "beyond ASCII"),
        ("(?i:[^a])", "a negated class"),
        (r"(?i:\p{Lu})", "a named set"),
        ("(?<=a+)b", "PCRE2 refuses it"),
    ],
)
def test_what_could_match_otherwise_is_refused_by_name(drive, pattern, phrase):
    file = json.loads(tokenizer_of([split("a")]).to_str())
    file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern
    assert_problem(drive(file)[0], UNSUPPORTED, "pre_tokenizer Split", phrase)
