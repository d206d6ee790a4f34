"""A folder of src/ includes only from itself and from those before it in LAYERS."""

import re
from pathlib import Path

import pytest

from support.structure import INCLUDE, include_circles, sources

ROOT = Path(__file__).resolve().parents[2]
LAYERS = "base kernels ir mil backend text model engine api hub telemetry service server cli".split()  # noqa: SIM905


def misplaced_includes(src):
    for name, path in sources(src).items():
        allowed = LAYERS[: LAYERS.index(name.split("/")[0]) + 1]
        for included in INCLUDE.findall(path.read_text()):
            if included != "anneal.h" and (included.split("/")[0] not in allowed or ".." in included):
                yield f"{name} includes {included}"


def test_every_folder_has_a_place_in_the_order():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(LAYERS)


def test_includes_point_only_to_earlier_layers():
    assert list(misplaced_includes(ROOT / "src")) == []


@pytest.mark.parametrize("included", ["engine/engine.h", "base/../engine/engine.h", "engine.h"])
@pytest.mark.parametrize("name", ["ir/a.c", "ir/a.h", "ir/a.cpp", "ir/a.hpp"])
def test_a_misplaced_include_is_found(tmp_path, name, included):
    (tmp_path / "ir").mkdir()
    (tmp_path / name).write_text(f'#include "anneal.h"\n#include "base/error.h"\n#include "{included}"\n')
    assert list(misplaced_includes(tmp_path)) == [f"{name} includes {included}"]


def test_no_includes_go_round_in_a_circle():
    assert list(include_circles(ROOT / "src")) == []


def test_a_circle_of_includes_is_found(tmp_path):
    for name, included in {"a.h": "b.hpp", "b.hpp": "c.h", "c.h": "a.h", "a.c": "a.h"}.items():
        (tmp_path / name).write_text(f'#include "{included}"\n')
    assert list(include_circles(tmp_path)) == ["a circle of includes: a.h -> b.hpp -> c.h -> a.h"]


def test_the_public_header_and_the_examples_need_no_internal_header():
    for path in [ROOT / "include/anneal.h", *(ROOT / "examples").glob("*.c")]:
        assert set(INCLUDE.findall(path.read_text())) <= {"anneal.h"}, path


def reachable(path, seen):
    for included in set(INCLUDE.findall(path.read_text())) - seen - {"anneal.h"}:
        seen.add(included)
        reachable(ROOT / "src" / included, seen)
    return seen


def test_a_route_cannot_reach_a_backend_but_through_the_service():
    for path in (ROOT / "src/server").rglob("*.[ch]"):
        inner = {
            name
            for name in reachable(path, set())
            if name.startswith(("backend/", "api/", "service/core/service_internal", "service/ops"))
        }
        assert not inner and not re.search(r"\banneal_program_\w+\(", path.read_text()), path
    for function, owner in [("an_compilation_run", "compile.c"), ("an_program_run", "local_evaluate.c")]:
        assert [path.name for path in (ROOT / "src/service").rglob("*.c") if function in path.read_text()] == [owner]


def test_only_the_place_that_chooses_the_table_knows_of_the_fleet():
    """The worker's command starts the fleet's other side."""
    knowing = [
        name
        for name, path in sources(ROOT / "src").items()
        if not name.startswith("service/fleet/") and re.search(r'"service/fleet/|service->fleet\b', path.read_text())
    ]
    assert sorted(Path(name).name for name in knowing) == ["service.c", "worker.c"]
