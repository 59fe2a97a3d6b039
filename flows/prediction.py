"""A design's cycles, area, critical path and power from the cost model, with no EDA tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from ..compiler.images.job import Request
from ..hw.core.chip import ChipParams
from ..hw.designs import CHIPS, DesignSource, load_design
from ..hw.params import UnitParams
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import EffortName, RecipeName
from ..hw.technology.memories import MemoryPricing
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..models.cost.area import PredictedArea, area_of, inventory
from ..models.cost.costs import DEFAULT_RECIPE, CostsSource, load_costs
from ..models.cost.path import PredictedPath, critical_path, stages_of, tokens_per_s_at
from ..models.cost.power import Power, PowerAssumptions, in_effect, predict_power
from ..networks.context import Context
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ..toolchain.garbage import collecting_seldom
from .checks import check_choice, check_clock
from .chips.run_plans import MAX_SEQUENCES, FilePath, Prompts, Target
from .runs.critical_path import STATES
from .runs.modelled_runs import model_run, with_fewer_layers
from .runs.profile import Profile, profile, utilization
from .runs.timed_runs import PhaseCost, SampledRun, TimedRun
from .synthesis.recipes import RECIPES

_SAMPLED = "The run is too long to step through, so it is worked out from a sample of its steps, windows and layers."
_NATIVE_CYCLES = "Cycles are those of the native bus. AXI adds a few, which `kpugen run` counts."
_NO_POWER_DATA = "The cell library gives no voltage or no leakage, so part of the power reads as zero."
_NO_DELAYS = "These costs have no delays, so the critical path is left out; run `kpugen fit-costs` again, with OpenSTA."


@dataclass(frozen=True, kw_only=True)
class PredictResult:
    """Every figure is modelled. A unit has its `timing` in place of a run's figures, and works in every cycle.

    `spent` is the cycles per token on the critical path by their cause, and `busy` each unit's, as in the `profile`.
    `effort` is how far the clock would steer the mapping, and `max_tokens_per_s` is at `max_clock_mhz`. Those that
    follow from the critical path are None if the costs have no delays.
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
    memories: MemoryPricing = "flat"
    effort: EffortName = "none"
    critical_path_ns: float | None = None
    critical_stage: str | None = None
    max_clock_mhz: float | None = None
    meets_clock: bool | None = None
    memory: MemoryName | None = None
    tokens: int | None = None
    cycles: int | None = None
    cycles_per_token: float | None = None
    first_token_cycles: int | None = None
    tokens_per_s: float | None = None
    max_tokens_per_s: float | None = None
    bytes_read_per_token: float | None = None
    energy_uj_per_token: float | None = None
    spent: dict[str, float] = field(default_factory=dict)
    busy: dict[str, float] = field(default_factory=dict)
    prefill: PhaseCost | None = None
    decode: PhaseCost | None = None
    profile: Profile | None = field(default=None, repr=False)


