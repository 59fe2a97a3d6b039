"""Planting faults, and telling the caught from the harmless."""

import re
from dataclasses import replace
from functools import partial

import pytest

from kpugen.flows.generation import build_rtl
from kpugen.hw import KdaParams, MacParams, ToolError
from kpugen.sim.cases import cases_for
from kpugen.sim.equivalence import prove_harmless
from kpugen.sim.faults import FaultTrial
from kpugen.sim.mutation import KINDS, draw_faults, expressions
from kpugen.sim.runner import run_cases

MAC = MacParams(rows=1, cols=1, weights="mxfp4", activations="int8", output_bits=8)
KDA = KdaParams(heads=1, key_dim=1, value_dim=2, lanes=1, state_bits=12, vector_bits=8)
ALL = 10**6


def dropped_enable(design, register):
    faults = draw_faults(build_rtl(design), ALL, 0)
    return next(fault for fault in faults if fault.expression.register == register and fault.new == "1'd1")


def test_a_seed_draws_the_same_distinct_faults_of_every_kind():
    rtl = build_rtl(MAC)
    faults = draw_faults(rtl, 50, 1)
    assert faults == draw_faults(rtl, 50, 1) != draw_faults(rtl, 50, 2)
    assert len(set(faults)) == 50
    assert {fault.kind for fault in faults} == set(KINDS)


def test_every_assignment_can_get_a_fault():
    rtl = build_rtl(KDA)
    for module in (module for module in rtl.modules if not module.macro_bits):
        ends = {found.end for found in expressions(rtl, module)}
        statements = re.finditer(r"^(?!  localparam).* <?= [^;]*", module.verilog, re.M)
        assert {statement.end() for statement in statements} <= ends


def test_the_bench_catches_one_fault_and_a_proof_clears_another():
    rtl, cases = build_rtl(MAC), [case for case in cases_for(MAC, 0) if case.name == "mixed_tiles"]
    faults = draw_faults(rtl, ALL, 0)
    harmful = dropped_enable(MAC, "valid_after_accumulate")
    # The two terms of a full adder's carry are never both high.
    carry = re.search(r"tree_carry\d+ = ", rtl.files["mac_dot1.v"])
    swaps = (each for each in faults if each.module == "mac_dot1" and each.old == " | ")
    harmless = replace(next(each for each in swaps if each.expression.start == carry.end()), new=" ^ ")
    planted = [harmful, harmless, *faults[:40]]

    bench = partial(run_cases, streams=MAC.streams)
    trial = FaultTrial(rtl, bench, [cases], planted)
    assert (trial.catches(harmful), trial.catches(harmless)) == (True, False)
    assert prove_harmless(rtl, MAC.streams, harmless) == "same logic"
    assert prove_harmless(rtl, MAC.streams, replace(harmless, new=" & ")) is None
    assert prove_harmless(rtl, MAC.streams, harmful) is None

    cases[0].beats["results"].pop()
    with pytest.raises(ToolError, match="with no fault turned on"):
        FaultTrial(rtl, bench, [cases], planted)


@pytest.mark.parametrize(("state", "proof"), [("sram", "same behaviour"), ("stream", None)])
def test_an_enable_is_proved_needless_only_where_nothing_stalls(state, proof):
    """A macro takes each new word at once, but a port can make it wait."""
    design = KDA.replace(state=state)
    assert (
        prove_harmless(build_rtl(design), design.streams, dropped_enable(design, "new_word_after_read_sum_total"))
        == proof
    )
