"""Hands a chip's cases to its cocotb bench."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from ...hw.core.chip import ChipParams
from ...hw.rtl import Rtl
from ..case import CaseResult
from ..runner import run_bench
from .cases import ChipCase, Run


def run_chip_cases(rtl: Rtl, params: ChipParams, cases: Sequence[ChipCase], **options: Any) -> list[CaseResult]:
    """Runs a chip's bench. The options are those of `run_bench`."""
    names: dict[bytes, str] = {}

    def as_files(run: Run) -> dict[str, Any]:
        image, expected = (names.setdefault(each, f"memory{len(names)}") for each in (run.image, run.expected))
        given = {name: getattr(run, name) for name in ("answer", "positions", "status_address", "fault")}
        return given | {"image": image, "expected": expected, "rewritten": (run.rewritten.start, run.rewritten.stop)}

    def described(case: ChipCase, result: CaseResult) -> CaseResult:
        if not (result.failure and case.runs):
            return result
        text = re.sub(r"the byte at (\d+)", lambda found: case.runs[-1].describe(int(found[1])), result.failure)
        return replace(result, failure=text)

    plan = {
        "port_bytes": params.port_bytes,
        "address_bits": params.port_address_bits,
        "patience": max((run.patience for case in cases for run in case.runs), default=0),
        "cases": [{**vars(case), "timing": asdict(case.timing), "runs": [*map(as_files, case.runs)]} for case in cases],
    }
    bench, files = (
        "chip.axi_bench" if params.bus == "axi" else "chip.bench",
        {name: data for data, name in names.items()},
    )
    return list(map(described, cases, run_bench(rtl, bench, plan, files, long_runs=True, **options)))
