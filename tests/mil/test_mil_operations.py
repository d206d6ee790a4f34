"""Each operation against an independent oracle, on seeded random shapes, layouts and arguments."""

import re
import zlib
from pathlib import Path

import numpy as np
import numpy_cases
import pytest
import torch_cases
from sheet import Sheet

from support.programs import mil

CASES = numpy_cases.CASES | torch_cases.CASES
USES = 8
THREADED = {"chain", "transpose", "matmul", "conv", "conv_3x3", "softmax", "topk"}
NAMES = [pytest.param(name, marks=[pytest.mark.threads] * (name in THREADED)) for name in CASES]


def sheet_of(name, **options):
    sheet = Sheet([zlib.crc32(name.encode()), *options.values()], **options)
    with np.errstate(all="ignore"):
        for _ in range(USES):
            CASES[name](sheet)
    return sheet


@pytest.mark.parametrize("name", NAMES)
def test_an_operation_agrees_with_its_oracle(anneal, tmp_path, name):
    sheet = sheet_of(name)
    path = sheet.program.write(tmp_path)
    sheet.verify(anneal, path, "--threads=3")
    sheet.verify(anneal, path, "--threads=1", "--verbatim", ANNEAL_KERNELS="portable")


@pytest.mark.parametrize("name", CASES)
def test_it_does_so_with_sizes_known_only_at_run_time(anneal, tmp_path, name):
    sheet = sheet_of(name, flexible=True)
    sheet.verify(anneal, sheet.program.write(tmp_path), "--repeat=2")


@pytest.mark.parametrize("name", CASES)
def test_it_does_so_ported_to_ios16_and_back(anneal, tmp_path, name):
    sheet = sheet_of(name)
    mil(anneal, "port", sheet.program.write(tmp_path), "--output", tmp_path / "old")
    sheet.verify(anneal, tmp_path / "old")
    mil(anneal, "port", tmp_path / "old", "--to=ios18", "--output", tmp_path / "new")
    sheet.verify(anneal, tmp_path / "new")


@pytest.mark.parametrize("name", ["gather", "gather_along_axis"])
def test_negative_indices_are_wrapped_on_the_way_to_ios18(anneal, tmp_path, name):
    sheet = sheet_of(name, opset=16, flexible=True)
    path = sheet.program.write(tmp_path)
    sheet.verify(anneal, path)
    mil(anneal, "port", path, "--to=ios18", "--output", tmp_path / "new")
    ported = tmp_path / "new/model.mil"
    ported.write_text(ported.read_text().replace(f"= {name}(x", f"= {name}(validate_indices = bool(true), x"))
    assert "validate_indices" in ported.read_text()
    sheet.verify(anneal, ported)


def test_every_operation_in_the_table_has_a_case():
    table = (Path(__file__).resolve().parents[2] / "src/ir/ops.c").read_text()
    names = set(re.findall(r'\] =\s*\{"(\w+)"', table))
    used = {name for case in CASES for name in re.findall(r"= (\w+)\(\w* ?=", sheet_of(case).main.text())}
    elsewhere = {"const", "read_state", "write_state", "other", "attention", "rms_norm", "rope", "swiglu"}
    assert len(names) > 100
    assert {name for name in names - used - elsewhere if not name.startswith("constexpr_")} == set()
