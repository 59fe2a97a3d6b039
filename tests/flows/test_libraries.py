"""Libraries that are not Nangate45."""

import gzip
import re
from itertools import product

import pytest

from kpugen.flows import cost_fitting, delay_fitting, fit_costs, predict, synthesize, verify
from kpugen.flows.synthesis.liberty.functions import truth_table
from kpugen.flows.synthesis.liberty.power_tables import read_power_tables
from kpugen.flows.synthesis.libraries import open_library
from kpugen.hw import InputError, load_design
from kpugen.models.cost.costs import load_costs
from kpugen.reports import print_result
from kpugen.toolchain.programs import ICARUS, NANGATE45_LIBERTY

SMALL = "mac rows=1 cols=1 weights=mxfp4 activations=int8 output_bits=8"


@pytest.fixture(scope="module")
def other_text():
    """Other names for cells and pins, some of them Verilog's keywords; other units; and twice the area."""
    text = re.sub(r"\b([A-Z0-9]+)_X(\d+)\b", r"my_\1_\2", NANGATE45_LIBERTY.get().path.read_text())
    text = re.sub(r"\b(Z|CK|CI|CO)\b", r"P\1", text).replace("NangateOpenCellLibrary", "other")
    keywords = {"my_NAND2_1": "nand", "my_INV_1": "not", "my_DFF_1": "reg", "ZN": "output", "PCK": "edge"}
    text = re.sub(rf"\b({'|'.join(keywords)})\b", lambda found: keywords[found[0]], text)
    text = re.sub(r"(\sarea\s*: )([\d.]+)", lambda found: f"{found[1]}{2 * float(found[2])}", text)
    return re.sub(r"drive_strength\s*: \d+;", "", text).replace('"1nW"', '"10pW"')


def test_costs_can_be_fitted_to_another_library(other_text, tmp_path, monkeypatch, capsys):
    file, design = tmp_path / "my cells.lib", load_design(*SMALL.split())
    file.write_text(other_text)
    technology = open_library(file).technology
    assert technology.buffers == ("my_BUF_1", "my_BUF_2", "my_BUF_4")
    assert (technology.flip_flop, technology.full_adder) == ("reg", "my_FA_1")

    monkeypatch.setattr(cost_fitting, "FIT_DESIGNS", (SMALL,))
    monkeypatch.setattr(delay_fitting, "TIMED_DESIGNS", (SMALL,))
    fit = fit_costs(tmp_path / "costs.json", liberty=file, macro_um2_per_bit=2)
    gates = synthesize(design, recipe="baseline", liberty=file, output=tmp_path)
    assert "\n\\nand  g" in (tmp_path / "netlist.v").read_text()
    ICARUS.get().run(["-i", "-t", "null", "netlist.v"], tmp_path)
    assert gates.library == fit.library == "other" and 0.5 < gates.critical_path_ns < 10
    assert fit.designs[0].synthesized_um2 == pytest.approx(gates.area_um2.logic)
    assert predict(design, costs=fit.file).area_um2.total == pytest.approx(gates.area_um2.total, rel=0.01)
    assert predict(design, costs=fit.file).critical_path_ns == pytest.approx(gates.critical_path_ns, rel=0.01)
    assert gates.area_um2.logic == pytest.approx(2 * synthesize(design, recipe="baseline").area_um2.logic, rel=0.02)
    leakages = (load_costs(each).of("baseline").leakage_nw_per_um2 for each in (fit.file, None))
    assert next(leakages) == pytest.approx(next(leakages) / 200, rel=0.2)
    print_result(fit)
    assert "Wrote the costs for other" in capsys.readouterr().out


HEAD = """/* Grüße */ library ("mini") { time_unit : "1ps" ; leakage_power_unit : 1pW
  capacitive_load_unit (1, pf); nom_voltage : 1; default_operating_conditions : nowhere;
  power_lut_template (by_load) { variable_1 : total_output_net_capacitance; index_1 ("0, 1"); }
"""
PINS = "pin (A, B) { direction : input; capacitance : 0.002 }"
ONE_PIN = PINS.replace("A, B", "A")
CELLS = {
    "buf": f'area : 3; {ONE_PIN} pin (Y) {{ direction : output; function : "A"; }}',
    "lpflow_buf": f'area : 1; {ONE_PIN} pin (Y) {{ direction : output; function : "A"; }}',
    "inv": f"""area : 2
        leakage_power () {{ when : "A"; value : 100; related_pg_pin : VDD; }}
        leakage_power () {{ when : "A"; value : 20; related_pg_pin : VSS; }}
        leakage_power () {{ when : "!A"; value : 40; related_pg_pin : VDD; }}
        {ONE_PIN} pin (Y) {{ direction : output; function : "!A";
          internal_power () {{ related_pin : A; related_pg_pin : VDD; power (by_load) {{ values ("0.003, 0.003"); }} }}
          internal_power () {{ related_pin : A; related_pg_pin : VSS; power (by_load) {{ values ( \\
            "0.001, 0.001"); }} }} }}""",
    "nand": f'area : 4; {PINS} pin (Y) {{ direction : output; function : "(A B)\'"; }}',
    "dffr": """area : 9; ff (S, SN) { clocked_on : "C"; next_state : "D"; clear : "!RN"; }
        pin (C, D, RN) { direction : input; capacitance : 0.001; } pin (Q) { direction : output; function : "S"; }""",
}


def mini(*names):
    return HEAD + "".join(f"cell ({name}) {{ {CELLS[name]} }}\n" for name in names or CELLS) + "}\n"


