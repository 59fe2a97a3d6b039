"""Sweeps: how long they take, and the nano example with its confirmed points. The second resumes."""

import json
import sys
import tempfile
from pathlib import Path

from kpugen import flows, reports
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.designs import CHIPS
from kpugen.reports.sweeps import summary

from .pages import ROOT, progress, publish
from .usage import machine, measured_kpugen

LIMIT_S, MOST_GROWTH, LIMIT_GB = 60, 11, 2
AREAS_MM2, COSINE_LIMIT, FEWEST_CONFIRMED = (0.8, 4.0), 2e-5, 5

_CHIPS = (
    "nano mac.cols=2..32x2 kda.lanes=2..32x2 vector.lanes=4..32x2 weights.kept_kib=0,32,64,96,all vector.bits=20,22"
)
_SYSTEMS = "kimi-k3 device=h100,h200,b200,b300,gb300 count=8..64x2 batch=1..100 context=4k..200k+4096"
# The words of a sweep, and those that make it ten times as large.
SWEEPS = {
    "chip": (f"{_CHIPS} --constraint error<=2e-5", "mac.queue=0..4 attnres.lanes=8,32"),
    "system": (_SYSTEMS, "drafts=0..4 dense=bf16,int4"),
}


def speed() -> bool:
    rows, passed = [], True
    for kind, (words, more) in SWEEPS.items():
        times = []
        for all_words in (words, f"{words} {more}"):
            with tempfile.TemporaryDirectory() as name:
                usage = measured_kpugen(["sweep", *all_words.split(), "-o", "out"], Path(name), own_results=True)
                with Path(name, "out", "sweep.json").open() as file:
                    counts = json.loads(next(line for line in file if line.startswith('"counts"'))[9:-2])
            rows.append((kind, f"{sum(counts.values()):,}", f"{usage.seconds:.0f}", f"{usage.peak_gb:.2f}"))
            times.append(usage.seconds)
            passed &= usage.peak_gb < LIMIT_GB and not counts["invalid"] + counts["failed"]
        passed &= times[0] < LIMIT_S and times[1] < MOST_GROWTH * times[0]
    publish("sweep-speed", f"{markdown_table(('kind', 'points', 'time, s', 'peak memory, GB'), rows)}\n\n{machine()}")
    return passed


def nano() -> bool:
    result = flows.sweep(ROOT / "examples" / "nano-sweep.toml", progress=progress)
    folder = reports.write_sweep(result, ROOT / "build" / "nano-sweep").parent
    (ROOT / "docs" / "nano-sweep.png").write_bytes((folder / "pareto.png").read_bytes())
    rows, good = [], 0
    for point in (each for each in result.pareto if each.measured):
        if not point.measured.passed:
            sys.exit(f"point {point.number} failed: {point.measured.failure}")
        found, predicted = point.measured.figures, point.predicted
        areas, speeds = (f"{each['area_mm2']:.3f}" for each in (predicted, found)), (predicted, found)
        paths = (f"{each['critical_path_ns']:.2f}" for each in speeds)
        rest = *(f"{each['tokens_per_s']:,.0f}" for each in speeds), *paths
        rows.append((point.number, ", ".join(map(str, point.choices.values())), *areas, *rest, f"{found['error']:.1e}"))
        good += AREAS_MM2[0] <= found["area_mm2"] <= AREAS_MM2[1] and found["error"] <= COSINE_LIMIT
    header = (
        "point",
        ", ".join(f"`{key}`" for key in result.ranges),
        "mm², modelled",
        "synthesized",
        "tok/s, modelled",
    )
    table = markdown_table((*header, "simulated", "path, ns, modelled", "timed", "worst 1 - cos"), rows)
    beaten = [f"`{name}`" for name in ("nano", "nano-lite") if _is_beaten(name, result)]
    verdict = (
        f"As modelled, a point beats {' and '.join(beaten)}." if beaten else "As modelled, no point beats a preset."
    )
    plot = "![Tokens per second against area, with nano-kpu beside the front](nano-sweep.png)"
    publish("sweep-nano", f"{plot}\n\n{summary(result)}\n\n{table}\n\n{verdict}")
    return good >= FEWEST_CONFIRMED and not beaten


def _is_beaten(preset: str, result: flows.SweepResult) -> bool:
    own = flows.predict(CHIPS[preset])
    area, speed = round(own.area_um2.total / 1e6, 6), own.tokens_per_s
    figures = ((point.predicted["area_mm2"], point.predicted["tokens_per_s"]) for point in result.pareto)
    return any(each != (area, speed) and each[0] <= area and each[1] >= speed for each in figures)
