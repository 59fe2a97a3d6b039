"""Hands a chip's cases to its cocotb bench."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...hw.core.chip import ChipParams
from ...hw.rtl import Rtl
from ...toolchain.cache import scratch_folder
from ..case import CaseResult
from ..runner import run_bench
from .cases import ChipCase, Run
from .monitor import ControlMonitor

_PLAIN_FIELDS = ("answer", "positions", "status_address", "patience", "most_cycles", "reset_after", "fault")


def run_chip_cases(
    rtl: Rtl,
    params: ChipParams,
    cases: Sequence[ChipCase],
    *,
    monitor: ControlMonitor | None = None,
    folder: Path | None = None,
    **options: Any,
) -> list[CaseResult]:
    """Runs a chip's bench. The other options are those of `run_bench`."""
    names: dict[bytes, str] = {}

    def as_files(run: Run) -> dict[str, Any]:
        image, expected = (names.setdefault(each, f"memory{len(names)}") for each in (run.image, run.expected))
        return {name: getattr(run, name) for name in _PLAIN_FIELDS} | {
            "image": image,
            "expected": expected,
            "rewritten": (run.rewritten.start, run.rewritten.stop),
            "layout": [(each.start, each.stop) for each in run.layout or [range(len(run.image))]],
        }

    plan = {
        "port_bytes": params.port_bytes,
        "address_bits": params.port_address_bits,
        "patience": max((run.patience for case in cases for run in case.runs), default=0),
        "cases": [{**vars(case), "timing": asdict(case.timing), "runs": [*map(as_files, case.runs)]} for case in cases],
    }
    bench = "chip.axi_bench" if params.bus == "axi" else "chip.bench"
    files, rtl = {name: content for content, name in names.items()}, monitor.watched(rtl) if monitor else rtl
    with nullcontext(folder) if folder else scratch_folder() as folder:
        results = run_bench(rtl, bench, plan, files, long_runs=True, folder=folder, **options)
        return list(map(_described, cases, monitor.check(folder, cases, results) if monitor else results))


def _described(case: ChipCase, result: CaseResult) -> CaseResult:
    if not (result.failure and case.runs):
        return result
    text = re.sub(r"the byte at (\d+)", lambda found: case.runs[-1].describe(int(found[1])), result.failure)
    return replace(result, failure=text)
