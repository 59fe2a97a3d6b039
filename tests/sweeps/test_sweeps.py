"""Whole sweeps, on a real Dask scheduler with two worker processes."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html import unescape
from pathlib import Path

import psutil
import pytest

from kpugen.cli import main
from kpugen.flows import estimate, evaluate, predict, sweep
from kpugen.flows.sweeps import subject, sweeping, tasks
from kpugen.hw import InputError, MacParams, ToolError, load_design
from kpugen.reports import write_sweep
from kpugen.toolchain.fetch import fetch_debian, install_once

CHIPS = ("mac.cols=1..8x2", "mac.queue=0,2", "vector.lanes=4,8,3", "kda.lanes=1,4")


def test_a_scheduler_with_no_shared_files_gives_the_local_clusters_results(cluster, empty_store, tiny, monkeypatch):
    """The workers start in another folder, so they cannot follow the model's path."""
    monkeypatch.chdir(Path(tiny.model).parent)
    design, listening = tiny.replace(model=Path(tiny.model).name), []
    options = {"constraints": ["area <= 0.6"], "objectives": ["area", "speed", "power"]}
    remote = sweep(design, *CHIPS, scheduler=cluster.have_workers(2), **options)

    def note_sockets(step):
        family = (psutil.Process(), *psutil.Process().children(recursive=True))
        listening.extend(each.laddr.ip for one in family for each in one.net_connections() if each.status == "LISTEN")

    empty_store("other")
    local = sweep(design, *CHIPS, workers=1, progress=note_sockets, **options)
    assert (remote.computed, local.computed, set(listening)) == (48, 48, {"127.0.0.1"})
    assert list(remote.points) == list(local.points)

    points, figures = list(local.points), {}
    for point in points:
        if point.choices["vector.lanes"] == 3:
            assert point.status == "invalid" and "vector.lanes=3 is too small" in point.reason
        elif point.predicted["area_mm2"] > 0.6:
            assert (point.status, point.reason) == ("outside", "misses area_mm2 <= 0.6")
        else:
            figures[point.number] = (
                point.predicted["area_mm2"],
                -point.predicted["tokens_per_s"],
                point.predicted["power_mw"],
            )
    beaten = {
        at
        for at, own in figures.items()
        for each in figures.values()
        if each != own and all(map(float.__le__, each, own))
    }
    assert {point.number for point in local.pareto} == set(figures) - beaten and beaten and local.counts["outside"]
    alone = predict(local.designs[local.pareto[0].number])
    assert local.pareto[0].predicted["tokens_per_s"] == alone.tokens_per_s


def test_killing_a_worker_loses_nothing(cluster, empty_store, tiny, monkeypatch):
    monkeypatch.setattr("kpugen.flows.sweeps.tally._EVERY_S", 0)
    monkeypatch.setitem(sweeping._BATCH, "chip", 2)
    address, victim = cluster.have_workers(2), cluster.workers[0]

    def kill_once(step):
        if re.match("scored [1-9]", step) and victim.poll() is None:
            victim.kill()
            victim.wait()

    survived = sweep(tiny, *CHIPS, scheduler=address, progress=kill_once)
    empty_store("other")
    assert victim.poll() == -signal.SIGKILL and survived.counts["failed"] == 0
    assert list(survived.points) == list(sweep(tiny, *CHIPS, scheduler=address).points)


