"""Power from gates: the arithmetic against the library's text and OpenSTA, and the toggles against Icarus."""

import json
import re
from collections import Counter, defaultdict

import pytest

from kpugen.cli import main
from kpugen.flows import synthesize
from kpugen.flows.chips.model_files import compile_design
from kpugen.flows.generation import build_rtl
from kpugen.flows.hierarchy import instances_of
from kpugen.flows.synthesis import power
from kpugen.flows.synthesis.activity import chip_flags, owners_of
from kpugen.flows.synthesis.circuits import circuit_of
from kpugen.flows.synthesis.energy import EnergyModel
from kpugen.flows.synthesis.gate_models import gate_level_rtl
from kpugen.flows.synthesis.liberty.power_tables import read_power_tables
from kpugen.flows.synthesis.libraries import open_library
from kpugen.flows.synthesis.measurement import build_netlist
from kpugen.flows.synthesis.netlist import Gate, MappedModule, instance_counts, structural_verilog
from kpugen.hw import KdaParams
from kpugen.hw.rtl import Port
from kpugen.models.cost.area import inventory
from kpugen.reports import print_result
from kpugen.sim.probes import signals_of
from kpugen.sim.runner import run_cases
from kpugen.sim.steady import steady_run
from kpugen.toolchain.programs import OPENSTA

SMALL = KdaParams(heads=1, key_dim=2, value_dim=2, state_bits=12, vector_bits=8)
VOLTS, WIRE_FF = 1.1, 0.7


@pytest.fixture(scope="module")
def library():
    return open_library()


def test_energies_are_those_in_the_librarys_text(library):
    tables = read_power_tables(library.path)
    # NAND2_X1's first row, for a fall and a rise of ZN, at its first load and half way to its second.
    slew, first, second = 0.00117378, 0.365616, 1.8549
    expected = {"A1": (0.212994 + 2.187802) / 2, "A2": (0.221749 + 2.882249) / 2}
    assert tables.energies_fj("NAND2_X1", "ZN", slew, first) == pytest.approx(expected)
    between = (0.212994 + 2.187802 + 0.234417 + 2.234387) / 4
    assert tables.energies_fj("NAND2_X1", "ZN", slew, (first + second) / 2)["A1"] == pytest.approx(between)
    # DFF_X1's clock pin, half way between two slews, over its four states.
    falls = 4.497803 + 4.465589 + 7.580013 + 7.545830 + 7.539890 + 7.504660 + 4.265302 + 4.236623
    rises = 2.441622 + 2.424683 + 2.627385 + 2.610493
    clock = tables.energies_fj("DFF_X1", "CK", (slew + 0.00472397) / 2, 0)
    assert clock == pytest.approx({"": (falls + rises) / 16})


def one_cell(kind, inputs, outputs):
    """A module whose ports are the cell's pins. Its nets are numbered from 0, in that order."""
    names = ["clk" if pin == "CK" else pin for pin in (*inputs, *outputs)]
    ports = tuple(Port(name, "output" if name in outputs else "input", 1) for name in names)
    gate = Gate("g0", kind, {pin: [net] for net, pin in enumerate((*inputs, *outputs))})
    return MappedModule("top", ports, {name: [net] for net, name in enumerate(names)}, [gate])


def energy_of(library, module, toggles):
    circuits = {"top": circuit_of(module, (), library.liberty)}
    return EnergyModel(circuits, library.liberty, library.technology).energy("top", toggles)


def test_a_flip_flop_that_holds_still_costs_its_clock_pin(library):
    energy = energy_of(library, one_cell("DFF_X1", ("CK", "D"), ("Q", "QN")), {})
    # At slews of 0.017 and 0.041 ns, the clock pin's tables give 7.2 and 7.5 fJ for a rise and a fall.
    assert energy[:2] == (0, 0) and 7.2 < energy.clock - (0.949653 + WIRE_FF) * VOLTS**2 < 7.5


def test_a_gate_costs_what_opensta_says(library, tmp_path):
    module = one_cell("NAND2_X1", ("A1", "A2"), ("ZN",))
    pins_ff = 1.599032 + 1.664199 + 2 * WIRE_FF
    (tmp_path / "top.v").write_text(structural_verilog({"top": module}))
    (tmp_path / "cells.lib").write_text(library.path.read_text())
    # Its load is as much as the gate's own pins, since OpenSTA charges a net to its driver and kpugen to its pins.
    (tmp_path / "power.tcl").write_text(f"""
        read_liberty cells.lib; read_verilog top.v; link_design top
        create_clock -name clk -period 1; set_input_delay 0 -clock clk [all_inputs]
        set_input_transition 0.01 [all_inputs]; set_load {pins_ff} [all_outputs]
        set_power_activity -input -activity 0.5; set_power_activity -global -activity 0.5
        report_power -digits 6
    """)
    report = OPENSTA.get().run(["-no_splash", "-no_init", "-exit", "power.tcl"], tmp_path)
    internal, switching, leakage = map(float, re.search(r"Total +(\S+) +(\S+) +(\S+) +\S+ +100", report).groups())
    energy = energy_of(library, module, dict.fromkeys(range(3), 0.5))
    assert energy.switching == pytest.approx(switching * 1e6, rel=1e-4)
    assert library.liberty.cell("NAND2_X1").leakage_nw == pytest.approx(leakage * 1e9, rel=1e-4)
    # This OpenSTA charges each toggle for both a rise and a fall.
    assert 2 * energy.internal == pytest.approx(internal * 1e6, rel=0.06)


