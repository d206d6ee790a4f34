"""Seeded random schemas, and values that come near to meeting them. jsonschema judges which do."""

NAMES, OTHER_NAMES = ["a", "ab", 'q"', "é😀"], ["x", "abc"]
NUMBERS = [-100, -12, -1, -0.5, 0, 0.001, 0.1, 0.3, 1, 1.5, 2, 9, 10, 12, 99.99, 100, 1234567]
TEXTS = ["", "a", "ab", "abc", "b1", "123", "é", "a\n\\/", "😀😀", "A-1", "aaaaaa"]
PATTERNS = ["^[a-c]+$", r"\d", "^a", "^(ab|é)*$", "^.{2,3}$", r"^[A-Z]-\d$|^$", "[^a]$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def value(random, depth=2):
    kind = random.choice(TYPES if depth else TYPES[:5])
    if kind == "array":
        return [value(random, depth - 1) for _ in range(random.randrange(4))]
    if kind == "object":
        return {name: value(random, depth - 1) for name in sorted(random.sample(NAMES, random.randrange(3)))}
    return random.choice({"null": [None], "boolean": [True, False], "string": TEXTS}.get(kind, NUMBERS))


def keywords_for(kind, random, inner):
    def count():
        return random.randrange(4)

    bounds = dict.fromkeys(
        ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: random.choice(NUMBERS)
    )
    makers = {
        "integer": bounds,
        "number": bounds,
        "string": {"minLength": count, "maxLength": lambda: count() + 1, "pattern": lambda: random.choice(PATTERNS)},
        "array": {"items": inner, "prefixItems": lambda: [inner(), inner()], "minItems": count, "maxItems": count},
        "object": {
            "required": lambda: random.sample(NAMES, count()),
            "additionalProperties": lambda: random.random() < 0.4 and inner(),
            "minProperties": lambda: count() // 2,
            "maxProperties": lambda: count() + 1,
        },
    }.get(kind, {})
    chosen = {name: make() for name, make in makers.items() if random.random() < 0.4}
    return chosen | ({"properties": {name: inner() for name in NAMES}} if kind == "object" else {})


def schema(random, depth=2, inside=False):
    """A reference stands only inside an array or an object, where it cannot loop."""

    def inner():
        return schema(random, depth - 1, True)

    def branches():
        return [schema(random, depth - 1, inside) for _ in range(random.randint(1, 3))]

    roll = random.random()
    if inside and roll < 0.15:
        return random.choice([True, True, False, {"$ref": "#"}, {"$ref": "#"}])
    if roll > 0.88:
        return random.choice([{"const": value(random)}, {"enum": [value(random) for _ in range(5)]}])
    kinds = random.sample(TYPES + ["object"] * 3 if depth > 0 else TYPES[:5], random.choice([1, 1, 2]))
    result = {"type": kinds[0] if len({*kinds}) == 1 else kinds} if random.random() < 0.9 else {}
    for kind in kinds:
        result |= keywords_for(kind, random, inner)
    if depth > 0 and random.random() < 0.35:
        result = (result if random.random() < 0.4 else {}) | {
            random.choice(["anyOf"] * 3 + ["allOf", "oneOf"]): branches()
        }
    return result


def near(random, part, root, depth=4):
    if not isinstance(part, dict) or not depth or random.random() < 0.04:
        return value(random, 1)
    if "$ref" in part:
        return near(random, root, root, depth - 1)
    if "const" in part or "enum" in part:
        return random.choice(part.get("enum") or [part["const"]])
    if branches := part.get("anyOf") or part.get("allOf") or part.get("oneOf"):
        return near(random, random.choice(branches), root, depth)
    kind = part.get("type", TYPES)
    kind = kind if isinstance(kind, str) else random.choice(kind)
    if kind == "array":
        places = [*part.get("prefixItems", []), *[part.get("items")] * 4]
        return [near(random, each, root, depth - 1) for each in places[: random.randrange(5)]]
    if kind == "object":  # in the schema's order, and then names that it does not have
        names = [name for name in NAMES if name in part.get("required", []) or random.random() < 0.3]
        names += [name for name in OTHER_NAMES if random.random() < 0.15]
        inner = part.get("properties", {})
        return {
            name: near(random, inner.get(name, part.get("additionalProperties")), root, depth - 1) for name in names
        }
    return random.choice({"null": [None], "boolean": [True, False], "string": TEXTS}.get(kind, NUMBERS))
