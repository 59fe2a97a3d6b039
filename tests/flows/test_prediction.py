"""The cost model against figures from synthesis. The chips' tests hold it to simulation."""

import json
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from kpugen.cli import main
from kpugen.flows import fit_costs, predict, synthesize
from kpugen.flows.generation import build_rtl
from kpugen.flows.hierarchy import instances_of
from kpugen.flows.synthesis.macro_cells import macro_model
from kpugen.hw import InputError, load_design
from kpugen.hw.designs import UNITS
from kpugen.models.cost.area import inventory
from kpugen.models.cost.costs import SHIPPED_COSTS, load_costs
from kpugen.models.cost.gates import Logic
from kpugen.models.cost.playback.player import play
from kpugen.models.cost.power import PowerAssumptions
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.variations import VERY_SMALL
from kpugen.reports import print_result
from kpugen.toolchain.files import write_files

# Other tests synthesize these too, so their gates are in the cache.
SMALL_MAC = "mac rows=4 cols=2 weights=int4 activations=int8 output_bits=12"
SMALL_KDA = "kda heads=1 key_dim=2 value_dim=2 state_bits=12 vector_bits=8"
SMALL_ATTNRES = "attnres width=20 lanes=1 sources=2 vector_bits=8"


@pytest.mark.parametrize(
    ("words", "recipe", "tolerance"),
    [
        (SMALL_MAC, "baseline", 0.05),
        *((words, "area", 0.1) for words in (SMALL_MAC, SMALL_KDA, SMALL_ATTNRES)),
        *(pytest.param(name, "baseline", 0.02, marks=pytest.mark.slow) for name in (*UNITS, "nano-lite")),
        pytest.param("mac", "area", 0.03, marks=pytest.mark.slow),
    ],
)
def test_logic_and_path_are_near_synthesis_and_macros_are_exact(words, recipe, tolerance):
    design = load_design(*words.split())
    predicted, synthesized = (job(design, recipe=recipe) for job in (predict, synthesize))
    assert predicted.critical_path_ns == pytest.approx(synthesized.critical_path_ns, rel=0.2)
    area, gates = predicted.area_um2, synthesized.area_um2
    assert area.logic == pytest.approx(gates.logic, rel=tolerance)
    assert area.macro == pytest.approx(gates.macro, abs=1)


@pytest.mark.parametrize("words", ["kda key_dim=8 value_dim=5 lanes=2", "attnres width=14 lanes=2"])
def test_a_deep_unit_has_the_generators_single_port_macros_and_about_its_flip_flops(words):
    design = load_design(*words.split(), "pipeline=7", "memories.ports=1", "registered_ports=true")
    rtl = build_rtl(design)
    by_name = {module.name: module for module in rtl.modules}
    modules = [by_name[name] for name in instances_of(rtl).values()]
    macros = sum(macro_model(each).area_um2 for each in modules if each.macro_bits)
    assert predict(design, memories="modelled").area_um2.macro == pytest.approx(macros, abs=0.1)
    logic = "".join(each.verilog for each in modules if not each.macro_bits)
    flip_flops = sum(int(top or 0) + 1 for top in re.findall(r"\breg (?:\[(\d+):0\])?", logic))
    counted = sum(
        part.count * part.gates.flip_flops for part in inventory(design)[design.kind] if isinstance(part, Logic)
    )
    assert counted == pytest.approx(flip_flops, rel=0.15)


def test_a_chip_that_batches_is_near_its_latest_synthesis(data):
    """Synthesizing it takes too long for a test, so this reads what `make bench-serve-area` last measured."""
    page = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    published = re.search(r"<!-- serve-area -->\n.*? ([\d.]+) mm²", page)[1]
    area = predict(load_design("k3-serve", f"model={data / 'k3-tales'}"), tokens=[1], recipe="area").area_um2
    assert area.total / 1e6 == pytest.approx(float(published), rel=0.02)


@pytest.mark.parametrize("preset", [*UNITS, "nano-lite"])
def test_the_first_releases_costs_predict_what_todays_do(data, preset):
    area = predict(preset, costs=data / "release-1" / "costs.json").area_um2
    assert area.total == pytest.approx(predict(preset).area_um2.total, rel=0.03)
    assert area.total == pytest.approx(sum(unit.logic + unit.macro for unit in area.units.values()))