def changes_by_scope(vcd, cycles, period_ps=10_000):
    """How often the cells' outputs in each instance differ from one rising edge to the next."""
    head, _, body = vcd.partition("$enddefinitions")
    scopes, path = defaultdict(list), []
    for words in map(str.split, head.splitlines()):
        if words[:1] == ["$scope"]:
            path.append(words[2])
        elif words[:1] == ["$upscope"]:
            path.pop()
        elif words[:1] == ["$var"] and "net$" in words[4]:
            scopes[words[3]].append(tuple(path))
    values, at_last_edge, changes = {}, {}, Counter()
    for line in body.splitlines():
        if line[:1] == "#" and int(line[1:]) % period_ps:
            if int(line[1:]) // period_ps - 1 in cycles:
                changes.update(scope for code in scopes if values[code] != at_last_edge[code] for scope in scopes[code])
            at_last_edge = dict(values)
        elif line[1:] in scopes and line[0] in "01xz":
            values[line[1:]] = line[0]
    return changes


def test_the_toggles_are_those_of_the_gates_under_icarus(library, tmp_path, monkeypatch):
    rtl, steady, trace = build_rtl(SMALL), steady_run(SMALL), tmp_path / "gates.vcd"
    netlist, _ = build_netlist(rtl, "area")
    gates = gate_level_rtl(rtl, netlist, library.liberty, for_verilator=False)
    assert run_cases(gates, SMALL.streams, [steady.case], simulator="icarus", waves=trace)[0].passed
    expected = Counter()
    for scope, count in changes_by_scope(trace.read_text(), steady.cycles).items():
        name = scope[0]
        for instance in scope[1:]:
            name = next(gate.kind for gate in netlist[name].gates if gate.name == instance)
        expected[name] += count / len(steady.cycles)

    counted, energy, instances = Counter(), EnergyModel.energy, instance_counts(netlist)

    def count(model, name, toggles):
        circuit = circuit_of(netlist[name], netlist, library.liberty)
        outputs = (net for placed in (*circuit.logic, *circuit.flip_flops) for net in placed.outputs.values())
        counted[name] += instances[name] * sum(toggles[net] for net in outputs)
        return energy(model, name, toggles)

    monkeypatch.setattr(EnergyModel, "energy", count)
    monkeypatch.setattr(power, "cached", lambda kind, key, shape, make: make())
    synthesize(SMALL, power=True)
    assert len(expected) > 8 and +counted == pytest.approx(expected)


def test_synth_gives_power_and_energy_that_follow_the_clock(capsys):
    assert main(["synth", *str(SMALL).split(), "--power", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    usual, fast = result["power"], synthesize(SMALL, power=True, clock_mhz=125)
    kinds = ("leakage", "switching", "internal", "clock", "macros")
    assert result["power_mw"] == pytest.approx(sum(usual[f"{kind}_mw"] for kind in kinds), rel=1e-5)
    assert fast.power.leakage_mw == usual["leakage_mw"]
    assert fast.power.dynamic_mw == pytest.approx(1.25 * usual["dynamic_mw"], rel=1e-5)
    # A step takes 5 cycles, for 4 elements. It reads and writes 2 words of 2 × 12 + 10 bits, rounded up to bytes.
    assert usual["energy_pj_per_operation"] == pytest.approx(result["power_mw"] * 10 * 5 / 4, rel=1e-5)
    assert usual["macros_mw"] == pytest.approx(4 * 40 / 5 * 156e-15 * 1e11)
    print_result(fast)
    shown = capsys.readouterr().out
    assert "pJ per state element" in shown and "no glitches" in shown and "Macros' power is assumed" in shown


def test_a_chips_parts_are_the_cost_models_and_each_has_a_signal_that_says_when_it_works(tiny):
    rtl = build_rtl(tiny)
    places, modules = instances_of(rtl), {module.name: module for module in rtl.modules}
    parts, flags = set(owners_of(places, "control").values()), chip_flags(places)
    assert parts == {*inventory(compile_design(tiny).build), "control"} and parts < set(flags)
    for path, signal in re.findall(r"([\w.]+)\.(\w+)", " ".join(flags.values())):
        assert signal in signals_of(modules[places[tuple(path.split("."))]])
