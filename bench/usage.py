"""The wall time and memory that a command takes."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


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


def measured_kpugen(words: list[str], folder: Path, *, own_results: bool = False) -> Usage:
    """With `own_results`, the command finds only the results that earlier ones left in `folder`."""
    env = {"KPUGEN_RESULTS": str(folder)} if own_results else {}
    return measured([sys.executable, "-m", "kpugen.cli", *words], folder, env)


def machine() -> str:
    return f"Measured on {os.cpu_count()} cores with {psutil.virtual_memory().total / 2**30:.0f} GiB."
