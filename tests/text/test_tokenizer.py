"""The tokenizer against Hugging Face's tokenizers library, through drive_tokenizer.c."""

import json
import random
import unicodedata

import pytest
from tokenizer_driver import (
    CHARACTERS,
    GPT2,
    INVALID,
    LIMIT,
    LLAMA3,
    NOT_FOUND,
    QWEN2,
    QWEN35,
    SYMBOLS,
    UNSUPPORTED,
    WARNING,
    assert_problem,
    assert_same_ids,
    driver,
    in_batches,
    random_texts,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers


@pytest.fixture
def drive(build, tmp_path):
    return driver(build, tmp_path)


def split_by(pattern):
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level])


def train(pre_tokenizer, size):
    """Trained without any splitting, so that merges span every kind of boundary and a misplaced one changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=list(SYMBOLS.values()), show_progress=False)
    # Without "<" no marker becomes an ordinary token.
    tokenizer.train_from_iterator([text.replace("<", "") for text in random_texts(0, 1500)], trainer)
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


@pytest.fixture(scope="module")
def small_text():
    tokenizer = train(split_by(QWEN2), 400)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["<think>", "<a>", "<a><b>"]])
    return tokenizer.to_str()


@pytest.fixture
def small(small_text):
    """A Qwen-like file, to change at will: 400 ordinary tokens, then five added ones."""
    return json.loads(small_text)


def library(file):
    return Tokenizer.from_str(json.dumps(file))


# Ids


@pytest.fixture(
    params=["qwen3", "smollm", *(pytest.param(name, marks=pytest.mark.heavy) for name in ["granite", "smollm3_text"])]
)
def real(request):
    return request.getfixturevalue(request.param) / "tokenizer.json"


@pytest.fixture
def vectors(shared):
    return (shared / "data/qwen3/vectors.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]


def test_published_vectors(drive, qwen3, shared, vectors):
    expected = [list(map(int, line.split())) for line in (shared / "data/qwen3/vectors.out").read_text().splitlines()]
    report, answers = drive(qwen3 / "tokenizer.json", [("encode", text) for text in vectors])
    assert len(answers) == 46 and answers == expected
    assert report["problems"] == []


def test_vectors_with_real_vocabularies(drive, real, vectors):
    assert_same_ids(drive, real, vectors)


def test_random_text_with_real_vocabularies(drive, real):
    assert_same_ids(drive, real, random_texts(1, 5000))


PRE_TOKENIZERS = {
    "qwen2": split_by(QWEN2),
    "qwen3.5": split_by(QWEN35),
    "llama3": split_by(LLAMA3),
    "gpt2": split_by(GPT2),
    "built-in": pre_tokenizers.ByteLevel(add_prefix_space=False),
    "digits": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]),
}


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_patterns(drive, name):
    assert_same_ids(drive, train(PRE_TOKENIZERS[name], 4000), random_texts(2, 3000))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["qwen3.5", "digits"])
def test_class_of_every_character(drive, name):
    """Both "a" and "!" merge with any byte after it, unless a piece ends there."""
    merges = [(lead, symbol) for lead in "a!" for symbol in SYMBOLS.values()]
    vocab = {token: i for i, token in enumerate([*SYMBOLS.values(), *map("".join, merges)])}
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = PRE_TOKENIZERS[name], decoders.ByteLevel()
    assert_same_ids(drive, tokenizer, in_batches([f"a{c}\n!!{c}\n" for c in CHARACTERS]))


@pytest.mark.heavy
def test_normal_form_of_every_character(drive, small):
    texts = [c + "." for c in CHARACTERS]
    texts += [unicodedata.normalize("NFD", c) for c in CHARACTERS if not unicodedata.is_normalized("NFD", c)]
    texts += [f"x\u0345{c}\u0334" for c in CHARACTERS if unicodedata.category(c) in ("Mn", "Mc", "Me", "Cn")]
    texts += [lead + chr(jamo) for lead in "\u1100가각" for jamo in range(0x1100, 0x1200)]
    assert_same_ids(drive, library(small), in_batches(texts))


def test_llama3_style(drive):
    file = json.loads(train(split_by(LLAMA3), 2000).to_str())
    del file["model"]["merges"][500:]  # so that only ignore_merges can reach the later tokens
    plain = library(file)
    file["model"]["ignore_merges"] = True
    tokenizer = library(file)
    texts = random_texts(3, 1000)
    assert any(tokenizer.encode(text).ids != plain.encode(text).ids for text in texts)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    specials = [("<|begin_of_text|>", 2000), ("<|eot_id|>", 2001)]
    template = processors.TemplateProcessing("<|begin_of_text|> $A <|eot_id|>", special_tokens=specials)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), template])
    assert_same_ids(drive, tokenizer, ["", *texts])
    assert drive(tokenizer, [("encode", "the")])[1] == [tokenizer.encode("the", add_special_tokens=False).ids]


@pytest.mark.heavy
@pytest.mark.slow
def test_saved_again_by_transformers(drive, real, tmp_path):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(real.parent).save_pretrained(tmp_path / "saved")
    assert_same_ids(drive, tmp_path / "saved/tokenizer.json", random_texts(4, 300))


def test_giant_pieces(drive, real):
    """At this size anything quadratic takes minutes."""
    rng, size = random.Random(5), 300_000
    letters = "".join(rng.choices("etaoinshr", k=size))
    texts = ["a" * size, letters, " " * size + "x", " \n" * (size // 2), "<" * size, "a" + "\u0301\u0323" * (size // 4)]
    assert_same_ids(drive, real, texts)


def test_a_repeated_merge_takes_its_later_rank(drive, small):
    small["model"]["merges"] += small["model"]["merges"][:40]
    assert_same_ids(drive, small, random_texts(6, 500), library(small))


# Added tokens


@pytest.mark.parametrize("nfc", [False, True])
def test_added_tokens_before_and_after_the_normalizer(drive, small, nfc):
    tokenizer = library(small if nfc else small | {"normalizer": None})
    tokenizer.add_tokens(
        [AddedToken(text, normalized=True) for text in ["a><", "e\u0301e", "<|im_", "你好", "\u212a."]]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["  ", "e\u0323", "1"]])
    assert_same_ids(drive, tokenizer, ["<a><b><a><b", "a><a>", "ée e\u0301e K.", *random_texts(7, 3000)])


def quoted(*parts):
    """A request in which every second part is quoted."""
    flags = b"".join(bytes([i % 2]) * len(part.encode()) for i, part in enumerate(parts))
    return "quoted", "".join(parts).encode() + flags


@pytest.mark.parametrize("normalized", [False, True])
def test_quoted_text_never_becomes_an_added_token(drive, small, normalized):
    for token in small["added_tokens"]:
        token["normalized"] = normalized
    plain = library(small | {"added_tokens": []})
    start, end, _, a, ab = range(400, 405)
    cases = [
        (["<|im_start|>the", " quick<|im_end|><think>", "<|im_end|>"], [start, "the quick<|im_end|><think>", end]),
        (["<|im_", "end|>"], ["<|im_end|>"]),
        (["", "<", "think>"], ["<think>"]),
        (["<thi", "n", "k>"], ["<think>"]),
        (["<a>", "<b>", "<a><b>"], [a, "<b>", ab]),
        (["e\u0301\u212a<a>", "\u0958<a>e\u0301", "<a>"], ["éK", a, "\u0958<a>é", a]),
        (["<a>", "\u0301"], [a, "\u0301"]),
    ]
    _, answers = drive(small, [quoted(*parts) for parts, _ in cases])
    for ids, (_, pieces) in zip(answers, cases, strict=True):
        assert ids == [i for piece in pieces for i in ([piece] if isinstance(piece, int) else plain.encode(piece).ids)]


def test_looking_up_single_tokens(drive, small):
    small["model"]["vocab"]["<｜end▁of▁text｜>"] = 405
    small["added_tokens"].append(small["added_tokens"][0] | {"id": 405, "content": "<｜end▁of▁text｜>"})
    space = small["model"]["vocab"]["Ġ"]
    expected = {"<a>": (403, 403), "<a><b>": (404, 404), "<｜end▁of▁text｜>": (405, 405), " ": (-1, space)}
    expected |= dict.fromkeys(["<a><b", "<a><b>x", "Ġ", ""], (-1, -1))
    _, answers = drive(small, [(verb, text) for text in expected for verb in ("added", "find")])
    assert answers == [id for pair in expected.values() for id in pair]


# Decoding


def test_bytes_of_every_token(drive, real):
    file = json.loads(real.read_bytes())
    byte_of = {symbol: byte for byte, symbol in SYMBOLS.items()}
    tokens = {id: [bytes(map(byte_of.get, name)).hex(), False] for name, id in file["model"]["vocab"].items()}
    tokens |= {token["id"]: [token["content"].encode().hex(), token["special"]] for token in file["added_tokens"]}
    report, [listed] = drive(real, [("tokens", "")])
    assert report["size"] == len(tokens)
    assert listed == [["", False], *(tokens[id] for id in range(len(tokens))), ["", False]]


def test_round_trip(drive, small):
    texts = random_texts(8, 1000)
    _, [listed, *answers] = drive(small | {"normalizer": None}, [("tokens", ""), *(("encode", text) for text in texts)])
    assert [bytes.fromhex("".join(listed[id + 1][0] for id in ids)).decode() for ids in answers] == texts


def test_longest_allows_for_text_that_nfc_shrinks(drive, small):
    tokenizer, text = library(small), "\u1fbe\u0308\u0301" * 50
    tokenizer.add_tokens([AddedToken("\u0390" * 50, normalized=True)])
    report, [ids] = drive(tokenizer, [("encode", text)])
    assert ids == [405] and report["longest"] >= len(text.encode())


@pytest.mark.parametrize("bad", [b"\xff", b"\x80", b"\xc0\xaf", b"\xe4\xbd", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_text_must_be_utf8(drive, small, bad):
    _, [answer] = drive(small, [("encode", b"abc" + bad)])
    assert answer == {"code": INVALID, "message": f"the text is not UTF-8: found 0x{bad[0]:02X} at byte 3"}


# The file


def reversed_keys(value):
    return {key: reversed_keys(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def old_style(file):
    merges = ["#version: 0.2", *map(" ".join, file["model"]["merges"])]
    return file | {"model": {"vocab": file["model"]["vocab"], "merges": merges, "end_of_word_suffix": ""}}


SPELLINGS = {
    "escaped": lambda file: json.dumps(file).replace("/", "\\/").replace('"vocab"', '"v\\u006Fcab"'),
    "windows": lambda file: "\ufeff" + json.dumps(file, ensure_ascii=False, indent="\t").replace("\n", "\r\n") + "\r\n",
    "reversed": lambda file: json.dumps(reversed_keys(file), separators=(",", ":")),
    "old": lambda file: json.dumps(old_style(file)),
    "extra": lambda file: json.dumps({"more": {"vocab": [-1.5e-30, 0, "😀", {}, [[]]]}} | file),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_file(drive, small, name):
    assert_same_ids(drive, SPELLINGS[name](small).encode(), random_texts(9, 200), library(small))


def template(*single):
    return {"type": "TemplateProcessing", "single": single, "special_tokens": {"s": {"ids": [999]}}}


@pytest.mark.parametrize(
    ("path", "value", "code", "phrase"),
    [
        ("model", None, INVALID, 'no "model" object'),
        ("model/type", "Unigram", UNSUPPORTED, '"Unigram"'),
        ("model/dropout", 0.5, UNSUPPORTED, "dropout is 0.5"),
        ("model/byte_fallback", True, UNSUPPORTED, "byte_fallback is true"),
        ("model/ignore_merges", "yes", UNSUPPORTED, 'ignore_merges is "yes"'),
        ("model/continuing_subword_prefix", "##", UNSUPPORTED, '"##"'),
        ("model/end_of_word_suffix", "</w>", UNSUPPORTED, '"</w>"'),
        ("normalizer/type", "NFKC", UNSUPPORTED, '"NFKC"'),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "Lowercase"}]}, UNSUPPORTED, '"Lowercase"'),
        ("pre_tokenizer", None, UNSUPPORTED, "pre_tokenizer is null"),
        ("pre_tokenizer/type", "Metaspace", UNSUPPORTED, '"Metaspace"'),
        ("pre_tokenizer/pretokenizers/0", {"type": "Digits"}, UNSUPPORTED, "individual_digits is missing"),
        ("pre_tokenizer/pretokenizers/0/pattern/Regex", "", UNSUPPORTED, 'pattern is {"Regex":""}'),
        ("pre_tokenizer/pretokenizers/0/pattern", {"Glob": "[a-z]" * 200}, UNSUPPORTED, "..., which"),
        ("pre_tokenizer/pretokenizers/0/pattern/Regex", "a" * 8193, LIMIT, "8193 bytes"),
        ("pre_tokenizer/pretokenizers/0/behavior", "Joined", UNSUPPORTED, '"Joined"'),
        ("pre_tokenizer/pretokenizers/0/invert", 1, UNSUPPORTED, "invert is 1"),
        ("pre_tokenizer/pretokenizers", [{"type": "Digits", "individual_digits": True}] * 17, LIMIT, "too many stages"),
        ("pre_tokenizer/pretokenizers/1/add_prefix_space", True, UNSUPPORTED, "add_prefix_space is true"),
        ("post_processor", {"type": "BertProcessing"}, UNSUPPORTED, '"BertProcessing"'),
        ("post_processor", template({"Sequence": {"id": "B"}}), UNSUPPORTED, '"B"'),
        ("post_processor", template({"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "s"}}), INVALID, "id 999"),
        ("decoder/type", "WordPiece", UNSUPPORTED, '"WordPiece"'),
        ("decoder", None, UNSUPPORTED, "decoder is null"),
        ("truncation", {"max_length": 8}, WARNING, "truncation is set"),
        ("added_tokens", {}, INVALID, "not an array"),
        ("added_tokens/2/lstrip", True, UNSUPPORTED, '"<think>" has lstrip'),
        ("added_tokens/2/rstrip", True, UNSUPPORTED, '"<think>" has rstrip'),
        ("added_tokens/2/single_word", True, UNSUPPORTED, '"<think>" has single_word'),
        ("added_tokens/2/content", "", INVALID, "added_tokens[2] has no content"),
        ("added_tokens/2/content", "x" * 257, LIMIT, "257 bytes"),
        ("added_tokens/2/content", "<a>", INVALID, '"<a>" has ids 40'),
        ("added_tokens/2/content", "!", INVALID, '"!" has id 402, expected 0'),
        ("added_tokens/2/id", 0, INVALID, 'id 0 belongs to both "!" and "<think>"'),
        ("added_tokens/2/id", 401, INVALID, "id 401 belongs to both"),
        ("added_tokens/2/id", "402", INVALID, "no valid id"),
        ("added_tokens/4/id", 410, INVALID, "no token has id 404 (6 missing in all)"),
        ("model/vocab", [], INVALID, "model.vocab is of another type"),
        ("model/vocab/zzz", 0, INVALID, 'id 0 belongs to both "!" and "zzz"'),
        ("model/vocab/zzz", 406, INVALID, "no token has id 405"),
        ("model/vocab/zzz", -1, INVALID, '"zzz" has no valid id'),
        ("model/vocab/zzz", 1.5, INVALID, '"zzz" has no valid id'),
        ("model/vocab/zzz", 10**30, INVALID, '"zzz" has no valid id'),
        ("model/vocab/zzz", 2**32, LIMIT, "id 4294967296"),
        ("model/merges", None, INVALID, "model.merges is of another type"),
        ("model/merges/143", ["a", "zzz"], INVALID, 'merge 143 ("a" + "zzz") has the part "zzz"'),
        ("model/merges/143", ["你", "a"], INVALID, 'has the part "你"'),
        ("model/merges/143", "q z", INVALID, 'has the result "qz"'),
        ("model/merges", [["q", "z"]] * 1000, INVALID, "(and 999 more like it)"),
        ("model/merges", ["qz", [], ["a"], ["a", "b", "c"], ["a", 1], 7], INVALID, "(and 5 more like it)"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_one_changed_member(drive, small, path, value, code, phrase):
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
    holder = small
    for key in parents:
        holder = holder[key]
    holder[last] = value
    assert_problem(drive(small)[0], code, phrase, "expected")


def without_bytes(file, missing):
    kept = [symbol for byte, symbol in SYMBOLS.items() if byte not in missing]
    model = file["model"] | {"vocab": {symbol: id for id, symbol in enumerate(kept)}, "merges": []}
    return file | {"model": model, "added_tokens": []}


def test_byte_coverage(drive, small, smollm):
    report, _ = drive(smollm / "tokenizer.json")
    assert_problem(report, WARNING, "21 of the 256 bytes")
    known = bytes.fromhex("04 06 13 14 16 1D C0 C1 F1 F2") + bytes(range(0xF5, 0x100))
    assert known.hex(" ").upper() in report["problems"][0][2]
    assert_problem(drive(without_bytes(small, [0x04, 0xFF]))[0], WARNING, "hex 04 FF")
    for other in (0x00, 0x41, 0xF3, 0xF4):
        assert_problem(drive(without_bytes(small, [*known, other]))[0], INVALID, "22 of the 256", f" {other:02X}")
    small["model"]["unk_token"] = "!"
    assert_problem(drive(without_bytes(small, [0x04]))[0], UNSUPPORTED, "unk_token")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (b"", "line 1, column 1: found the end of the file, expected '{'"),
        (b"version https://git-lfs", "found 'v', expected '{'"),
        (b'{"model": {"vocab": {\n"a": 0,\n}}}', "line 3, column 1: found '}', expected a string"),
        (b'{"model": {"vocab": {"a" 0}}}', "expected ':'"),
        (b'{"model": {"vocab": {"a": 01}}}', "expected ',' or '}'"),
        (b'{"model": {"vocab": {"a": 1.}}}', "expected a digit"),
        (b'{"model": {"merges": ["a b",]}}', "expected a value"),
        (b'{"model": {"merges": ["a\nb"]}}', "found byte 0x0A"),
        (b'{"model": {"merges": ["\\x"]}}', "expected an escape"),
        (b'{"model": {"merges": ["\\ud800a"]}}', "expected an escape"),
        (b'{"model": {"vocab": {}, "vocab": {}}}', "duplicate object key"),
        (b'{"version": "\xff"}', "0xff"),
        (b"{}\0", "found byte 0x00, expected the end of the file"),
        (b'{"model": {"merges": ' + b"[" * 100_000, "at most 32 levels"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_malformed_json(drive, text, phrase):
    assert_problem(drive(text)[0], INVALID, "not valid JSON", phrase)


def test_vocabulary_keys_are_unique_and_utf8(drive, small):
    text = json.dumps(small).encode()
    assert_problem(drive(text.replace(b'"vocab": {', b'"vocab": {"!": 405, '))[0], INVALID, '"!" has ids 405 and 0')
    assert_problem(drive(text.replace(b'"vocab": {', b'"vocab": {"\xc4": 405, '))[0], INVALID, "expected UTF-8")


def test_a_file_cut_short(drive, small):
    text = json.dumps(small).encode()
    for length in random.Random(10).sample(range(len(text)), 40):
        assert_problem(drive(text[:length])[0], INVALID, "not valid JSON")


def test_missing_and_oversized_files(drive, small, tmp_path):
    path = tmp_path / "big.json"
    assert_problem(drive(path)[0], NOT_FOUND, "big.json")
    with path.open("wb") as file:
        file.truncate(2**27 + 1)
    assert_problem(drive(path)[0], LIMIT, "134217729 bytes")
    assert_problem(drive(small | {"version": "1" * 2**22})[0], LIMIT, "besides model.vocab")
    small["model"]["merges"] = [0] * (2**21 + 1)
    assert_problem(drive(small)[0], LIMIT, "2097153 entries")
