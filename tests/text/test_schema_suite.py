"""The constraint, held to the JSON Schema Test Suite (json-schema-org/JSON-Schema-Test-Suite, at 44401e0c0467)."""

import json
from collections import defaultdict
from decimal import Decimal
from itertools import islice, permutations, product
from pathlib import Path

import pytest
from constraint_driver import constraint_on

DRAFTS = {
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
# For each draft and each reason: the files, and the places in them of the schemas that are refused for it.
REFUSED = json.loads((Path(__file__).parent / "suite_refusals.json").read_text())


@pytest.fixture(scope="module")
def constraint(build, tiny):
    with constraint_on(build, tiny) as driver:
        yield driver


def spellings(value):
    """Every order of properties, with numbers as the constraint writes them."""
    if isinstance(value, dict):
        for names in permutations(value):
            for inner in product(*(spellings(value[name]) for name in names)):
                yield "{" + ",".join(f"{json.dumps(n)}:{text}" for n, text in zip(names, inner, strict=True)) + "}"
    elif isinstance(value, list):
        for inner in product(*map(spellings, value)):
            yield "[" + ",".join(inner) + "]"
    elif isinstance(value, Decimal):
        yield str(int(value)) if value == int(value) else f"{value:f}"
    else:
        yield json.dumps(value)


def known_difference(file, group, test):
    """Where the constraint must give the other verdict than the suite's, and why."""
    if file == "format" and "only an annotation by default" in test["description"]:
        return "formats are asserted, as optional/format asks"
    if file == "optional/format/hostname" and "punycode" in group["description"] and not test["valid"]:
        return "a label that begins with xn-- is not decoded"
    if file == "optional/content" and not test["valid"]:
        return "contentEncoding and contentMediaType are annotations"
    if file == "vocabulary" and test["description"] == "no validation: invalid number, but it still validates":
        return "a custom metaschema is not fetched"
    return None


def reason_for(refusal):
    reason = refusal.removeprefix("the JSON Schema: ")
    return 'a "$ref" is not a pointer' if "is not a pointer" in reason else reason.split(" enforced")[0]


@pytest.mark.parametrize("draft", DRAFTS)
def test_every_valid_instance_can_be_written_and_no_invalid_one(constraint, shared, draft):
    folder = shared / "data/json-schema-test-suite/tests" / draft
    if not folder.is_dir():
        pytest.skip(f"the JSON Schema Test Suite is not in {folder}")
    refused, wrong, judged = defaultdict(lambda: defaultdict(list)), [], 0
    for path in sorted(folder.rglob("*.json")):
        file, text = str(path.relative_to(folder).with_suffix("")), path.read_text()
        schemas = [group["schema"] for group in json.loads(text)]
        for place, group in enumerate(json.loads(text, parse_float=Decimal)):
            schema = schemas[place]
            schema = {"$schema": DRAFTS[draft]} | schema if isinstance(schema, dict) else schema
            if refusal := constraint.attempt(schema, feeds=[[]]).get("error"):
                refused[reason_for(refusal)][file].append(place)
                assert "no value meets it" not in refusal or not any(test["valid"] for test in group["tests"])
                continue
            for test in group["tests"]:
                taken = any(constraint.takes(schema, islice(spellings(test["data"]), 720)))
                if (taken == test["valid"]) == bool(known_difference(file, group, test)):
                    wrong.append((file, group["description"], test["description"]))
                judged += 1
    assert wrong == []
    assert refused == REFUSED[draft]
    assert judged > 900
