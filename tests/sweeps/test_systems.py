"""Sweeps of systems, whose aims choose each point's layout."""

import csv
import json
import shlex

import pytest

from kpugen.flows import estimate, sweep
from kpugen.flows.sweeps import sweeping
from kpugen.reports import to_json, write_sweep
from kpugen.reports.sweeps import point_command, summary


def test_a_layout_is_chosen_within_the_constraints(cluster, empty_store):
    words, system = ["device=gb300", "count=72", "batch=64,256", "context=32k"], {"batch": 256, "context": "32k"}
    known = estimate("kimi-k3", "gb300", tp=8, dp=9, ep=72, cp=4, **system)
    fastest = estimate("kimi-k3", "gb300", count=72, **system)
    limits = [f"speed >= {0.99 * known.tokens_per_s_per_user}", f"first_token_ms <= {1.01 * known.first_token_ms}"]
    assert fastest.first_token_ms > 1.01 * known.first_token_ms

    def point(constraints):
        options = {"objectives": ["devices", "tokens_per_s"], "scheduler": cluster.have_workers(1)}
        result = sweep("kimi-k3", *words, constraints=constraints, **options)
        return result.points[1], shlex.split(point_command(result, result.points[1]))

    (free, _), (limited, command) = point([]), point(limits)
    assert free.layout == str(fastest.layout)
    assert limited.on_front and limited.predicted["tokens_per_s"] >= 0.999 * known.tokens_per_s
    assert estimate("kimi-k3", "gb300", *command[5:]).step_ms == pytest.approx(limited.predicted["step_ms"])


def test_cost_is_an_objective(cluster, empty_store):
    words = "device=b300", "count=8", "batch=1,32"
    result = sweep("kimi-k3", *words, objectives=["cost", "speed"], scheduler=cluster.have_workers(1))
    cheap, quick = (each.predicted["dollars_per_million_tokens"] for each in result.pareto)
    assert cheap < quick == pytest.approx(estimate("kimi-k3", "b300", count=8).dollars_per_million_tokens)


def test_many_devices_go_in_small_tasks_so_that_progress_shows(cluster, empty_store, monkeypatch):
    counted = []
    monkeypatch.setattr(sweeping.Tally, "count", lambda self, points, is_work: counted.extend([points] * is_work))
    sweep("kimi-k3", "device=b300", "count=8001..8030", scheduler=cluster.have_workers(1))
    assert sum(counted) == 30 and max(counted) < 10


def test_the_first_releases_sweep_of_k3_runs_and_names_the_recipe_of_its_dies(cluster, empty_store, data, tmp_path):
    folder = data / "release-1"
    result = sweep(folder / "k3-sweep.toml", f"device=b300,{folder / 'k3-die.toml'}", scheduler=cluster.have_workers(1))
    assert result.pareto and (len(result.points), result.counts["invalid"]) == (2 * 12 * 2, 0)
    write_sweep(result, tmp_path)
    rows = csv.DictReader((tmp_path / "points.csv").read_text("utf-8-sig").splitlines())
    assert {(bool(row["predicted_area_mm2"]), row["recipe"]) for row in rows} == {(False, ""), (True, "area")}
    assert "Areas are for the area recipe" in summary(result)
    assert json.loads(to_json(estimate("kimi-k3", folder / "k3-die.toml")))["die"]["recipe"] == "area"