def test_a_seeded_run_is_the_same_however_it_is_given(tiny):
    assert predict(tiny).cycles == predict(tiny, image=tiny.model).cycles
    assert predict(tiny, tokens=[1], generate=2).tokens == 3
    single = predict(tiny, tokens=[1])
    assert single.first_token_cycles <= single.cycles < single.first_token_cycles + 50


@pytest.mark.parametrize(
    "overrides",
    [
        "nano mac.cols=128 mac.queue=0 vector.lanes=4 weights.kept_kib=0 weights.prefetch_kib=1",
        "nano mac.cols=1 mac.queue=16 mac.rows=256 vector.lanes=64 kda.lanes=1024 weights.kept_kib=40 port.bits=2048",
        "k3-mini dense=mxfp4 mac.cols=1 vector.lanes=32 weights.prefetch_kib=1 port.bits=128",
        "k3-mini program=memory dense=int4 cache.window=1 kda.lanes=1024 weights.kept_kib=all port.bits=2048",
    ],
)
def test_no_unit_of_a_lopsided_chip_works_longer_than_the_run(overrides):
    result = predict(load_design(*overrides.split()))
    assert sum(result.spent.values()) == pytest.approx(result.cycles_per_token, abs=0.1)
    assert 0 < min(result.busy.values()) <= max(result.busy.values()) < result.cycles_per_token


def test_a_run_that_is_too_long_to_step_through_is_sampled_and_says_so(monkeypatch, capsys):
    design, sizes = load_design("k3-mini", "step.tokens=4"), {"prompt": 16, "generate": 2}
    whole = predict(design, **sizes)
    monkeypatch.setattr("kpugen.flows.runs.modelled_runs.MOST_INSTRUCTIONS", 100)
    sampled = predict(design, **sizes)
    assert not whole.notes and sampled.cycles == pytest.approx(whole.cycles, rel=0.05)
    print_result(sampled)
    assert "too long to step through" in " ".join(capsys.readouterr().out.split())


def test_a_sample_has_the_whole_runs_reads_and_leaves_out_its_rare_steps(monkeypatch, tmp_path):
    write_files(tmp_path, checkpoint_files(VERY_SMALL, seeded_k3(VERY_SMALL, 0, 0, packed_experts=False).tensors))
    # A row of this narrow cache takes a step of the load engine, and only a part of a beat.
    design, sizes = load_design("k3-serve", f"model={tmp_path}", "step.tokens=2"), {"context": 500, "prompt": 201}
    whole = predict(design, **sizes)
    monkeypatch.setattr("kpugen.flows.runs.modelled_runs.MOST_INSTRUCTIONS", 100)
    monkeypatch.setattr("kpugen.flows.runs.modelled_runs.play", played := Mock(wraps=play))
    sampled = predict(design, **sizes)
    assert (whole.notes, played.call_count, sampled.prefill.tokens) == ((), 1, 201)
    assert sampled.cycles == pytest.approx(whole.cycles, rel=0.03)
    assert sampled.prefill.bytes_read == pytest.approx(whole.prefill.bytes_read, rel=0.02)


def test_power_follows_the_clock_and_its_assumptions():
    usual, fast = predict("kda").power_mw, predict("kda", clock_mhz=200).power_mw
    assert (fast.leakage, fast.dynamic) == pytest.approx((usual.leakage, 2 * usual.dynamic), rel=1e-4)
    assert usual.total == pytest.approx(usual.leakage + usual.logic + usual.clock + usual.macros, abs=1e-3)
    # A word of 32 × 24 + 10 bits, rounded up to bytes, is read and one is written in 32 of 33 cycles, at 100 MHz.
    macros = predict("kda", assume={"macro_fj_per_bit": 100}).power_mw.macros
    assert macros == pytest.approx(2 * 32 / 33 * 784 * 100e-15 * 1e11, rel=1e-3)
    still = predict("kda", assume=dict.fromkeys(vars(PowerAssumptions()), 0))
    pins_alone = usual.clock / (1 + predict("kda").assumptions.clock_internal)
    assert still.power_mw.dynamic == still.power_mw.clock == pytest.approx(pins_alone, rel=1e-3)
    # Nangate45's small gates leak 15 to 30 nW for each µm².
    assert 15 < still.power_mw.leakage * 1e6 / still.area_um2.logic < 30