def test_a_killed_sweep_goes_on_where_it_was(cluster, empty_store, tmp_path):
    words = ["nano-lite", "mac.cols=1..32x2", "mac.queue=0..3", "kda.lanes=4,8"]
    script = "import sys, kpugen.flows.sweeps.tally as t; t._EVERY_S = 0; from kpugen.cli import main; main()"
    address, finished = cluster.have_workers(2), 0
    command = [sys.executable, "-c", script, "sweep", *words, "--scheduler", address, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        for line in first.stderr:
            if finished := int(re.search(r"scored (\d+) of 48 points; \d+ left", line)[1]):
                first.kill()
                break
    assert finished and list((tmp_path / "out").iterdir()) == []
    second = sweep(*words, scheduler=address)
    assert finished <= second.reused < 48 and (second.reused + second.computed, second.counts["ok"]) == (48, 48)
    # With all of it stored, it needs no scheduler.
    assert list(sweep(*words, scheduler="tcp://127.0.0.1:0").points) == list(second.points)


def test_two_sweeps_share_a_cache_and_mend_it(cluster, empty_store, tmp_path):
    def swept(rows):
        return sweep("mac", f"rows={rows}", "cols=1..20", scheduler=cluster.address)

    cluster.have_workers(2)
    with ThreadPoolExecutor(2) as pool:
        low, high = pool.map(swept, ("1..20", "11..30"))
    whole = swept("1..31")
    assert (whole.reused, whole.computed) == (600, 20)
    assert [each.predicted for each in whole.points[:600]] == [
        each.predicted for each in (*low.points[:200], *high.points)
    ]
    for store in (tmp_path / "results" / "sweeps").glob("*.sqlite"):
        store.write_bytes(b"damaged" * 1000)
    assert swept("1,2").computed == 40


def test_error_is_found_once_for_each_precision_and_a_confirmed_point_is_built(cluster, empty_store, tmp_path, capsys):
    words = ["mac", "rows=2,3", "cols=1,2", "activations=int8", "weights=int4", "output_bits=8,12"]
    options = ["--objective", "area,speed", "--constraint", "error < 0.003", "--confirm", "1", "-o", str(tmp_path)]
    assert main(["sweep", *words, *options, "--scheduler", cluster.have_workers(2), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["computed"], len(result["points"]), result["report"]) == (
        8 + 2 + 1,
        8,
        str(tmp_path / "report.html"),
    )
    assert {point["choices"]["output_bits"] for point in result["points"] if point["status"] == "ok"} == {12}
    built, *others = result["pareto"]
    assert built["measured"]["passed"] and others and not any(point["measured"] for point in others)
    assert 0 < abs(built["measured"]["figures"]["area_mm2"] / built["predicted"]["area_mm2"] - 1) < 0.3
    for name in ("critical_path_ns", "max_operations_per_s"):
        assert built["predicted"][name] == pytest.approx(built["measured"]["figures"][name], rel=0.3)
    rows = list(csv.DictReader((tmp_path / "points.csv").read_text("utf-8-sig").splitlines()))
    assert {row["recipe"] for row in rows if row["predicted_area_mm2"]} == {result["recipe"]} == {"baseline"}
    assert [row["number"] for row in rows if row["measured_area_mm2"]] == [str(built["number"])]
    assert str(load_design(tmp_path / built["design_file"])) == str(
        MacParams(weights="int4", activations="int8", **built["choices"])
    )
    assert main(["generate", str(tmp_path / built["design_file"]), "-o", str(tmp_path / "verilog")]) == 0
    assert (tmp_path / "pareto.png").read_bytes().startswith(b"\x89PNG")
    assert "simulated and synthesized" in (tmp_path / "pareto.svg").read_text()


def in_this_process(self, task, about, batches):
    return (dict(zip(labels, task(about, points), strict=True)) for labels, points in batches)


def test_a_deeper_chip_wins_only_at_its_own_clock_and_one_port_only_if_memories_are_modelled(empty_store, monkeypatch):
    def front(**options):
        result = sweep("nano-lite", "pipeline=3,6", "memories.ports=1,2", **options)
        return {tuple(point.choices.values()) for point in result.pareto}

    monkeypatch.setattr(sweeping.Workers, "run", in_this_process)
    assert front() == {(3, 2)}
    assert front(constraints=["path <= 4"]) == {(6, 2)}
    assert {(3, 1), (6, 1)} <= front(objectives=["area", "max_speed"], memories="modelled")


def test_a_point_that_fails_is_kept_with_its_reason_and_tried_again(empty_store, monkeypatch):
    def breaking(design, **options):
        if design.rows == 2:
            raise ToolError("yosys failed")
        return predict(design, **options)

    monkeypatch.setattr(sweeping.Workers, "run", in_this_process)
    with monkeypatch.context() as patch:
        patch.setattr(tasks.flows, "predict", breaking, raising=False)
        patch.setattr(tasks.flows, "verify", lambda design: 1 / 0, raising=False)
        result = sweep("mac", "rows=1..3", confirm=1)
    assert [(each.status, each.reason) for each in result.points] == [
        ("ok", None),
        ("failed", "yosys failed"),
        ("ok", None),
    ]
    assert not result.passed and "ZeroDivisionError" in result.pareto[0].measured.failure
    again = sweep("mac", "rows=1..3")
    assert (again.computed, again.counts["ok"]) == (1, 3)
    with pytest.raises(InputError, match="no point of the sweep is valid: mac: rows=0 is too small"):
        sweep("mac", "rows=0,-1")


def test_a_system_sweep_agrees_with_estimate(cluster, empty_store, tmp_path):
    (tmp_path / "mine.toml").write_text('device = "b300"\nmemory_tb_s = 16\n')
    words = [f"device=h200,{tmp_path / 'mine.toml'},k3-mini", "count=4,16,64", "context=1M"]
    result = sweep("kimi-k3", *words, constraints=["speed >= 1"], scheduler=cluster.have_workers(2))
    assert (result.objectives, result.points[0].reason) == (
        ("devices", "tokens_per_s_per_user"),
        "misses missing_gb <= 0",
    )
    for point in result.pareto:
        alone = estimate("kimi-k3", point.choices["device"], count=point.choices["count"], context=1 << 20)
        assert point.predicted["step_ms"] == pytest.approx(alone.step_ms, rel=1e-6) and alone.fits
    assert result.pareto


def test_a_wrong_scheduler_or_worker_is_named(cluster, empty_store, monkeypatch):
    with pytest.raises(InputError, match="no Dask scheduler answers at"):
        sweep("mac", "rows=1,2", scheduler="nothing://127.0.0.1:0")
    monkeypatch.setattr(subject, "code_digest", lambda: "another")
    with pytest.raises(ToolError, match="a worker lacks this version"):
        sweep("mac", "rows=1,2", scheduler=cluster.have_workers(2))


def browser():
    """Chromium from the PATH, or else Debian's, unpacked into the tool cache."""
    if found := shutil.which("chromium") or shutil.which("google-chrome"):
        return found, {}
    # The program needs its data files beside it, even if the system has those already.
    root = install_once(
        "chromium", lambda folder: [fetch_debian(each, folder) for each in ("chromium", "chromium-common")]
    )
    libraries = (
        root / "usr/lib/chromium",
        *root.glob("usr/lib/*-linux-gnu"),
        *root.glob("usr/lib/*-linux-gnu/pulseaudio"),
    )
    return root / "usr/lib/chromium/chromium", {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}


READER = """<script>addEventListener("load", () => {
  const shown = () => [...document.querySelectorAll("tbody tr")].filter(row => row.offsetHeight);
  const column = at => shown().map(row => row.cells[at].textContent.trim());
  const seen = {title: document.querySelector("h1").textContent, bold: document.querySelectorAll("b").length};
  seen.picture = document.querySelector("img").naturalWidth;
  seen.fetched = performance.getEntriesByType("resource").filter(each => !each.name.startsWith("data:")).length;
  for (const order of ["up", "down"]) {
    document.querySelectorAll("th button")[1].click();
    seen[order] = column(1);
  }
  document.querySelectorAll("th button")[3].click();
  seen.areas = column(3);
  document.querySelector("#only-front").click();
  seen.front = column(0);
  shown()[0].querySelector("summary").click();
  seen.parameters = shown()[0].querySelector("details").innerText;
  document.body.textContent = `SEEN${JSON.stringify(seen)}SEEN`;
})</script>"""


def test_the_page_works_in_a_browser_and_a_name_stays_text(cluster, empty_store, tmp_path):
    (spec := tmp_path / "<b>=1+1.toml").write_text(
        'design = "mac"\nrows = [100, 9, 20]\nweights = ["int4", "both", "=<b>"]\n'
    )
    result = sweep(spec, scheduler=cluster.have_workers(2))
    page = write_sweep(result, out := tmp_path / "out")
    (tmp_path / "read.html").write_text(page.read_text().replace("</body>", f"{READER}</body>"))
    program, env = browser()
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    options += ["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0), "--dump-dom"]
    dom = subprocess.run(
        [program, *options, (tmp_path / "read.html").as_uri()],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    seen = json.loads(unescape(dom.stdout.split("SEEN")[1]))
    assert (seen["title"], seen["bold"], seen["fetched"], seen["picture"] > 100) == ("<b>=1+1", 0, 0, True)
    assert seen["up"] == seen["down"][::-1] == ["9"] * 3 + ["20"] * 3 + ["100"] * 3
    assert seen["areas"][6:] == [""] * 3 and seen["areas"][:6] == sorted(seen["areas"][:6], key=float)
    assert seen["front"] == ["3", "6", "0"] and "mac rows=9 weights=int4 --recipe baseline" in seen["parameters"]

    def cells():
        return list(csv.DictReader((out / "points.csv").read_text("utf-8-sig").splitlines()))

    assert (cells()[2]["name"], cells()[2]["weights"]) == ("<b>=1+1", "'=<b>")
    # A second sweep replaces the first one's files, and no others.
    (out / "front" / "point-7.toml").write_text("mine")
    write_sweep(replace(result, name="=$1+$1", designs={3: result.designs[3]}), out)
    assert cells()[0]["name"] == "'=$1+$1"
    assert sorted(file.name for file in (out / "front").iterdir()) == ["point-3.toml", "point-7.toml"]
    for source in (point := out / "front" / "point-3.toml", spec):
        spec.write_text('design = "out/front/point-3.toml"')
        with pytest.raises(InputError, match="also an input"):
            write_sweep(sweep(source, "cols=1,2", scheduler=cluster.have_workers(2)), out)
    assert point.exists()
    (out / "sweep.json").write_text("{}")
    with pytest.raises(InputError, match="is not from a sweep, and would be lost"):
        write_sweep(result, out)


@pytest.mark.slow
def test_quality_is_found_once_for_each_choice_of_formats(cluster, empty_store, data):
    words, text = ("model=k3-tales", "dense=int8,int4", "port.bits=256,512"), data / "alice.txt"
    options = {"objectives": ["perplexity", "speed"], "constraints": ["kl < 0.01"], "text": text, "windows": 1}
    result = sweep("k3-mini", *words, **options, scheduler=cluster.have_workers(1))
    assert result.computed == 4 + 2 and result.counts["outside"] == 2
    alone = evaluate(load_design("k3-mini", "model=k3-tales", "dense=int8"), text=text, windows=1, by_layer=False)
    assert result.pareto[0].predicted["perplexity"] == pytest.approx(alone.perplexity, rel=1e-3)
