"""The critical path's model against OpenSTA, and its fit."""

import json
import re
from pathlib import Path

import pytest

from kpugen.cli import main
from kpugen.flows import predict
from kpugen.hw import InputError, load_design
from kpugen.models.cost.costs import SHIPPED_COSTS, EffortCosts
from kpugen.models.cost.fitting import fit_delays
from kpugen.models.cost.path import Stage, critical_path


def published(page, name):
    """Synthesis takes too long for these tests, so they read the rows that `make bench` last wrote."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    table = re.search(rf"(?s)<!-- {name} -->(.*?)<!-- end -->", text)[1]
    return [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| ")][2:]


def test_the_paths_that_the_bench_last_timed_are_predicted():
    rows = published("results.md", "prediction-path")
    assert len(rows) == 10
    for words, recipe, mhz, memories, effort, _, timed, *_ in rows:
        design = load_design(*words.strip("`").split())
        run = {"tokens": [1]} if design.kind == "chip" else {}
        result = predict(design, recipe=recipe, clock_mhz=float(mhz), memories=memories, **run)
        assert result.critical_path_ns == pytest.approx(float(timed), rel=0.15), words
        assert result.effort == effort, words


def test_a_clock_buys_speed_with_area_from_the_area_recipe_alone():
    design = load_design("mac", "pipeline=12")
    _, _, smallest, _, _, fastest = next(row for row in published("mac.md", "pipeline-depths") if row[0] == "12")
    results = [predict(design, recipe="area", clock_mhz=mhz) for mhz in (500, 720, 950, 5000)]
    assert [each.effort for each in results] == ["none", "medium", "high", "high"]
    assert [each.meets_clock for each in results] == [True, True, True, False]
    none, medium, high, beyond = (each.area_um2.total / 1e6 for each in results)
    assert none < medium < high == beyond
    assert (none, high) == pytest.approx((float(smallest), float(fastest)), rel=0.1)
    slow, fast = (predict(design, clock_mhz=mhz) for mhz in (100, 5000))
    assert (slow.critical_path_ns, slow.area_um2) == (fast.critical_path_ns, fast.area_um2)


@pytest.mark.parametrize(
    ("period", "second", "effort", "ns"),
    [
        (3.1, 0.98, "none", 3),
        (2.9, 0.98, "none", 2.9),
        (2.9, 0.9, "medium", 2),
        (2.8, 0.98, "medium", 2),
        (1.95, 0.98, "medium", 1.95),
        (1.48, 0.98, "high", 1.5),
    ],
)
def test_like_stages_may_miss_by_the_fits_error_if_a_higher_effort_would_meet(period, second, effort, ns):
    factors = {"none": 3, "medium": 2, "high": 1.5}
    efforts = {name: EffortCosts(adders=1, logic=factor, error=0.05) for name, factor in factors.items()}
    path = critical_path([Stage("longest", 0, 1), Stage("second", 0, second)], efforts, 1000 / period)
    assert (path.effort, path.ns) == (effort, pytest.approx(ns, abs=0.002))


def test_a_macros_access_limits_a_deep_unit_and_not_a_shallow_one():
    def paths(depth):
        design = load_design("kda", "heads=64", f"pipeline={depth}")
        return [predict(design, recipe="speed", memories=each) for each in ("flat", "modelled")]

    flat, modelled = paths(12)
    assert modelled.critical_path_ns > 1.25 * flat.critical_path_ns
    assert "take" in modelled.critical_stage and "take" not in flat.critical_stage
    flat, modelled = paths(3)
    assert modelled.critical_path_ns == pytest.approx(flat.critical_path_ns, rel=0.05)


def test_a_pipelined_chip_stops_gaining_at_its_control(capsys):
    assert main(["predict", "nano-lite", "pipeline=12", "--recipe", "area", "--clock-mhz", "400", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["critical_stage"], result["effort"], result["meets_clock"]) == ("control", "medium", True)
    assert result["max_tokens_per_s"] == pytest.approx(result["tokens_per_s"] * result["max_clock_mhz"] / 400, rel=1e-3)


@pytest.mark.parametrize(("mhz", "verdict"), [(100, "meets 100"), (175, "too near 175"), (300, "MISSES 300")])
def test_a_verdict_is_given_only_beyond_the_models_error(mhz, verdict, capsys):
    """OpenSTA gives this unit 5.8 ns."""
    assert main(["predict", "kda", "key_dim=8", "value_dim=4", "lanes=2", "--clock-mhz", str(mhz)]) == 0
    assert verdict in " ".join(capsys.readouterr().out.split())


def test_a_fit_finds_the_factors_of_a_slow_library():
    sizes = (3, 0.5), (0.5, 3), (0.5, 0.2), (2, 2)
    fit = fit_delays(
        [([Stage("a", *size), Stage("short", 0.1, 0.1)], 10 + 40 * size[0] + 60 * size[1]) for size in sizes]
    )
    assert (fit.adders, fit.logic) == pytest.approx((40, 60), rel=0.03)
    assert fit.stage_ns == pytest.approx(10, rel=0.15) and fit.error < 0.01


def test_costs_without_delays_leave_the_path_out_and_say_why(data, capsys):
    assert main(["predict", "kda", "--costs", str(data / "release-1" / "costs.json")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "have no delays" in text and "Critical path" not in text


def test_the_efforts_of_a_file_may_come_in_any_order_but_need_the_first(tmp_path):
    entries, file = json.loads(SHIPPED_COSTS.read_text()), tmp_path / "costs.json"
    file.write_text(json.dumps(entries, sort_keys=True))
    assert predict("kda", recipe="area", costs=file) == predict("kda", recipe="area")
    del entries["recipes"]["area"]["efforts"]["none"]
    file.write_text(json.dumps(entries))
    with pytest.raises(InputError, match="recipe area lacks the effort none"):
        predict("kda", costs=file)
