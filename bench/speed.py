"""Wall time and memory of whole commands, from empty caches."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from kpugen.flows.generation.datasheet import markdown_table

from .pages import ROOT, publish

_LONG_RUN, _LEAST_RATE = "run k3-mini --generate 56", 40_000


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    output: str


def measured(command: list[str], folder: Path, env: dict[str, str]) -> Usage:
    """Peak memory is the resident size of the command and all its children together, sampled five times a second."""
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, cwd=folder, env={**os.environ, **env}, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            time.sleep(0.2)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed")
        output.seek(0)
        return Usage(time.monotonic() - started, peak / 1e9, output.read())


def machine() -> str:
    return f"Measured on {os.cpu_count()} cores with {psutil.virtual_memory().total / 2**30:.0f} GiB."


def scale() -> bool:
    with tempfile.TemporaryDirectory() as name:
        command = [
            sys.executable,
            "-m",
            "kpugen.cli",
            "synth",
            "mac",
            "rows=128",
            "cols=128",
            "--timer",
            "opensta",
            "--json",
        ]
        usage = measured(command, Path(name), {"KPUGEN_RESULTS": name})
    result = json.loads(usage.output)
    cells = sum(module["cells"] * module["instances"] for module in result["modules"])
    header = ("cells", "area, mm²", "critical path, ns", "time, s (limit 900)", "peak memory, GB (limit 8)")
    row = (
        f"{cells:,}",
        f"{result['area_um2']['total'] / 1e6:.2f}",
        f"{result['critical_path_ns']:.2f}",
        f"{usage.seconds:.0f}",
        f"{usage.peak_gb:.1f}",
    )
    publish("scale", f"{markdown_table(header, [row])}\n\n{machine()}")
    return usage.seconds < 900 and usage.peak_gb < 8


def turnaround() -> bool:
    """Each command finds only what the ones before it left. A build is a first run, so it includes one decode."""
    jobs = (
        ("generate nano", 60, None),
        ("run nano", 60, None),
        ("run nano", 3, None),
        ("synth nano --recipe baseline --timer opensta", 1200, 12),
    )
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as name:
        for label, (words, seconds, gb) in zip(("", ": builds", ": built", ""), jobs, strict=True):
            usage = measured([sys.executable, "-m", "kpugen.cli", *words.split()], Path(name), {"KPUGEN_RESULTS": name})
            rows.append((f"`{words}`{label}", f"{usage.seconds:.1f}", seconds, f"{usage.peak_gb:.1f}", gb or ""))
            passed &= usage.seconds < seconds and usage.peak_gb < (gb or float("inf"))
        rate = _cycles_per_second(Path(name))
    header = ("command", "time, s", "limit, s", "peak memory, GB", "limit, GB")
    simulation = f"Once built, `{_LONG_RUN}` simulates {rate:,.0f} cycles a second (at least {_LEAST_RATE:,})"
    publish("turnaround", f"{markdown_table(header, rows)}\n\n{simulation}, start-up included. {machine()}")
    return passed and rate >= _LEAST_RATE


def _cycles_per_second(folder: Path) -> float:
    command, env = [sys.executable, "-m", "kpugen.cli"], {"KPUGEN_RESULTS": str(folder)}
    measured([*command, "run", "k3-mini"], folder, env)
    usage = measured([*command, *_LONG_RUN.split(), "--json"], folder, env)
    return json.loads(usage.output)["cycles"] / usage.seconds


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
