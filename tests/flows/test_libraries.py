"""Synthesis and the cost fit with a library that is not Nangate45."""

import re

import pytest

from kpugen.flows import cost_fitting, fit_costs, predict, synthesize
from kpugen.flows.synthesis.libraries import open_library
from kpugen.hw import InputError, load_design
from kpugen.models.cost.costs import load_costs
from kpugen.reports import print_result
from kpugen.toolchain.programs import NANGATE45_LIBERTY

SMALL = "mac rows=1 cols=1 weights=mxfp4 activations=int8 output_bits=8"
NANGATE45_UM2 = 3093


@pytest.fixture(scope="module")
def other_text():
    """Other names for cells and pins, other units, and twice the area."""
    text = re.sub(r"\b([A-Z0-9]+)_X(\d+)\b", r"my_\1_\2", NANGATE45_LIBERTY.get().path.read_text())
    text = re.sub(r"\b(Z|CK|CI|CO)\b", r"P\1", text).replace("NangateOpenCellLibrary", "other")
    text = re.sub(r"(\sarea\s*: )([\d.]+)", lambda found: f"{found[1]}{2 * float(found[2])}", text)
    return re.sub(r"drive_strength\s*: \d+;", "", text).replace('"1nW"', '"10pW"')


def test_costs_can_be_fitted_to_another_library(other_text, tmp_path, monkeypatch, capsys):
    file, design = tmp_path / "my cells.lib", load_design(*SMALL.split())
    file.write_text(other_text)
    technology = open_library(file).technology
    assert technology.buffers == ("my_BUF_1", "my_BUF_2", "my_BUF_4")
    assert (technology.flip_flop, technology.full_adder) == ("my_DFF_1", "my_FA_1")

    monkeypatch.setattr(cost_fitting, "FIT_DESIGNS", (SMALL,))
    fit = fit_costs(tmp_path / "costs.json", liberty=file, macro_um2_per_bit=2)
    gates = synthesize(design, recipe="baseline", liberty=file)
    assert gates.library == fit.library == "other" and 0.5 < gates.critical_path_ns < 10
    assert fit.designs[0].synthesized_um2 == pytest.approx(gates.area_um2.logic)
    assert predict(design, costs=fit.file).area_um2.total == pytest.approx(gates.area_um2.total, rel=0.01)
    assert gates.area_um2.logic == pytest.approx(2 * NANGATE45_UM2, rel=0.02)
    leakages = (load_costs(each).of("baseline").leakage_nw_per_um2 for each in (fit.file, None))
    assert next(leakages) == pytest.approx(next(leakages) / 200, rel=0.2)
    print_result(fit)
    assert "Wrote the costs for other" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lacking", "message"),
    [("library", "no library group"), ("my_DFF_", "no plain rising-edge"), ("my_FA_", "no full adder")],
)
def test_a_library_that_lacks_something_is_refused(other_text, tmp_path, lacking, message):
    pieces = re.split(r"(?=\n\s*cell\s*\()", other_text)
    kept = [piece for piece in pieces[1:] if re.search(r"\(my_(BUF|DFF|FA)_1\)", piece) and f"({lacking}" not in piece]
    (tmp_path / "cells.lib").write_text("".join([*pieces[: lacking != "library"], *kept]))
    with pytest.raises(InputError, match=message):
        synthesize("mac", liberty=tmp_path / "cells.lib")
