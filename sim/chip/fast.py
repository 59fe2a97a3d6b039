"""Runs a chip under Verilator with its memory in C++."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div
from ...hw.rtl import Rtl
from ...inputs.errors import ToolError
from ...toolchain.cache import scratch_folder
from ...toolchain.process import run_tool
from ...toolchain.programs import VERILATOR
from ...toolchain.progress import Progress, quiet
from .board import build_board, chip_module
from .memory import MemoryTiming, patience

HARNESS = Path(__file__).with_name("harness.cpp")
# The harness's `Cycle`. `busy` has a bit for each of `BUSY_UNITS`.
ACTIVITY = np.dtype([("step", "<u4"), ("wait", "u1"), ("busy", "u1"), ("reads", "?"), ("writes", "?")])


@dataclass(frozen=True)
class Simulated:
    """One run, from the accepted command to the answer.

    `activity` has an `ACTIVITY` record for each cycle. If they were asked for, `rows` has a `step` and a `row` for
    each result.
    """

    memory: bytes
    cycles: int
    reads: int
    writes: int
    last_write: int
    response: int
    activity: np.ndarray
    rows: np.ndarray


def build_simulator(machine: Machine, rtl: Rtl, progress: Progress = quiet) -> Path:
    params, harness = machine.params, f"#define ROW_BYTES {ceil_div(machine.row_bits, 8)}\n{HARNESS.read_text()}"
    probes = [(chip_module(rtl, params.bus).name, name) for name in ("core_trace_*", "core_busy")]
    return build_board(rtl, params.bus, {HARNESS.name: harness}, probes, progress)


def simulate(
    simulator: Path,
    machine: Machine,
    images: Sequence[bytes],
    timing: MemoryTiming,
    seed: int = 0,
    *,
    keep_rows: bool = False,
) -> list[Simulated]:
    """Runs the images in turn, with no reset between them. The seed decides the power-up state and the delays."""
    row = np.dtype([("step", "<u4"), ("row", "u1", ceil_div(machine.row_bits, 8))])
    names, runs = [f"image{index}" for index in range(len(images))], []
    with scratch_folder() as folder:
        for name, image in zip(names, images, strict=True):
            (folder / name).write_bytes(image)
        numbers = (*astuple(timing), seed, patience(machine), int(keep_rows))
        run_tool("the chip's simulation", [simulator, *map(str, numbers), *names], folder, env=VERILATOR.get().env)
        for name in names:
            outcome = json.loads((folder / f"{name}.json").read_text())
            activity = np.fromfile(folder / f"{name}.cycles", ACTIVITY)
            if failure := outcome.pop("failure"):
                step = f", at step {activity['step'][-1]} of its program" if len(activity) else ""
                raise ToolError(f"in cycle {outcome['cycles']:,} of the simulation, {failure}{step}")
            rows = np.fromfile(folder / f"{name}.rows", row)
            runs.append(Simulated((folder / f"{name}.out").read_bytes(), **outcome, activity=activity, rows=rows))
    return runs
