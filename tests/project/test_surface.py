"""What has been released stays. surface.txt may gain lines, and a struct that is meant to grow may get larger."""

from pathlib import Path

import pytest

import manual
from surface import surface

pytestmark = pytest.mark.heavy
HERE = Path(__file__).parent
# These begin with struct_size, or only the library allocates them and never in an array.
MAY_GROW = {"load_options", "request", "program_options", "report", "problem", "info", "piece", "result", "port"}
MAY_GROW |= {"warning", "program_info", "outputs"}


def breaks(recorded, current):
    sizes = {line.split()[1]: int(line.split()[-1]) for line in current if line.startswith("size ")}

    def has_grown(kind, name, *rest):
        return kind == "size" and name.removeprefix("anneal_") in MAY_GROW and sizes.get(name, 0) > int(rest[-1])

    return [line for line in recorded if line not in current and not has_grown(*line.split())]


def test_nothing_that_was_released_has_changed_and_all_that_is_new_is_recorded(anneal):
    recorded, current = (HERE / "surface.txt").read_text().splitlines(), surface(str(anneal))
    assert breaks(recorded, current) == [], "this would break users' programs"
    assert set(current) - set(recorded) == set(), "record it: tools/surface.py build/anneal > tests/project/surface.txt"


def test_a_break_is_found():
    recorded = ["size anneal_result = 8", "size anneal_tensor = 8", "route GET /a"]
    assert breaks(recorded, ["size anneal_result = 16", "size anneal_tensor = 16", "route GET /b"]) == recorded[1:]


def test_the_manual_page_is_todays(anneal):
    page = "\n".join(manual.page(str(anneal))) + "\n"
    assert (HERE / "../../packaging/anneal.1").read_text() == page, "tools/manual.py build/anneal > packaging/anneal.1"
