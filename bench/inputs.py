"""How quickly bad input is refused, and whether kpugen works once it is installed."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
import zipfile
from pathlib import Path
from typing import NamedTuple

from kpugen.flows.generation.datasheet import markdown_table

from .pages import ROOT, progress, publish
from .past_limits import REFUSALS, write_inputs
from .usage import machine, measured

MOST_SECONDS, MOST_GB, GIVE_UP_S = 2, 1, 30


class Refused(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    is_clean: bool


def limits() -> bool:
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as name:
        # A process's peak memory starts from its parent's, so this one must stay small.
        script = f"from pathlib import Path; from {write_inputs.__module__} import *; write_inputs(Path({name!r}))"
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
        for refusal in REFUSALS:
            runs = [_refused(words, message, Path(name)) for words, message in refusal.cases()]
            seconds, cpu_seconds, peak_gb, _ = map(max, zip(*runs, strict=True))
            clean = sum(run.is_clean for run in runs)
            rows.append(
                (refusal.what, f"{clean} of {len(runs)}", f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{peak_gb:.2f}")
            )
            passed &= clean == len(runs) and seconds < MOST_SECONDS and peak_gb < MOST_GB
    header = ("input", "refused", f"time, s (limit {MOST_SECONDS})", "CPU time, s", f"memory, GB (limit {MOST_GB})")
    publish("limits", f"{markdown_table(header, rows)}\n\n{machine()}", "docs/inputs.md")
    return passed


def _refused(words: list[str], message: str, folder: Path) -> Refused:
    """The kernel's own account of the process, since sampling would miss a short peak."""
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-m", "kpugen.cli", *words]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as process:
            (timer := threading.Timer(GIVE_UP_S, process.kill)).start()
            _, status, usage = os.wait4(process.pid, 0)
            timer.cancel()
        seconds = time.monotonic() - started
        errors.seek(0)
        text = errors.read()
    is_clean = os.waitstatus_to_exitcode(status) == 2 and message in text and "Traceback" not in text
    run = Refused(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, is_clean)
    fault = "" if is_clean else f": {text}"
    progress(f"{run.seconds:5.2f} s, {run.cpu_seconds:5.2f} s of CPU  {' '.join(words)[:80]}{fault}")
    return run


def install() -> bool:
    """Installs the last commit, not the working tree. Each run has its own results, so none replays another's."""
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["git", "clone", "--quiet", ROOT, source := folder / "source"], check=True)
        _pip(Path(sys.executable), "wheel", "--no-deps", "--wheel-dir", folder, source)
        (wheel,) = folder.glob("*.whl")
        faults = _wheel_faults(wheel, source)
        for fault in faults:
            progress(fault)
        for label, origin in (("a wheel", wheel), ("a `git+file://` URL", f"git+{source.as_uri()}")):
            progress(f"installing from {label}")
            place = Path(tempfile.mkdtemp(dir=folder))
            subprocess.run([sys.executable, "-m", "venv", place / "venv"], check=True)
            _pip(place / "venv/bin/python", "install", "--constraint", source / "constraints.txt", origin)
            environment = {"PYTHONPATH": "", "KPUGEN_RESULTS": str(place / "results")}
            result = json.loads(measured([str(place / "venv/bin/kpugen"), "demo", "--json"], place, environment).output)
            works = result["passed"] and Path(result["report"]).is_relative_to(place.resolve())
            model, text = result["chip"]["design"]["model"], result["chip"]["sequences"][0]["text"]
            is_shown = f"    {text}\n" in (source / "README.md").read_text()
            rows.append((label, "passes" if works else "FAILS", f"`{model}`", "yes" if is_shown else "NO"))
            passed &= works and is_shown
    contents = "has every file of the packages, and nothing outside `kpugen/`" if not faults else "IS WRONG"
    table = markdown_table(("installed from", "`kpugen demo`", "model", "writes the README's sentence"), rows)
    publish("install", f"{table}\n\nThe wheel {contents}.", "docs/python.md")
    return passed and not faults


def _pip(python: Path, *arguments: str | Path) -> None:
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def _wheel_faults(wheel: Path, source: Path) -> list[str]:
    """Every file that git has in a package's folder belongs in the wheel."""
    folders = tomllib.loads((source / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    tracked = subprocess.run(
        ["git", "ls-files", "-z", *folders], cwd=source, check=True, capture_output=True, text=True
    )
    wanted = {f"kpugen/{name}" for name in tracked.stdout.split("\0") if name}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if not name.partition("/")[0].endswith(".dist-info")}
    lacking = [f"the wheel lacks {name}; add it to package-data" for name in sorted(wanted - held)]
    return lacking + [f"the wheel has a stray {name}" for name in sorted(held - wanted)]
