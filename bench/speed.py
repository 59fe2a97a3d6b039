"""Wall time and memory of whole commands, from empty caches."""

import json
import subprocess
import tempfile
from pathlib import Path

from kpugen.flows.generation.datasheet import markdown_table

from .pages import ROOT, publish, table
from .usage import Usage, machine, measured, measured_kpugen

LONG_RUN, LEAST_RATE = "run k3-mini --generate 56", 40_000
# Each command, what it finds, and its most seconds and GB. A build is a first run, so it includes one decode.
TURNAROUND = (
    ("generate nano", "", 60, None),
    ("run nano", ": builds", 60, None),
    ("run nano", ": built", 3, None),
    ("synth nano --recipe baseline --timer opensta", "", 1200, 12),
)


def _timed(command: str, folder: str) -> Usage:
    return measured_kpugen(command.split(), Path(folder), own_results=True)


def scale() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        usage = _timed("synth mac rows=128 cols=128 --timer opensta --json", folder)
    result = json.loads(usage.output)
    row = {
        "cells": f"{sum(module['cells'] * module['instances'] for module in result['modules']):,}",
        "area, mm²": f"{result['area_um2']['total'] / 1e6:.2f}",
        "critical path, ns": f"{result['critical_path_ns']:.2f}",
        "time, s (limit 900)": f"{usage.seconds:.0f}",
        "peak memory, GB (limit 8)": f"{usage.peak_gb:.1f}",
    }
    publish("scale", f"{table([row])}\n\n{machine()}")
    return usage.seconds < 900 and usage.peak_gb < 8


def turnaround() -> bool:
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as folder:
        for command, label, seconds, gb in TURNAROUND:
            usage = _timed(command, folder)
            rows.append((f"`{command}`{label}", f"{usage.seconds:.1f}", seconds, f"{usage.peak_gb:.1f}", gb or ""))
            passed &= usage.seconds < seconds and usage.peak_gb < (gb or float("inf"))
        _timed("run k3-mini", folder)
        usage = _timed(f"{LONG_RUN} --json", folder)
    rate = json.loads(usage.output)["cycles"] / usage.seconds
    header = ("command", "time, s", "limit, s", "peak memory, GB", "limit, GB")
    simulation = f"Once built, `{LONG_RUN}` simulates {rate:,.0f} cycles a second (at least {LEAST_RATE:,})"
    publish("turnaround", f"{markdown_table(header, rows)}\n\n{simulation}, start-up included. {machine()}")
    return passed and rate >= LEAST_RATE


def fresh() -> bool:
    """Times the last commit, not the working tree."""
    with tempfile.TemporaryDirectory() as name:
        clone, cache = Path(name, "clone"), Path(name, "cache")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        env = {
            "XDG_CACHE_HOME": str(cache),
            "PIP_CACHE_DIR": str(cache / "pip"),
            "KPUGEN_CACHE": str(cache / "kpugen"),
            "KPUGEN_RESULTS": "",
        }
        runs = [
            (label, limit, measured(["make", "demo"], clone, env)) for label, limit in (("first", 600), ("second", 15))
        ]
    rows = ((label, f"{usage.seconds:.0f}", limit, f"{usage.peak_gb:.1f}") for label, limit, usage in runs)
    publish("fresh", f"{markdown_table(('run', 'time, s', 'limit, s', 'peak memory, GB'), rows)}\n\n{machine()}")
    return all(usage.seconds < limit for _, limit, usage in runs)