@collecting_seldom()
def predict(
    design: DesignSource,
    *,
    image: FilePath | None = None,
    tokens: Prompts | None = None,
    generate: int = 0,
    batch: int | None = None,
    context: int | None = None,
    prompt: int | None = None,
    memory: MemoryName = "timed",
    recipe: RecipeName = DEFAULT_RECIPE,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    memories: MemoryPricing = "flat",
    costs: CostsSource = None,
    assume: Mapping[str, float] | None = None,
    explain: bool = True,
) -> PredictResult:
    """What `run` and `synthesize` would give for the same options. `assume` changes some `PowerAssumptions`.

    In place of tokens, a run can be a `batch` of sequences that each have a `context` of so many positions, take a
    `prompt` of so many tokens, and `generate` more. With no prompt they generate at least one.
    Without `explain`, which takes time, the result has no `profile` and none of the figures that come from it.
    """
    params = load_design(design)
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_choice("recipe", recipe, RECIPES)
    check_choice("memory pricing", memories, get_args(MemoryPricing))
    check_clock(clock_mhz)
    library, assumed = load_costs(costs), PowerAssumptions.of(assume or {})
    shares, speed, notes = None, dict[str, Any](), ()
    if isinstance(params, ChipParams):
        target = Target(params)
        requests, is_real = _requests(
            target, image, tokens, generate, {"batch": batch, "context": context, "prompt": prompt}
        )
        few, layer_weights = with_fewer_layers(target)
        run = model_run(few, requests, MEMORY_TIMINGS[memory], layer_weights, routes=is_real)
        build = few.compiled.build
        # Only what a chip keeps grows with the layers, and compiling them all is slow.
        if build.rom or build.kept_words or build.kept_state_words:
            build = target.compiled.build
        built, parts = build, inventory(build, params.bus)
        count = sum(each.tokens for each in requests)
        shares, speed = _shares(run), {"memory": memory, "tokens": count, **run.speed(count, clock_mhz)}
        speed |= _speed(profile(run, count)) if explain else {}
        notes = (*[_NATIVE_CYCLES] * (params.bus == "axi"), *[_SAMPLED] * isinstance(run, SampledRun))
    elif generate or any(each is not None for each in (image, tokens, batch, context, prompt)):
        raise InputError(f"{params.kind} is a unit, and only a chip decodes; choose {', '.join(CHIPS)}")
    else:
        built, parts = params, inventory(params)
        notes = (f"A unit has no memory port, so the {memory} memory changes nothing.",) * (memory != "timed")
    efforts = library.of(recipe).efforts
    path = critical_path(stages_of(built, parts, memories), efforts, clock_mhz) if efforts else None
    notes = (*notes, *[_NO_DELAYS] * (path is None))
    area = area_of(parts, recipe, library, memories, path.effort if path else "none")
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
        memories=memories,
        **speed,
        **(_clock(path, clock_mhz, speed.get("cycles_per_token")) if path else {}),
    )


def _clock(path: PredictedPath, clock_mhz: float, cycles_per_token: float | None) -> dict[str, Any]:
    return {
        "effort": path.effort,
        "critical_path_ns": path.ns,
        "critical_stage": path.stage,
        "max_clock_mhz": round(1000 / path.ns, 1),
        "meets_clock": path.ns <= 1000 / clock_mhz,
        "max_tokens_per_s": cycles_per_token and tokens_per_s_at(path.ns, cycles_per_token),
    }


def _requests(
    target: Target, image: FilePath | None, tokens: Prompts | None, generate: int, sizes: dict[str, int | None]
) -> tuple[tuple[Request, ...], bool]:
    """Those that `run` would decode, found without weights, and whether their tokens are known."""
    given, most = target.given_requests(image, tokens, generate), target.network.max_positions
    if all(size is None for size in sizes.values()):
        seeded = (Request((0,) * target.seeded_positions(generate), generate),)
        return given or seeded, bool(given)
    if image is not None or tokens is not None:
        raise InputError(
            "--batch, --context and --prompt take the place of tokens and an image; give one kind or the other"
        )
    for (name, size), low, high in zip(sizes.items(), (1, 0, 1), (MAX_SEQUENCES, most, most), strict=True):
        if size is not None and not (isinstance(size, int | np.integer) and low <= size <= high):
            fix = ", or raise cache.positions" * (name != "batch" and most == target.design.cache_positions)
            raise InputError(
                f"a {name} of {show(size)} is out of range; choose a whole number from {low} to {high:,}{fix}"
            )
    batch, context, prompt = (int(size or 0) for size in sizes.values())
    if context:
        target.model.require("start from a context")
    request = Request((0,) * prompt, generate) if prompt else Request((0,), max(0, generate - 1), continues=True)
    requests = (replace(request, context=Context(context, b"", b"")),) * max(1, batch)
    target.check_positions(requests)
    return requests, False


def _shares(run: TimedRun) -> dict[str, float]:
    shares = {name: round(share, 4) for name, share in utilization(run).items()}
    return shares | {"weights": shares["mac"], "cache": shares["mac"], "fetch": shares["port"]}


def _speed(spent: Profile) -> dict[str, Any]:
    states = {state: round(sum(part.cycles[state] for part in spent.parts), 2) for state in STATES}
    return {"first_token_cycles": spent.first_token_cycles, "spent": states, "busy": spent.units, "profile": spent}
