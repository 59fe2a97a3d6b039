"""Coverage, on a module small enough to work out by hand and on a small unit."""

import json

import pytest

from kpugen.cli import main
from kpugen.flows import verify
from kpugen.hw import InputError, MacParams
from kpugen.hw.rtl import Port, RtlModule
from kpugen.reports import print_result
from kpugen.sim.bins import unit_bins
from kpugen.sim.case import Case
from kpugen.sim.statements import statements_of

SMALL = MacParams(rows=1, cols=1, weights="mxfp4", activations="int8", output_bits=8)

EXAMPLE = """\
module example (
  input wire clk,
  input wire [3:0] a,
  output wire [1:0] y,
  output wire z
);
  reg [1:0] r;

  wire [1:0] w = a[0] ? (a[1] ? a[3:2] : 2'd1) : {a[2],
      (a[3] ? 1'd0 : 1'd1)};
  inner part (
    .plain(a[1:0]),
    .worked(~w)
  );

  always @(posedge clk) begin
    if (a[0]) r <= 2'd0;
    else if (a <= 4'd3) r <= w;
  end

  assign y = r;
  assign z = 1'd0;
endmodule
"""


def test_a_statement_has_an_arm_for_each_way_through_it():
    inner = RtlModule("inner", "", (Port("plain", "input", 2), Port("worked", "input", 2)), ())
    found = statements_of(RtlModule("example", EXAMPLE, (), ("inner",)), {"inner": inner})
    assert {(each.line, *each.target): {" ".join(arm) for arm in each.arms} for each in found} == {
        (9, "w", 2): {"a[0]", "a[0] a[1]", "a[0] !a[1]", "!a[0]", "!a[0] a[3]", "!a[0] !a[3]"},
        (13, "part.worked", 2): set(),
        (17, "r", 2): {"(a[0])"},
        (18, "r", 2): {"!(a[0]) (a <= 4'd3)", "!(a[0]) !(a <= 4'd3)"},
        (21, "y", 2): set(),
    }


def test_less_stimulus_gives_less_coverage_and_says_what_was_missed(capsys):
    assert main(["verify", *str(SMALL).split(), "--coverage", "--json"]) == 0
    whole = json.loads(capsys.readouterr().out)["coverage"]
    idle, one = (verify(SMALL, coverage=True, only=name) for name in ("idle_after_reset", "long_sum"))
    for kind in ("line", "toggle", "functional"):
        least, less = (getattr(each.coverage, kind).percent for each in (idle, one))
        assert least < 10 and least < less < whole[kind]["percent"] - 10
    assert whole["line"]["percent"] > 85
    assert len(whole["missed_lines"]) == whole["line"]["total"] - whole["line"]["hit"]

    bins = one.coverage.bins
    assert (bins["weights: a beat moves"], bins["results: a beat moves"]) == (20, 1)
    assert (bins["a sum of several tiles"], bins["a sum of one tile"]) == (1, 0)
    assert "results: NaN" in set(one.coverage.missed_bins) - set(whole["missed_bins"])
    print_result(one)
    shown = capsys.readouterr().out
    assert "Lines not hit:\n  mac" in shown and "Bins not hit:" in shown and "which --json lists" in shown


def test_bins_count_beats_by_their_values():
    case, results = Case("by hand"), SMALL.streams[-1]
    for mantissa, exponent, overflow, nan in ((0, -512, 0, 1), (-3, -512, 0, 0), (127, 511, 1, 0), (0, -512, 0, 0)):
        case.add(results, {"mantissas": mantissa, "exponents": exponent, "overflow": overflow, "nan": nan})
    assert {name: count for name, count in unit_bins(SMALL, [case]).items() if count} == {
        "results: all zero": 2,
        "results: too small for the lowest exponent": 1,
        "results: saturated": 1,
        "results: NaN": 1,
    }


@pytest.mark.parametrize("options", [{"netlist": True}, {"simulator": "icarus"}])
def test_coverage_is_of_the_rtl_under_verilator(options):
    with pytest.raises(InputError, match="on the RTL under Verilator"):
        verify(SMALL, coverage=True, **options)
