"""A design's power, from the library's tables and the changes of its gates in a simulated run."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...compiler.images.job import Request
from ...hw.core.chip import ChipParams
from ...hw.params import UnitParams
from ...hw.rtl import Rtl
from ...hw.technology.cells import MACRO_FJ_PER_BIT, MACRO_LEAKAGE
from ...hw.technology.mapping import EffortName, RecipeName
from ...hw.technology.memories import MemoryPricing
from ...inputs.errors import InputError
from ...sim.chip.cases import ChipCase
from ...sim.chip.memory import MEMORY_TIMINGS, RESET_CYCLES
from ...sim.chip.runner import run_chip_cases
from ...sim.runner import run_cases
from ...sim.steady import steady_run
from ...toolchain.cache import cached, digest, source_digest
from ...toolchain.programs import VERILATOR
from ...toolchain.progress import Progress, quiet
from ..chip_cases import good_run
from ..chips.checkpoint_model import check_size
from ..chips.run_plans import Target
from ..runs.modelled_runs import model_run
from .activity import Activity, PartActivity, Stimulus, measure_activity
from .libraries import CellLibrary
from .macro_cells import macro_model, macros_of
from .measurement import YosysChoice, build_netlist
from .netlist import structural_verilog

_MOST_CYCLES = 10_000_000


@dataclass(frozen=True)
class PartPower:
    """`busy` is the share of cycles in which the part works."""

    name: str
    busy: float
    leakage_mw: float
    dynamic_mw: float


@dataclass(frozen=True, kw_only=True)
class PowerReport:
    """`dynamic_mw` is the sum of `switching_mw`, `internal_mw`, `clock_mw` and `macros_mw`.

    The dynamic power and the leakage of macros come from the memory model, or else from the `assumptions`.
    A unit works in every cycle, and has an energy per operation. A chip has one per token, loading included.
    """

    total_mw: float
    leakage_mw: float
    dynamic_mw: float
    switching_mw: float
    internal_mw: float
    clock_mw: float
    macros_mw: float
    parts: tuple[PartPower, ...]
    sampled_cycles: int
    assumptions: dict[str, float]
    operation: str | None = None
    energy_pj_per_operation: float | None = None
    tokens: int | None = None
    cycles_per_token: float | None = None
    energy_uj_per_token: float | None = None


class PowerJob:
    """Made before anything is mapped, so that a design or library whose power cannot be had is refused quickly."""

    def __init__(self, design: UnitParams, library: CellLibrary, progress: Progress = quiet) -> None:
        self._library, self._progress = library, progress
        if not library.liberty.voltage_v:
            raise InputError(f"{library.technology.name} gives no nom_voltage, which power needs; add it to the file")
        self._verilator = VERILATOR.get(progress)
        progress(f"working out the expected results of {design.kind}")
        if isinstance(design, ChipParams):
            self._steady = None
            self._stimulus, self._tokens, self._inputs = _decoding(Target(design))
        else:
            self._steady = steady = steady_run(design)
            bench = partial(run_cases, streams=design.streams, cases=[steady.case])
            # The clock's first edge is the reset's.
            self._stimulus = Stimulus(bench, range(steady.cycles.start + 1, steady.cycles.stop + 1), is_chip=False)
            self._tokens, self._inputs = 0, digest(steady.case.beats)

    def activity(
        self, rtl: Rtl, recipe: RecipeName, effort: EffortName = "none", yosys: YosysChoice = "yowasp"
    ) -> Activity:
        library, progress = self._library, self._progress
        netlist, _ = build_netlist(rtl, recipe, effort=effort, yosys=yosys, library=library, progress=progress)
        gates = structural_verilog(netlist), library.tools, repr(library.technology)
        code = source_digest("sim", "flows/synthesis"), self._verilator.version
        models = [repr(macro_model(macro)) for macro in macros_of(rtl)]
        key = digest(rtl.files, gates, models, self._inputs, repr(self._stimulus.cycles), code)
        return cached(
            "activity", key, Activity, lambda: measure_activity(rtl, netlist, library, self._stimulus, progress)
        )

    def report(self, found: Activity, clock_mhz: float, memories: MemoryPricing = "flat") -> PowerReport:
        parts, macro_um2_per_bit = found.parts.values(), self._library.technology.macro_um2_per_bit
        nw_per_um2 = sum(part.leakage_nw for part in parts) / sum(part.logic_um2 for part in parts)

        def milliwatts(part: PartActivity) -> tuple[float, ...]:
            """Leakage, then the four kinds of dynamic power."""
            mean = part.mean
            macros_nw, macros_fj = part.macro_leakage_nw, mean.macro_fj
            if memories == "flat":
                macros_nw = part.stored_bits * macro_um2_per_bit * nw_per_um2 * MACRO_LEAKAGE
                macros_fj = mean.macro_bits * MACRO_FJ_PER_BIT
            femtojoules = mean.switching, mean.internal, mean.clock, macros_fj
            return (part.leakage_nw + macros_nw) / 1e6, *(each * clock_mhz / 1e6 for each in femtojoules)

        by_part = {name: milliwatts(part) for name, part in found.parts.items()}
        leakage, switching, internal, clock, macros = map(sum, zip(*by_part.values(), strict=True))
        dynamic = switching + internal + clock + macros
        pj_per_cycle = 1000 * (leakage + dynamic) / clock_mhz
        work: dict[str, Any]
        if steady := self._steady:
            work = {"operation": steady.operation, "energy_pj_per_operation": _figure(pj_per_cycle / steady.operations)}
        else:
            per_token = found.cycles / self._tokens
            energy = _figure(pj_per_cycle * per_token / 1e6)
            work = {"tokens": self._tokens, "cycles_per_token": round(per_token, 2), "energy_uj_per_token": energy}
        rows = (
            PartPower(name, round(found.parts[name].share, 4), _figure(each[0]), _figure(sum(each[1:])))
            for name, each in by_part.items()
        )
        return PowerReport(
            total_mw=_figure(leakage + dynamic),
            leakage_mw=_figure(leakage),
            dynamic_mw=_figure(dynamic),
            switching_mw=_figure(switching),
            internal_mw=_figure(internal),
            clock_mw=_figure(clock),
            macros_mw=_figure(macros),
            parts=tuple(sorted(rows, key=lambda row: -row.dynamic_mw)),
            sampled_cycles=found.samples,
            assumptions={"macro_fj_per_bit": MACRO_FJ_PER_BIT, "macro_leakage": MACRO_LEAKAGE}
            if memories == "flat"
            else {},
            **work,
        )


def _figure(value: float) -> float:
    return float(f"{value:.6g}")


def _decoding(chip: Target) -> tuple[Stimulus, int, str]:
    """Returns a seeded run of `run`'s default length, its number of tokens, and a cache key for its image."""
    check_size(chip.network)
    tokens, timing = chip.seeded_positions(0), MEMORY_TIMINGS["timed"]
    expected = model_run(chip, [Request((0,) * tokens)], timing, [1.0]).totals.cycles
    if expected > _MOST_CYCLES:
        raise InputError("the chip's run is too long to simulate for its power; give a smaller model, or use predict")
    decoded = good_run(chip, 0, tokens)
    bench = partial(run_chip_cases, params=chip.design, cases=[ChipCase("decoding", (decoded,), timing)])
    stimulus = Stimulus(bench, range(RESET_CYCLES, RESET_CYCLES + expected), is_chip=True)
    return stimulus, tokens, hashlib.sha256(decoded.image).hexdigest()
