"""slice_update changes a state in place where it can. Whoever else reads the old value must still find it."""

import numpy as np
import pytest

from support.programs import evaluate, write_text

T = "tensor<fp32, [256]>"
X = np.arange(1, 5, dtype=np.float32)
READ, WRITE = f"{T} old = read_state(input = s);", "write_state(input = s, data = new);"


def ints(*numbers):
    return f"tensor<int32, [{len(numbers)}]>({list(numbers)})"


def part(name, source, start):
    return f"tensor<fp32, [4]> {name} = slice_by_size(x = {source}, begin = {ints(start)}, size = {ints(4)});"


def update(value="u", start=2):
    return f"{T} new = slice_update(x = old, update = {value}, begin = {ints(start)}, end = {ints(start + 4)});"


def holding(times):
    """A state to whose elements 2 to 5 x has been added so often."""
    return np.pad(times * X, (2, 250))


ADD = f"{READ} {part('p', 'old', 2)} tensor<fp32, [4]> u = add(x = p, y = x);"
# Each body, and what the third evaluation gives.
PROGRAMS = {
    "no other reader": (f"{ADD} {update()} {WRITE} {T} y = read_state(input = s);", holding(3)),
    "the old value is read later": (f"{ADD} {update()} {WRITE} {T} y = relu(x = old);", holding(2)),
    "an earlier read is the output": (f"{T} y = read_state(input = s); {ADD} {update()} {WRITE}", holding(2)),
    "a view of the old value": (f"{ADD} {part('y', 'old', 2)} {update()} {WRITE}", 2 * X),
    "a read before the write": (f"{ADD} {update()} {T} y = read_state(input = s); {WRITE}", holding(2)),
    "never written": (f"{ADD} {update()} {T} y = relu(x = new);", holding(1)),
    "written with something else": (
        f"{ADD} {update()} {T} y = add(x = new, y = new); write_state(input = s, data = y);",
        holding(14),
    ),
    "another state holds the same": (
        f"{ADD} {update()} {WRITE} {T} y = read_state(input = t); write_state(input = t, data = new);",
        holding(2),
    ),
    "the update overlaps its place": (
        f"{READ} {T} first = slice_update(x = old, update = x, begin = {ints(0)}, end = {ints(4)});"
        f"{part('u', 'first', 0)} {update().replace('old', 'first')} {WRITE} {T} y = read_state(input = s);",
        np.pad([1, 2, 1, 2, 3, 4], (0, 250)),
    ),
    "the state was given a constant": (
        f"{ADD} {update()} {T} y = relu(x = new); write_state(input = s, data = {T}({holding(5).tolist()}));",
        holding(6),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_reader_sees_the_value_that_it_read(anneal, tmp_path, name):
    body, expected = PROGRAMS[name]
    path = write_text(tmp_path, f"tensor<fp32, [4]> x, state<{T}> s, state<{T}> t", body, "y")
    for options in ([], ["--verbatim"]):
        np.testing.assert_array_equal(evaluate(anneal, path, {"x": X}, "--repeat=3", *options)["y"], expected)
