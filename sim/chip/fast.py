"""Runs a chip under Verilator with its memory in C++."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from ...hw.core.chip import START_COMMAND
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div
from ...hw.rtl import Rtl
from ...inputs.errors import ToolError
from ...rtl_gen.axi.header import c_header
from ...toolchain.cache import cached_folder, digest, scratch_folder
from ...toolchain.process import run_tool
from ...toolchain.programs import VERILATOR
from ...toolchain.progress import Progress, quiet
from ..verilator import KEEP_MODULES_SHARED, RANDOM_POWER_UP, RUN_QUICKLY, make, write_sources
from .memory import RESET_CYCLES, MemoryTiming, patience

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
    verilator = VERILATOR.get(progress)
    options = ["--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "-o", "simulation"]
    options += [*KEEP_MODULES_SHARED, *RANDOM_POWER_UP]
    params, on_axi = machine.params, machine.params.bus == "axi"
    sizes = {
        "CHIP_SCOPE": f'"{rtl.top.name}{".chip" * on_axi}"',
        "PORT_BYTES": params.port_bytes,
        "ADDRESS_BITS": params.port_address_bits,
        "ROW_BYTES": ceil_div(machine.row_bits, 8),
        "RESET_CYCLES": RESET_CYCLES,
        "START_COMMAND": START_COMMAND,
    }
    own = {HARNESS.name: HARNESS.name, "board.h": "board.h", "bench.h": f"{params.bus}_bench.h"}
    files = {name: HARNESS.with_name(source).read_text() for name, source in own.items()}
    files["chip.h"] = "".join(f"#define {name} {value}\n" for name, value in sizes.items())
    files |= {"kpu.h": c_header("kpu")} if on_axi else {}
    probed = dict(rtl.top.instances)["chip"] if on_axi else rtl.top.name
    probes = (f'public_flat_rd -module "{probed}" -var "{name}"\n' for name in ("core_trace_*", "core_busy"))
    files["probes.vlt"] = "`verilator_config\n" + "".join(probes)

    def fill(result: Path) -> None:
        progress(f"building {rtl.top.name} with verilator")
        with scratch_folder() as folder:
            for name, text in files.items():
                (folder / name).write_text(text)
            sources = ["probes.vlt", *write_sources(rtl, folder), HARNESS.name]
            verilator.run([*options, "--top-module", rtl.top.name, *sources], folder)
            make(verilator, folder, "Vtop", digest(options), RUN_QUICKLY)
            shutil.copy(folder / "simulation", result)

    return cached_folder("chip-simulator", digest(rtl.files, options, files, verilator.version), fill) / "simulation"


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
