"""Which properties an object gets, and in what order."""

import json
from itertools import permutations

import pytest
from constraint_driver import constraint_on
from jsonschema import Draft202012Validator


@pytest.fixture(scope="module")
def constraint(build, tiny):
    with constraint_on(build, tiny) as driver:
        yield driver


def listing(names, **more):
    return {"properties": {name: {} for name in names}, **more}


def writable(constraint, schema, names, closed=True):
    """The sequences of these one-letter names that can be an object's properties."""
    orders = ["".join(order) for count in range(len(names) + 1) for order in permutations(names, count)]
    runs = constraint(schema, closed=closed, feeds=[constraint.spell(json.dumps(dict.fromkeys(o, 1))) for o in orders])
    return {order for order, run in zip(orders, runs, strict=True) if run["ended"]}


def takes_arguments(constraint, function, values):
    chat = {"tools": [{"name": "f", **function}], "tool_choice": "required"}
    calls = [f"<tool_call>\n{json.dumps({'name': 'f', 'arguments': value})}\n</tool_call>" for value in values]
    return [
        run["may_end"] and run["refused_at"] < 0 for run in constraint(chat=chat, feeds=[*map(constraint.spell, calls)])
    ]


ALL = {"required": ["a", "b", "c"]}
BASE = {"$defs": {"base": listing("cb")}}
ORDERS = {
    "required in another order": (listing("cba") | ALL, "cba"),
    "required before properties": (ALL | listing("bca"), "bca"),
    "required and not listed": (listing("c", required=["b", "c", "a"]), "cba"),
    "allOf": ({"allOf": [ALL, listing("b"), listing("cba")]}, "bca"),
    "a base that is written first": ({"$ref": "#/$defs/base"} | listing("a") | BASE | ALL, "cba"),
    "a base that is written last": (listing("a") | {"allOf": [{"$ref": "#/$defs/base"}]} | BASE | ALL, "acb"),
    "a base inside allOf": ({"allOf": [{"$ref": "#/$defs/base"}, listing("a")]} | BASE | ALL, "cba"),
    "a branch that narrows a listed name": ({"anyOf": [listing("a")]} | listing("cba") | ALL, "cba"),
    "a branch that adds names": (listing("b") | {"anyOf": [listing("ca")]} | ALL, "bca"),
    "a constant": ({"const": dict.fromkeys("cab", 1)}, "cab"),
}


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("schema, order", ORDERS.values(), ids=ORDERS)
def test_properties_come_in_the_schemas_order(constraint, schema, order, closed):
    assert writable(constraint, schema, "abc", closed) == {order}


def test_the_order_holds_where_nested_schemas_are_merged(constraint):
    names = "hgfedcba"
    schema = {"allOf": [{"properties": {"in": {"items": listing(name)}}} for name in names]}
    texts = [json.dumps({"in": [dict.fromkeys(order, 1)]}) for order in (names, "ab", "gh")]
    assert constraint.takes(schema, texts) == [True, False, False]


def test_each_branch_has_its_own_order(constraint):
    schema = {"anyOf": [listing("ab", required=["a"]), listing("cba", required=["c"])]}
    assert writable(constraint, schema, "abc") == {"a", "ab", "c", "cb", "ca", "cba"}


@pytest.mark.parametrize(
    "counts", [{}, {"minProperties": 2}, {"maxProperties": 2}, {"minProperties": 3, "maxProperties": 3}]
)
@pytest.mark.parametrize("required", ["", "d", "b", "ac"])
def test_optional_properties_may_be_passed_over_with_no_dead_end(constraint, required, counts):
    schema = {"type": "object", "properties": dict.fromkeys("dcba", {"const": 1}), "required": [*required]} | counts
    schema["properties"]["never"] = False
    in_order = ["".join(n for i, n in enumerate("dcba") if chosen >> i & 1) for chosen in range(16)]
    valid = {order for order in in_order if Draft202012Validator(schema).is_valid(dict.fromkeys(order, 1))}
    assert writable(constraint, schema, "abcd") == valid
    runs = constraint.walk(schema, 30, closed=True)
    assert len(runs) == 30 and {"".join(json.loads(run["text"])) for run in runs} <= valid


