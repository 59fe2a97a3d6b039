"""A design's cycles, area and power from the cost model, with no EDA tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiler.compiler import compile_chip
from ..compiler.layout import Layout
from ..hw.core.chip import BUILT_IN_MODELS, ChipParams
from ..hw.designs import CHIPS, DesignSource, load_design
from ..hw.params import UnitParams
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..models.cost.area import PredictedArea, area_of, inventory
from ..models.cost.costs import DEFAULT_RECIPE, CostsSource, load_costs
from ..models.cost.cycles import MOST_EVENTS, Cycles, events, predict_cycles
from ..models.cost.power import Power, PowerAssumptions, in_effect, predict_power
from ..models.cost.runs import Run
from ..networks.k3_workload import K3Workload
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from .checks import check_choice, check_clock
from .model_files import open_layout
from .profile import STATES
from .synthesis.recipes import RECIPES, RecipeName
from .workloads import SEEDED_POSITIONS, FilePath, Tokens, open_job, read_ids, with_tokens

_TOO_LONG = (
    "Cycles are not predicted: the run is too much work to step through, so power is that of every unit working in "
    "every cycle. Give a smaller model or fewer tokens."
)
_NATIVE_CYCLES = "Cycles are those of the native bus. AXI adds a few, which `kpugen run` counts."
_NO_POWER_DATA = "The cell library gives no voltage or no leakage, so part of the power reads as zero."


@dataclass(frozen=True, kw_only=True)
class PredictResult:
    """Every figure is modelled. A unit has its `timing` in place of a run's figures, and works in every cycle.

    `spent` is the vector engine's cycles per token, computing or waiting, and `busy` each unit's, as in a profile.
    `notes` say what the model does not cover for this design.
    """

    design: UnitParams
    basis: str = "modelled"
    library: str
    recipe: RecipeName
    clock_mhz: float
    area_um2: PredictedArea
    power_mw: Power
    assumptions: PowerAssumptions
    timing: dict[str, int]
    notes: tuple[str, ...] = ()
    memory: MemoryName | None = None
    tokens: int | None = None
    cycles: int | None = None
    cycles_per_token: float | None = None
    first_token_cycles: int | None = None
    tokens_per_s: float | None = None
    bytes_read_per_token: float | None = None
    energy_uj_per_token: float | None = None
    spent: dict[str, float] = field(default_factory=dict)
    busy: dict[str, float] = field(default_factory=dict)


def predict(
    design: DesignSource,
    *,
    image: FilePath | None = None,
    tokens: Tokens | None = None,
    generate: int = 0,
    memory: MemoryName = "timed",
    recipe: RecipeName = DEFAULT_RECIPE,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    costs: CostsSource = None,
    assume: Mapping[str, float] | None = None,
) -> PredictResult:
    """What `run` and `synthesize` would give for the same options. `assume` changes some `PowerAssumptions`."""
    params = load_design(design)
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_choice("recipe", recipe, RECIPES)
    check_clock(clock_mhz)
    library, assumed = load_costs(costs), PowerAssumptions.of(assume or {})
    shares, speed, notes = None, dict[str, Any](), ()
    if isinstance(params, ChipParams):
        layout = open_layout(params)
        run, compiled = _run(layout, image, tokens, generate), compile_chip(layout)
        parts = inventory(compiled.machine)
        if events(compiled, run) <= MOST_EVENTS:
            cycles = predict_cycles(compiled, run, MEMORY_TIMINGS[memory])
            shares, speed = _shares(cycles), {"memory": memory, **_speed(cycles, run.tokens, params, clock_mhz)}
            notes = (_NATIVE_CYCLES,) if params.bus == "axi" else ()
        else:
            notes = (_TOO_LONG,)
    elif image is not None or tokens is not None or generate:
        raise InputError(f"{params.kind} is a unit, and only a chip decodes; choose {', '.join(CHIPS)}")
    else:
        parts = inventory(params)
    area = area_of(parts, recipe, library)
    power = predict_power(parts, area, shares or dict.fromkeys(parts, 1.0), clock_mhz, library, recipe, assumed)
    if not (library.voltage_v and power.leakage):
        notes = (*notes, _NO_POWER_DATA)
    if speed:
        speed["energy_uj_per_token"] = round(power.total * speed["cycles_per_token"] / clock_mhz / 1000, 4)
    return PredictResult(
        design=params,
        library=library.library,
        recipe=recipe,
        clock_mhz=clock_mhz,
        area_um2=area,
        power_mw=power,
        assumptions=in_effect(assumed, area, recipe),
        timing=params.timing,
        notes=notes,
        **speed,
    )


def _run(layout: Layout, image: FilePath | None, tokens: Tokens | None, generate: int) -> Run:
    """The run that `open_job` gives, but without weights, which are slow to draw and may not be there."""
    if image is not None or not (layout.tiled or layout.params.model in BUILT_IN_MODELS):
        job = open_job(layout, image, tokens, generate, 0)
        return Run(len(job.workload.tokens), job.workload.prompt_length, job.image or layout.write_image(job.workload))
    most = layout.network.max_positions
    if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
        raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
    seeded = (0,) * min(SEEDED_POSITIONS[layout.tiled], most - generate)
    prompt = seeded if tokens is None else read_ids(tokens, layout.network.vocabulary)
    workload = with_tokens(layout, K3Workload({}, prompt), prompt, generate)
    return Run(len(workload.tokens), workload.prompt_length)


def _shares(cycles: Cycles) -> dict[str, float]:
    busy = cycles.busy | {
        "weights": cycles.busy["mac"],
        "fetch": cycles.busy["port reads"] + cycles.busy["port writes"],
    }
    return {name: min(1.0, each / cycles.total) for name, each in busy.items()}


def _speed(cycles: Cycles, tokens: int, params: ChipParams, clock_mhz: float) -> dict[str, Any]:
    total = round(cycles.total)
    return {
        "tokens": tokens,
        "cycles": total,
        "cycles_per_token": round(total / tokens, 2),
        "first_token_cycles": round(cycles.first_token),
        "tokens_per_s": round(tokens * clock_mhz * 1e6 / total, 1),
        "bytes_read_per_token": round(cycles.busy["port reads"] * params.port_bytes / tokens, 1),
        "spent": {state: round(each / tokens, 2) for state, each in zip(STATES, cycles.spent.values(), strict=True)},
        "busy": {name: round(each / tokens, 2) for name, each in cycles.busy.items()},
    }