@pytest.mark.parametrize("form", ["plain", "windows", "gzip", "two files", "folder", "twice"])
def test_a_library_reads_the_same_in_each_form(tmp_path, form):
    first, second = tmp_path / "a.lib", tmp_path / "b.LIB.gz"
    is_split = form in ("two files", "folder")
    text = mini("buf", "lpflow_buf", "inv") if is_split else mini()
    first.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig") if form == "windows" else text.encode())
    second.write_bytes(gzip.compress((mini("nand", "dffr") if is_split else text).encode()))
    given = {"gzip": second, "two files": [first, second], "twice": [first, second], "folder": tmp_path}
    library = open_library(given.get(form, first))
    cells = library.liberty.cells
    assert set(cells) == {"buf", "inv", "nand", "dffr"} and library.technology.buffers == ("buf",)
    assert cells["nand"].input_load_ff == {"A": 2, "B": 2} and cells["dffr"].idle_levels == {"RN": "1"}
    assert cells["inv"].leakage_nw == pytest.approx((0.120 + 0.040) / 2)
    assert read_power_tables(library.path).energies_fj("inv", "Y", 0, 1) == {"A": pytest.approx(4)}


@pytest.mark.parametrize(
    ("texts", "dont_use", "message"),
    [
        (["module m; endmodule"], (), "no library group"),
        ([mini()[:-2]], (), "cut short"),
        ([mini().replace("area : 4;", "area = 4;")], (), "not valid Liberty in line 14"),
        ([mini().replace("area : 4;", "area : big;")], (), "make it a number"),
        ([mini("buf", "inv", "nand")], (), "no plain rising-edge flip-flop"),
        ([mini(), mini("inv")], (), "inv is in both"),
        ([mini("buf"), mini("inv").replace("nom_voltage : 1", "nom_voltage : 2")], (), "differ in nom_voltage"),
        ([mini()], ["nor*"], "no cell of mini matches"),
        ([mini()], ["b?f"], "no buffer .* exclude fewer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_library_that_cannot_be_used_is_refused_by_cause(tmp_path, texts, dont_use, message):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.lib").write_text(text)
    with pytest.raises(InputError, match=message):
        synthesize("mac", liberty=tmp_path, dont_use=dont_use)


def test_a_function_may_be_a_long_sum_of_products():
    """ASAP7 writes its nine-input AND-OR-invert gate so."""
    groups = [[f"{letter}{at}" for at in "123"] for letter in "ABC"]
    pins, spelt_out = (
        [pin for group in groups for pin in group],
        " + ".join(f"(!{a} * !{b} * !{c})" for a, b, c in product(*groups)),
    )
    expected = sum(all(state >> low & 7 != 7 for low in (0, 3, 6)) << state for state in range(512))
    assert truth_table(spelt_out, pins) == expected


def test_excluded_cells_are_not_offered_to_the_mapper():
    names = set(open_library(dont_use=["AOI*", "FA_X1"]).liberty.cells)
    assert "OAI21_X1" in names and not any(name.startswith(("AOI", "FA_")) for name in names)


@pytest.mark.parametrize(
    "name",
    [
        "sg13g2_stdcell_typ_1p20V_25C.lib",
        pytest.param("sky130_fd_sc_hd__tt_025C_1v80.lib.gz", marks=pytest.mark.slow),
        pytest.param("gf180mcu_fd_sc_mcu7t5v0__tt_025C_5v00.lib.gz", marks=pytest.mark.slow),
        pytest.param("asap7", marks=pytest.mark.slow),
    ],
)
def test_a_published_library_works_as_it_comes(data, name):
    design, liberty = load_design(*SMALL.split()), data / "liberty" / name
    assert not any(re.search("lpflow|dly|clk|ICG|lgcp|TBUF|bufz", each) for each in open_library(liberty).liberty.cells)
    logic = (cell for cell in open_library(liberty).liberty.cells.values() if not cell.storage)
    assert None not in [truth_table(each, cell.inputs) for cell in logic for each in cell.functions.values()]
    result = synthesize(design, liberty=liberty, power=True)
    assert result.power.leakage_mw > 0 and result.power.internal_mw > 0
    assert verify(design, netlist=True, liberty=liberty, simulator="icarus", only="slow_producer").passed


@pytest.mark.slow
def test_costs_that_are_fitted_to_a_published_library_predict_another_size(data, tmp_path, monkeypatch):
    liberty, unseen = data / "liberty" / "sg13g2_stdcell_typ_1p20V_25C.lib", load_design(*SMALL.split(), "cols=3")
    monkeypatch.setattr(cost_fitting, "FIT_DESIGNS", (SMALL,))
    monkeypatch.setattr(delay_fitting, "TIMED_DESIGNS", (SMALL,))
    predicted = predict(unseen, costs=fit_costs(tmp_path / "costs.json", liberty=liberty).file)
    gates = synthesize(unseen, recipe="baseline", liberty=liberty)
    assert predicted.library == gates.library != predict(unseen).library
    assert predicted.area_um2.logic == pytest.approx(gates.area_um2.logic, rel=0.05)
    # One design cannot tell the fit how delay grows with size, so the path is that of the design that it saw.
    seen = load_design(*SMALL.split())
    timed_ns = synthesize(seen, recipe="baseline", liberty=liberty).critical_path_ns
    assert predict(seen, costs=tmp_path / "costs.json").critical_path_ns == pytest.approx(timed_ns, rel=0.01)