def test_a_tools_parameters_keep_their_order(constraint):
    values = [dict.fromkeys(order, 1) for order in ("ba", "a", "ab")]
    assert takes_arguments(constraint, {"parameters": listing("ba", required=["a"])}, values) == [True, True, False]


OPEN, CLOSED = {"", "a", "x", "ax", "xa"}, {"", "a"}
CLOSING = {
    "listed": (listing("a"), CLOSED),
    "no list": ({"type": "object"}, OPEN),
    "an empty list": (listing(""), OPEN),
    "an empty list and no others": (listing("", additionalProperties=False), {""}),
    "an empty list beside another": ({"allOf": [listing(""), listing("a")]}, CLOSED),
    "others are allowed": (listing("a", additionalProperties=True), OPEN),
    "others have a schema": (listing("a", additionalProperties={"type": "integer"}), OPEN),
    "one part allows others": ({"allOf": [listing("a"), {"additionalProperties": {}}]}, OPEN),
    "required and not listed": (listing("a", required=["x"]), {"x", "ax"}),
    "more are asked for than are listed": (listing("a", minProperties=2), {"ax", "xa"}),
    "each branch": ({"anyOf": [listing("a"), listing("x")]}, {"", "a", "x"}),
    "a branch and what is beside it": (listing("a", anyOf=[listing("x")]), {"", "a", "x", "ax"}),
    "a branch that only requires": (listing("a", anyOf=[{"required": ["a"]}]), {"a"}),
    "through a reference": ({"$ref": "#/$defs/a", "$defs": {"a": listing("a")}}, CLOSED),
}


@pytest.mark.parametrize("schema, orders", CLOSING.values(), ids=CLOSING)
def test_closing(constraint, schema, orders):
    assert writable(constraint, schema, "ax") == orders


def test_nested_objects_are_closed_too(constraint):
    schema = {"properties": {"list": {"items": listing("a")}, "map": {"additionalProperties": listing("a")}}}
    values = [{"list": [{"a": 1}], "map": {"k": {"a": 1}}}, {"list": [{"x": 1}]}, {"map": {"k": {"x": 1}}}]
    runs = constraint(schema, closed=True, feeds=[constraint.spell(json.dumps(value)) for value in values])
    assert [run["ended"] for run in runs] == [True, False, False]


@pytest.mark.parametrize("strict", [False, True])
def test_an_argument_with_an_empty_list_is_any_object(constraint, strict):
    function = {"parameters": {"properties": {"data": {"type": "object", "properties": {}}}}, "strict": strict}
    values = [{"data": {"name": "Ada", "age": 36}}, {"data": {}}, {"data": 1}, {"other": 1}]
    assert takes_arguments(constraint, function, values) == [True, True, False, False]


@pytest.mark.parametrize("function", [{}, {"parameters": {"type": "object", "properties": {}}}])
def test_a_tool_with_no_parameters_is_called_with_none(constraint, function):
    assert takes_arguments(constraint, function, [{}, {"x": 1}]) == [True, False]


@pytest.mark.parametrize(
    "more",
    [
        {"if": {"required": ["a"]}, "then": listing("x")},
        {"dependentSchemas": {"a": listing("x")}},
        {"dependentRequired": {"a": ["x"]}},
        {"unevaluatedProperties": True},
        {"patternProperties": {"^x": {}}},
        {"allOf": [{"$ref": "other.json"}]},
    ],
)
def test_a_keyword_that_is_left_to_the_model_does_not_hide_its_names(constraint, more):
    assert takes_arguments(constraint, {"parameters": listing("a") | more}, [{"a": 1, "x": 1}]) == [True]