def test_the_command_gives_the_contracts_keys_and_starts_no_program(monkeypatch, capsys):
    monkeypatch.setattr("subprocess.Popen", None)
    assert main(["predict", "nano-lite", "mac.cols=8", "--assume", "Busy_Toggles=0.5", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["basis"], result["assumptions"]["busy_toggles"]) == ("modelled", 0.5)
    assert result["cycles_per_token"] > 4000 and result["area_um2"]["total"] > 1e6
    for design in ("nano", "attnres"):
        assert main(["predict", design]) == 0
        assert "Every figure is modelled" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict mac --image x.bin", "only a chip decodes"),
        ("predict mac --profile", "only a chip has a profile"),
        ("predict nano --image missing.bin", "cannot read missing.bin"),
        ("predict nano --generate 64", "cannot generate 64"),
        ("predict nano --assume busy_toggle=1", "did you mean busy_toggles?"),
        ("predict nano --assume busy_toggles=nan", "choose a number"),
        ("predict nano --assume busy_toggles", "write name=number"),
        ("predict nano --costs missing.json", "cannot read missing.json"),
        ("fit-costs --recipe basline", "did you mean baseline?"),
        ("fit-costs --liberty missing.lib", "cannot read missing.lib"),
        ("fit-costs --macro-um2-per-bit -1", "out of range"),
    ],
)
def test_bad_input_is_named(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_speed_recipe_is_fitted_as_a_multiple_of_baseline(tmp_path, monkeypatch):
    for name in ("cost_fitting.FIT_DESIGNS", "cost_fitting.TIMED_DESIGNS", "delay_fitting.TIMED_DESIGNS"):
        monkeypatch.setattr(f"kpugen.flows.{name}", (SMALL_MAC,))
    design, file = load_design(*SMALL_MAC.split()), fit_costs(tmp_path / "costs.json", recipes=["speed"]).file
    for recipe in ("baseline", "speed"):
        predicted, gates = predict(design, recipe=recipe, costs=file), synthesize(design, recipe=recipe)
        assert predicted.area_um2.logic == pytest.approx(gates.area_um2.logic, rel=0.01)
        assert predicted.critical_path_ns == pytest.approx(gates.critical_path_ns, rel=0.01)


def test_a_costs_file_can_be_edited_and_may_lack_kinds(tmp_path):
    entries, file = json.loads(SHIPPED_COSTS.read_text()), tmp_path / "costs.json"
    assert load_costs().to_json() == SHIPPED_COSTS.read_text(encoding="utf-8")
    entries |= {"macro_um2_per_bit": 0.5, "voltage_v": 0}
    entries["recipes"] = {"baseline": entries["recipes"]["baseline"] | {"kinds_um2": {}}}
    file.write_text(json.dumps(entries), encoding="utf-8-sig")
    area = predict("kda", costs=file).area_um2
    assert "no voltage" in predict("kda", costs=file).notes[0] and not predict("kda").notes
    assert area.macro == 64 * 784 * 0.5
    assert area.logic == pytest.approx(predict("kda").area_um2.logic, rel=0.15)
    assert predict("kda", costs=load_costs(file)).area_um2 == area
    with pytest.raises(InputError, match="no recipe area; choose from baseline"):
        predict("kda", costs=file, recipe="area")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade kpugen"),
        ('"format_version": 1,', "", "no format_version"),
        ('"voltage_v": 1.1', '"voltage_v": -1', "voltage_v is not valid"),
        ('"selects"', '"select"', "has a cost for select;"),
        ("{", "[" * 100_000, "nested"),
    ],
    ids=["newer", "unversioned", "negative", "mistyped", "nested"],
)
def test_a_bad_costs_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "costs.json").write_text(SHIPPED_COSTS.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        predict("mac", costs=tmp_path / "costs.json")


def test_a_prediction_without_its_explanation_has_the_same_figures():
    whole, bare = predict("nano-lite"), predict("nano-lite", explain=False)
    assert whole.profile and whole.spent
    assert bare == replace(whole, profile=None, first_token_cycles=None, spent={}, busy={})
