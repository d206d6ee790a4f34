"""JSON Schemas, held to the jsonschema package, to Python's re and to Pydantic."""

import contextlib
import datetime
import enum
import ipaddress
import itertools
import json
import math
import os
import re
import uuid
from random import Random
from typing import Annotated, Literal

import jsonschema_rs
import pydantic
import pytest
import random_schemas
from constraint_driver import constraint_on
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

SCHEMAS = 3000 if os.environ.get("ANNEAL_TEST_FULL") else 250


@pytest.fixture(scope="module")
def constraint(build, tiny):
    with constraint_on(build, tiny) as driver:
        yield driver


def without_twins(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def read(run):
    return json.loads(run["text"], object_pairs_hook=without_twins)


def spell(random, value):
    style = random.choice([{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}])
    return json.dumps(value, ensure_ascii=random.random() < 0.5, **style)


def test_it_takes_just_the_valid_documents_and_whatever_it_writes_is_valid(constraint):
    valid = invalid = written = 0
    for seed in range(SCHEMAS):
        random = Random(seed)
        schema = random_schemas.schema(random)
        validator = Draft202012Validator(schema)
        values = [random_schemas.near(random, schema, schema) for _ in range(20)]
        expected = [validator.is_valid(value) for value in values]
        refusal = constraint.attempt(schema, feeds=[[]]).get("error", "")
        if refusal:
            assert "oneOf" in refusal or ("no value meets it" in refusal and not any(expected)), (seed, refusal)
            continue
        texts = [spell(random, value) for value in values]
        assert dict(zip(texts, constraint.takes(schema, texts), strict=True)) == dict(
            zip(texts, expected, strict=True)
        ), schema
        for run in constraint.walk(schema, 6, steps=150, seed=seed, audit=seed % 10 == 0):
            assert validator.is_valid(read(run)), (schema, run["text"])
            written += 1
        valid, invalid = valid + sum(expected), invalid + expected.count(False)
    assert min(valid, invalid, written) > 3 * SCHEMAS


class Colour(enum.Enum):
    RED, GREEN = "red", "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, Field(ge=1, le=9)]


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: Annotated[float, Field(gt=0, lt=100)]


class Tree(BaseModel):
    colour: Colour = Field(description="Its own")
    children: Annotated[list["Tree"], Field(max_length=2)] = []


class Everything(BaseModel):
    model_config = {"extra": "forbid"}
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")]
    nickname: Annotated[str, Field(min_length=2, max_length=5)] | None
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    tree: Tree
    pair: tuple[int, bool]
    scores: dict[str, float]
    born: datetime.date
    seen: datetime.datetime
    id: uuid.UUID
    address: ipaddress.IPv4Address


EXAMPLE = Everything(
    code="AB-123", nickname=None, pet=Dog(kind="dog", weight=0.25), pair=(-3, True), scores={"π": 1e-7, "": 2.5e30},
    tree=Tree(colour="red", children=[Tree(colour="green")]), born="2000-02-29", seen="2026-01-31T23:59:59.5+05:30",
    id=uuid.UUID(int=7), address="10.0.0.255",
)  # fmt: skip


def without_leap_seconds(runs):
    """RFC 3339 has them, and Python's datetime does not."""
    return [run for run in runs if not re.search(r"\d\d:\d\d:60", read(run)["seen"])]


def test_pydantic_reads_what_is_written_and_what_it_writes_is_taken(constraint):
    schema = Everything.model_json_schema()
    assert constraint.takes(schema, [EXAMPLE.model_dump_json(), EXAMPLE.model_dump_json(indent=2)]) == [True, True]
    runs = without_leap_seconds(constraint.walk(schema, 30, steps=3000))
    assert len(runs) >= 20
    for run in runs:
        Everything.model_validate_json(run["text"])
        Draft202012Validator(schema).validate(read(run))


@pytest.mark.heavy
@pytest.mark.slow
def test_with_qwens_vocabulary_the_allowed_tokens_are_those_that_trying_each_finds(build, qwen3):
    schema = Everything.model_json_schema()
    schema["properties"]["note"] = {"type": "string", "pattern": "^[a-z ]+$", "minLength": 8, "maxLength": 200}
    with constraint_on(build, qwen3) as constraint:
        constraint.walk(schema, 1, steps=150, audit=True)
        constraint.walk(schema["properties"]["note"], 2, steps=20, audit=True)
        constraint.walk({"type": "object"}, 2, steps=30, audit=True, think=True)
        assert (
            len(
                [
                    Everything.model_validate_json(run["text"])
                    for run in without_leap_seconds(constraint.walk(Everything.model_json_schema(), 6, 2000))
                ]
            )
            >= 2
        )
        for text in (EXAMPLE.model_dump_json(), EXAMPLE.model_dump_json(indent=2)):
            assert constraint(schema, feeds=[constraint.encode(text)])[0]["ended"]


FORMATS = {
    "date": (["2024-02-29", "0001-12-31", "0000-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31", "2024-1-1"]),
    "time": (
        ["23:59:59Z", "01:02:03.5-08:00", "07:08:09.0123456789012z", "23:59:60.5Z", "05:44:60+05:45", "18:59:60-05:00"],
        ["24:00:00Z", "12:00:00", "12:00:60Z", "05:44:60+05:44", "18:59:60+05:00", "01:02:03+24:00", "01:02:03.Z"],
    ),
    "date-time": (["2026-12-25T18:00:00Z", "2016-12-31t23:59:60z"], ["2026-12-25", "2026-12-25T18:00:60Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT15M", "P2W", "PT86400S"], ["P", "PT", "1D"]),
    "email": (
        ["a.b+c@mail.example.org", "a/b=c{d}@x--y.org", '"a b"@example.org', "root@localhost", "a@[10.0.0.1]",
         "a@[IPv6:fe80::1]"],
        ["a@", "a..b@example.org", "a b@example.org", "a@[10.0.0.256]"],
    ),
    "hostname": (
        ["www.example-1.org", "localhost", "a" * 63, "a.b.c.d.e.f.g.h.i", "a." * 126 + "a"],
        ["-a.org", "a..b", "a" * 64, "a." * 126 + "aa"],
    ),
    "ipv4": (["192.168.0.1"], ["256.1.1.1", "01.1.1.1"]),
    "ipv6": (["::", "fe80::1:2", "1:2:3:4:5:6:7::", "::FFFF:1.2.3.4", "64:ff9b::1.2.3.4"], [":::", "1::2::3"]),
    "uri": (
        ["https://example.org:8080/a%20b?q=1#top", "mailto:a@example.org", "file:///a/b", "file:/a", "about:",
         "HTTP://u:p@my_host:65535", "http://[::1]:80/", "http://[v1.a]", "s3://a--b./", "magnet:?xt=1"],
        ["example.org", "http://a b", "/a/b", "http://a:b", "http://[1]", "a:%2"],
    ),
    "uuid": ([str(uuid.UUID(int=1))], ["1234"]),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMATS)
def test_formats(constraint, name):
    schema, (good, bad) = {"type": "string", "format": name}, FORMATS[name]
    judge = jsonschema_rs.Draft202012Validator(schema, validate_formats=True)
    assert (
        constraint.takes(schema, map(json.dumps, good + bad))
        == [*map(judge.is_valid, good + bad)]
        == [True] * len(good) + [False] * len(bad)
    )
    texts = [read(run) for run in constraint.walk(schema | {"maxLength": 40}, 20)]
    assert len(texts) == 20 and [text for text in texts if not judge.is_valid(text)] == []


def test_every_shape_of_ipv6_address_is_judged_as_ipaddress_does(constraint):
    def is_address(text):
        with contextlib.suppress(ValueError):
            return bool(ipaddress.IPv6Address(text).packed)
        return False

    tails = [["2"] * after + end for after in range(10) for end in ([], ["1.2.3.4"])]
    texts = [":".join(tail) for tail in tails]
    texts += [":".join(["a"] * before) + "::" + ":".join(tail) for before in range(9) for tail in tails]
    assert constraint.takes({"format": "ipv6"}, map(json.dumps, texts)) == [*map(is_address, texts)]


def test_a_format_and_a_pattern_both_hold(constraint):
    schema = {"format": "date-time", "pattern": "^2026.*Z$", "minLength": 21}
    texts = ["2026-01-02T03:04:05.6Z", "2026-01-02T03:04:05Z", "2025-01-02T03:04:05.6Z", "2026-01-02T03:04:60.6Z"]
    assert constraint.takes(schema, map(json.dumps, texts)) == [True, False, False, False]


@pytest.mark.parametrize(
    "pattern, good, bad",
    [
        (r"^\W$", "é", "e"),
        (r"^[^\w]\D$", "字٣", "字3"),
        (r"^\s+$", "\u00a0\u2003\ufeff", "\u0085"),
        (r"^\S$", "\u0085", "\u3000"),
        (r"^\cJ$", "\n", "J"),
        (r"^\ud83d\ude00$", "😀", "😁"),
        (r"^[\u{1F600}-\u{1F602}]$", "😁", "😃"),
    ],
)
def test_patterns_mean_what_ecma_262_says(constraint, pattern, good, bad):
    assert constraint.takes({"pattern": pattern}, map(json.dumps, [good, bad])) == [True, False]


def test_merged_branches_take_what_each_would(constraint):
    parts = ["a", "b", "ab", "[ab]", "a*", "b+", "(ab)*", "c?", ".", "[^a]", "a{2}"]
    texts = ["".join(letters) for length in range(5) for letters in itertools.product("abc", repeat=length)]
    for seed in range(12):
        random = Random(seed)
        patterns = ["^" * (i % 4 > 0) + "".join(random.choices(parts, k=3)) + "$" * (i % 3 > 0) for i in range(7)]
        branches = [{"pattern": each} | random.choice([{}, {"minLength": 3}]) for each in patterns[seed % 3 :]]
        schema = {"type": "string", "anyOf": [*branches, {"const": "cc"}, {"enum": ["c", "cc"]}]}
        expected = [*map(Draft202012Validator(schema).is_valid, texts)]
        assert constraint.takes(schema, map(json.dumps, texts)) == expected, schema


def test_what_is_remembered_of_several_readings_agrees_with_trying_each_token(constraint):
    texts = [{"pattern": f"^[a-z ]*{i}$", "maxLength": 5 + 7 * i} for i in range(4)] + [
        {"const": "aaab"},
        {"maxLength": 2},
    ]
    schema = {"anyOf": [{"type": "array", "items": {"type": "string"} | text, "minItems": 2} for text in texts]}
    runs = constraint.walk(schema, 20, audit=True)
    assert len(runs) >= 15 and all(Draft202012Validator(schema).is_valid(read(run)) for run in runs)


PATTERNS = [
    r"^\w+\W\D$",
    r"^[^\d\W]{2}$",
    r"^(?:a|b{2,}|(?P<n>c?d))+?x$",
    r"a.c",
    r"^[\]\-a^]\x41\u00e9\.{$",
    r"^$|^a$",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_agree_with_re(constraint, pattern):
    schema, random = {"type": "string", "pattern": pattern}, Random(0)
    written = [read(run) for run in constraint.walk(schema | {"maxLength": 8}, 15)]
    assert len(written) == 15 and all(re.search(pattern, text, re.ASCII) for text in written)
    plain = ["".join(c if c.isascii() and c.isprintable() else "!" for c in text) for text in written]
    texts = plain + [text[:i] + random.choice("abcdx1 _") + text[i + 1 :] for text in plain for i in (0, 1, 2)]
    assert constraint.takes(schema, map(json.dumps, texts)) == [bool(re.search(pattern, text)) for text in texts]


@pytest.mark.parametrize("edge", [0, 0.1, 1, -2.5, 0.30000000000000004, 1e15, 2**53 + 2])
@pytest.mark.parametrize("keyword", ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"])
def test_a_bound_holds_to_the_last_bit(constraint, keyword, edge):
    from numpy import format_float_positional as digits

    schema = {"type": "number", keyword: edge}
    texts = [
        digits(x, trim="0") for x in (math.nextafter(edge, -math.inf), float(edge), math.nextafter(edge, math.inf))
    ]
    assert constraint.takes(schema, texts) == [Draft202012Validator(schema).is_valid(float(text)) for text in texts]


def test_integers_past_a_doubles_precision_are_exact(constraint):
    most = 2**63 - 1
    assert constraint.takes(
        {"type": "integer", "maximum": most, "exclusiveMinimum": most - 2}, [str(most + i) for i in range(-2, 2)]
    ) == [False, True, True, False]


def test_older_drafts_and_escaped_pointers(constraint):
    schema = {"items": [{"$ref": "#/definitions/a~1b%20c"}], "additionalItems": False, "type": "array"}
    schema["definitions"] = {"a/b c": {"type": "integer", "minimum": 1, "exclusiveMinimum": True}}
    assert constraint.takes(schema, ["[2]", "[1]", "[2, 2]"]) == [True, False, False]


def test_what_is_beside_a_reference_counts_only_after_draft_7(constraint):
    schema = {"properties": {"a": {"$ref": "#/definitions/n", "maximum": 1}}, "definitions": {"n": {"type": "integer"}}}
    texts = ['{"a":1}', '{"a":2}', '{"a":""}']
    assert constraint.takes(schema, texts) == [True, False, False]
    assert constraint.takes(schema | {"$schema": "http://json-schema.org/draft-07/schema#"}, texts) == [
        True,
        True,
        False,
    ]


def test_a_pointer_starts_from_the_nearest_id(constraint):
    inner = {"$id": "urn:example:inner", "$defs": {"n": {"const": 1}}, "items": {"$ref": "#/$defs/n"}}
    schema = {"$defs": {"n": {"const": 2}}, "properties": {"const": inner, "b": {"$ref": "#/$defs/n"}}}
    texts = ['{"const":[1],"b":2}', '{"const":[2]}', '{"b":1}']
    assert constraint.takes(schema, texts) == [Draft202012Validator(schema).is_valid(json.loads(t)) for t in texts]


def test_a_required_name_may_hold_a_zero(constraint):
    assert constraint.takes({"required": ["a\0b"]}, ['{"a\\u0000b":1}', '{"a":1}']) == [True, False]


def test_it_is_json_and_nothing_more(constraint):
    good = ['{"a":-0.5E+10,"b":"\\u0041\\ud83d\\ude00\\/"}', "{ }", '{\n    "a": [\n        1\n    ]\n}']
    bad = [
        '{"a":01}',
        '{"a":1.}',
        '{"a":1e999}',
        '{"a":"\\ud83d"}',
        '{"a":"\t"}',
        b'{"a":"\xed\xa0\x80"}',
        b'{"a":"\xc0\x80"}',
        '{"a":1,}',
        '{"a":1,"a":2}',
        "[]",
    ]
    gaps = ["{  }", "{\n\n}", "{\n" + " " * 5 + "}", " {}", "{} ", "{}\n"]
    assert constraint.takes({"type": "object"}, good + bad + gaps) == [True] * len(good) + [False] * len(bad + gaps)


def test_names_that_the_schema_lacks_come_after_those_that_it_requires(constraint):
    assert constraint.takes({"required": ["a"]}, ['{"a":1,"x":2}', '{"x":2,"a":1}']) == [True, False]


def test_a_closed_schema_writes_only_the_names_that_it_lists(constraint):
    schema = {"allOf": [{"properties": {"a": {"type": "object"}}}, {"properties": {"b": {}}}]}
    feeds = [*map(constraint.spell, ['{"a":{"x":1},"b":1}', '{"x":1}'])]
    assert [run["ended"] for run in constraint(schema, feeds=feeds, closed=True)] == [True, False]
    assert [run["ended"] for run in constraint(schema, feeds=feeds)] == [True, True]


def test_ambiguity_does_not_multiply_with_depth(constraint):
    twins = [{"type": "object", "properties": {"in": {"$ref": "#"}, "is": {"const": i}}} for i in range(8)]
    assert constraint.takes({"anyOf": twins}, ['{"in":' * 200 + "{}" + ',"is":7}' * 200]) == [True]


@pytest.mark.parametrize(
    "written, forced",
    [("", '{"answer": "'), ('{"answer": "y', 'es", "confidence":'), ('{\n  "answer": "no",', '\n  "confidence":')],
)
def test_text_with_no_choice_is_drafted(constraint, written, forced):
    properties = {"answer": {"enum": ["yes", "no"]}, "confidence": {"type": "number"}}
    names = ["answer", "confidence"][: 2 if written else 1]
    schema = {
        "type": "object",
        "properties": {name: properties[name] for name in names},
        "required": names,
        "additionalProperties": False,
    }
    assert constraint(schema, feeds=[constraint.spell(written)])[0]["forced"] == constraint.encode(forced)


REFUSED = [
    *[
        ({"items": {name: {}}}, f'"{name}" cannot be enforced')
        for name in ("not", "if", "contains", "patternProperties", "dependentRequired")
    ],
    (pydantic.TypeAdapter(set[int]).json_schema(), '"uniqueItems" cannot'),
    ({"multipleOf": 3}, '"multipleOf" cannot'),
    ({"format": "phone"}, '"format" "phone"'),
    ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, '"oneOf" can be enforced only'),
    *[
        ({"pattern": text}, '"pattern"')
        for text in ("(?=a)", r"(a)\1", r"\bx", r"\p{L}", "(?i)a", "(", "a**", "[b-a]", "a.{30}")
    ],
    ({"$ref": "other.json"}, "is not a pointer"),
    ({"$ref": "#/nowhere"}, "points at nothing"),
    ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
    ({"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#"}, "leads back to itself"),
    ({"pattern": r"\u{110000}"}, "past the last character"),
    ({"type": "text"}, '"type" must be'),
    ({"minLength": -1}, '"minLength" must be'),
    ({"properties": {"a": 1}}, "must be an object"),
    ({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}}, "no value meets it"),
    ({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(40)]}, "too large"),
    ({"pattern": "^((a{999}){999}){999}$"}, "too large"),
    ("{", "it is not JSON: line 1"),
]


@pytest.mark.parametrize("schema, words", REFUSED)
def test_a_schema_that_cannot_be_enforced_is_refused_by_name(constraint, schema, words):
    assert words in constraint.attempt(schema, feeds=[[]])["error"]
