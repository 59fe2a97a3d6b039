"""Hands a chip's cases to its cocotb bench."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ...hw.core.machine import Machine
from ...hw.rtl import Rtl
from ..case import CaseResult
from ..runner import run_bench
from .cases import ChipCase, Run
from .memory import patience


def run_chip_cases(rtl: Rtl, machine: Machine, cases: Sequence[ChipCase], **options: Any) -> list[CaseResult]:
    """Runs a chip's bench. The options are those of `run_bench`."""
    names: dict[bytes, str] = {}

    def as_files(run: Run) -> dict[str, Any]:
        image, expected = (names.setdefault(each, f"memory{len(names)}") for each in (run.image, run.expected))
        rewritten = run.rewritten.start, run.rewritten.stop
        return {"image": image, "expected": expected, "answer": run.answer, "rewritten": rewritten, "fault": run.fault}

    plan = {
        "port_bytes": machine.params.port_bytes,
        "address_bits": machine.params.port_address_bits,
        "patience": patience(machine),
        "cases": [{**vars(case), "timing": asdict(case.timing), "runs": [*map(as_files, case.runs)]} for case in cases],
    }
    bench = "chip.axi_bench" if machine.params.bus == "axi" else "chip.bench"
    return run_bench(rtl, bench, plan, {name: content for content, name in names.items()}, long_runs=True, **options)
