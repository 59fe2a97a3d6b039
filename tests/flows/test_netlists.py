"""The benches on mapped gates."""

import json
from itertools import product

import pytest

from kpugen.cli import main
from kpugen.flows import synthesize, verification, verify
from kpugen.flows.synthesis.liberty.functions import parse_function
from kpugen.hw import InputError, MacParams, ToolError
from kpugen.reports import print_result

SMALL = MacParams(rows=4, cols=2, weights="int4", activations="int8", output_bits=12)


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("!(A & B)", "11111100"),
        ("A B' + C", "01011101"),
        ("A | B * C", "00011111"),
        ("A ^ B & C", "00010100"),
        ("(A + B)' ^ !C", "01101010"),
        ("1 & !!A | 0", "00001111"),
    ],
)
def test_liberty_functions_have_libertys_precedence(text, table):
    rows = ({"A": a, "B": b, "C": c, "0": 0, "1": 1} for a, b, c in product((0, 1), repeat=3))
    assert "".join(str(parse_function(text)(row) & 1) for row in rows) == table


@pytest.mark.parametrize("text", ["", "A &", "(A", "A)", "A; endmodule", "(" * 5000])
def test_what_is_not_a_function_is_refused(text):
    with pytest.raises(ToolError, match=r"not a Boolean expression|nests over 100 deep"):
        parse_function(text)


def test_the_cells_that_synth_counts_pass_every_case(capsys):
    assert main(["verify", *str(SMALL).split(), "--netlist", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["tests"] > 5 and result["netlist"]["recipe"] == "area"
    assert result["netlist"]["cells"] == sum(row.cells * row.instances for row in synthesize(SMALL).modules)


def test_a_broken_gate_fails(monkeypatch, capsys):
    build = verification.build_netlist

    def with_a_wrong_cell(*arguments, **options):
        netlist, buffers = build(*arguments, **options)
        gate = next(gate for gate in netlist["mac_dot4"].gates if gate.kind == "XNOR2_X1")
        gate.kind, gate.pins["Z"] = "XOR2_X1", gate.pins.pop("ZN")
        return netlist, buffers

    options = {"netlist": True, "simulator": "icarus", "only": "slow_producer"}
    assert verify(SMALL, **options).passed
    monkeypatch.setattr(verification, "build_netlist", with_a_wrong_cell)
    result = verify(SMALL, **options)
    assert not result.passed and "mantissas" in result.cases[0].failure
    print_result(result)
    assert "--netlist --recipe area" in capsys.readouterr().out


def test_a_recipe_needs_the_netlist():
    with pytest.raises(InputError, match="add --netlist"):
        verify(SMALL, recipe="speed")
