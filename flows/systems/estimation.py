"""One system in full: its speed, memory and power, what each is made of, and how far to trust them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from ...hw.designs import parse_override
from ...hw.params import UnitParams
from ...hw.technology.dies import RETICLE_MM2
from ...hw.technology.scaling import NODES
from ...hw.technology.systems import MAX_BATCH, MAX_CONTEXT, SystemParams
from ...inputs.outputs import paths_among
from ...models.systems.calibration import Calibration, groups_of
from ...models.systems.dies import Die
from ...models.systems.layouts import candidates, with_layouts
from ...models.systems.loads import expert_load
from ...models.systems.memory import held_bytes
from ...models.systems.passes import decode_pass, tokens_per_step
from ...models.systems.points import System, Values
from ...models.systems.power import part_watts
from ...models.systems.prompts import VISION, Prompt
from ...models.systems.routing import distinct_experts
from ...models.systems.timing import COMPUTE, LINKS, MEMORY, Work
from .assembly import Assembler
from .calibration_files import CalibrationSource, open_calibration
from .device_files import DeviceSource
from .devices import Assumed, Device, DieDevice
from .models import Source, open_census
from .scores import SystemScore, scores_at, scores_of
from .trust import EngineTime, engine_range, extrapolations


@dataclass(frozen=True, kw_only=True)
class PartTime:
    """Bytes of memory traffic and operations are those of the fullest rank, over all stages."""

    name: str
    ms: float
    limit: str
    size_bytes: float = 0
    operations: float = 0


@dataclass(frozen=True, kw_only=True)
class Memory:
    """The memory of the fullest device, in GB. `parts` add up to `needed_gb`."""

    capacity_gb: float
    needed_gb: float
    parts: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Prefill:
    """`tokens` include the images', and `reused` of them come from the prefix cache."""

    tokens: int
    reused: int
    bound_ms: float
    parts: tuple[PartTime, ...]


@dataclass(frozen=True, kw_only=True)
class ExpertCounts:
    """The distinct experts of a layer that one microbatch touches: in all, on the mean rank and on the fullest."""

    distinct: float
    per_rank: float
    fullest_rank: float


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The same layout at one end of the scaling ranges."""

    die: Die
    score: SystemScore


@dataclass(frozen=True, kw_only=True)
class Curves:
    """The system at other batches and contexts. Where it does not fit, a score says so."""

    by_batch: tuple[SystemScore, ...]
    by_context: tuple[SystemScore, ...]


@dataclass(frozen=True, kw_only=True)
class EstimateResult(SystemScore):
    """`parts` add up to `step_ms`, and `power` to `watts`. `limits` names the largest cause of each main figure.

    `basis` is the calibration's groups that the device and the engine belong to. `range` is a die's worst and best.
    `engine_range` has the quickest and the slowest measured engine for each time, and `outside_measured` the ways in
    which the question goes past the measurements. `inputs` are the paths that were read.
    """

    model: str
    device: str
    system: SystemParams
    layouts_tried: int
    tokens_per_step: float
    limits: dict[str, str]
    parts: tuple[PartTime, ...]
    memory: Memory
    prefill: Prefill
    power: dict[str, float]
    experts: ExpertCounts | None
    peak_tb_s: float
    peak_pflops: dict[str, float]
    basis: tuple[str, ...]
    assumptions: tuple[Assumed, ...]
    notes: tuple[str, ...]
    design: UnitParams | None
    die: Die | None
    range: dict[str, Outcome] | None
    curves: Curves | None
    engine_range: dict[str, tuple[EngineTime, EngineTime]]
    outside_measured: tuple[str, ...]
    inputs: tuple[object, ...] = field(default=(), compare=False, metadata={"json": False})


def estimate(
    model: Source,
    device: DeviceSource,
    *overrides: str,
    calibration: CalibrationSource = None,
    curves: bool = False,
    **keys: Any,
) -> EstimateResult:
    """`keys`, and `key=value` overrides, set a `SystemParams`'s fields, the device's figures or any assumption."""
    assembler = Assembler(open_census(model), open_calibration(calibration))
    system, built = assembler.assemble(device, keys | dict(map(parse_override, overrides)))
    result = estimate_of(system, built, assembler.calibration, curves=curves)
    return replace(result, inputs=paths_among(model, device, calibration))


def estimate_of(system: System, built: Device, calibration: Calibration, *, curves: bool = False) -> EstimateResult:
    points, hardware = with_layouts([system]), system.hardware
    cores = built if isinstance(built, DieDevice) else None
    (score,) = scores_at(points)
    work, prompt = Work.of(points, decode_pass(points)), Prompt.of(points)
    parts, prompt_parts = _parts(work, work.part_seconds(points.efficiency)), _prompt_parts(prompt)
    held = _first(held_bytes(points), 1e-9)
    power = _first(part_watts(Work.of(points, decode_pass(points, ideal=True)), work.seconds()))
    return EstimateResult(
        **{each.name: getattr(score, each.name) for each in fields(score)},
        model=system.model.census.name,
        device=built.name,
        system=system.params,
        layouts_tried=len(candidates(system)),
        tokens_per_step=float(tokens_per_step(points)[0]),
        limits={
            "step": _limit(parts),
            "first_token": _limit(prompt_parts),
            "memory": max(held, key=lambda name: held[name] * (name != "reserved")),
            "power": max(power, key=power.__getitem__),
        },
        parts=parts,
        memory=Memory(capacity_gb=hardware.memory_bytes / 1e9, needed_gb=sum(held.values()), parts=held),
        prefill=Prefill(
            tokens=int(prompt.tokens[0]),
            reused=int(prompt.reused[0]),
            bound_ms=score.first_token_bound_ms,
            parts=prompt_parts,
        ),
        power=power,
        experts=_experts(work),
        peak_tb_s=hardware.memory_rate / 1e12,
        peak_pflops={"4-bit weights": hardware.mixed_rate / 1e15, "16-bit weights": hardware.wide_rate / 1e15},
        basis=() if isinstance(built, DieDevice) else built.basis,
        assumptions=tuple(built.assumed()),
        notes=tuple(_notes(system, built, score, int(prompt.tokens[0]))),
        design=cores and cores.design,
        die=cores and cores.die,
        range=cores and _range(system, cores, score),
        curves=_curves(system) if curves else None,
        engine_range=engine_range(calibration, system, built, score.layout),
        outside_measured=tuple(extrapolations(calibration, system, built, score.layout)),
    )


def _first(columns: Mapping[str, Values], scale: float = 1) -> dict[str, float]:
    """The one system's figures, largest first and without the zeros."""
    figures = {name: scale * float(values[0]) for name, values in columns.items() if values[0] > 0}
    return dict(sorted(figures.items(), key=lambda item: -item[1]))


def _parts(work: Work, seconds: Mapping[str, Values], repeats: float = 1) -> tuple[PartTime, ...]:
    def part(name: str, ms: float) -> PartTime:
        if name not in work.loads:
            return PartTime(name=name, ms=ms, limit=LINKS if name in dict(work.transfers) else name)
        (memory, compute), load = work.load_seconds(name, work.points.efficiency), work.loads[name]
        size_bytes, operations = repeats * float(load.size_bytes[0]), repeats * float(load.operations[0])
        limit = MEMORY if memory[0] >= compute[0] else COMPUTE
        return PartTime(name=name, ms=ms, limit=limit, size_bytes=size_bytes, operations=operations)

    return tuple(part(name, ms) for name, ms in _first(seconds, 1000).items())


def _prompt_parts(prompt: Prompt) -> tuple[PartTime, ...]:
    efficiency = prompt.work.points.efficiency
    (memory, compute), load = prompt.vision_seconds(efficiency), prompt.vision
    sizes = {"size_bytes": float(load.size_bytes[0]), "operations": float(load.operations[0])}
    return tuple(
        replace(part, limit=MEMORY if memory[0] >= compute[0] else COMPUTE, **sizes) if part.name == VISION else part
        for part in _parts(prompt.work, prompt.part_seconds(efficiency), float(prompt.repeats[0]))
    )


def _limit(parts: tuple[PartTime, ...]) -> str:
    limits = dict.fromkeys(part.limit for part in parts)
    return max(limits, key=lambda limit: sum(part.ms for part in parts if part.limit == limit))


def _experts(work: Work) -> ExpertCounts | None:
    points, step = work.points, work.step
    if not (routing := points.model.census.routing):
        return None
    distinct = float(distinct_experts(routing, step.pooled * step.tokens)[0])
    fullest = float(expert_load(points, step, routing).distinct[0])
    return ExpertCounts(distinct=distinct, per_rank=distinct / float(points.layout.ep[0]), fullest_rank=fullest)


def _range(system: System, device: DieDevice, score: SystemScore) -> dict[str, Outcome]:
    params = system.params.model_copy(update=asdict(score.layout))
    outcomes = {}
    for outlook in ("worst", "best"):
        die, hardware, efficiency = device.at(outlook)
        other = replace(system, params=params, hardware=hardware, efficiency=efficiency)
        outcomes[outlook] = Outcome(die=die, score=scores_of([other])[0])
    return outcomes


def _curves(system: System) -> Curves:
    def along(key: str, low: int, high: int) -> tuple[SystemScore, ...]:
        sizes = sorted({getattr(system.params, key), *(1 << n for n in range(25) if low <= 1 << n <= high)})
        changes = (system.params.model_copy(update={key: size, "cached": 0}) for size in sizes)
        return tuple(scores_of([replace(system, params=params) for params in changes]))

    longest = min(system.model.census.max_positions, MAX_CONTEXT)
    batches = min(MAX_BATCH, max(4096, 256 * (system.params.count or 1)))
    return Curves(by_batch=along("batch", 1, batches), by_context=along("context", longest >> 10, longest))


def _notes(system: System, device: Device, score: SystemScore, prompt_tokens: int) -> Iterator[str]:
    params, census, layout = system.params, system.model.census, score.layout
    if isinstance(device, DieDevice):
        yield "Projected: a core's clock, area and power are predicted for Nangate45 and scaled; nothing was laid out."
        yield "The interconnect is assumed: no RTL joins the cores of a die, or the dies."
        if device.die.clock_mhz > (most := device.core.costs.clock_mhz * NODES[device.params.node].speed_scale.best):
            yield f"At this node and pipeline the core reaches {most:,.0f} MHz at best, so its clock is a supposition."
        if device.design.kind != device.chip.kind:
            yield "Each array has a port for a tile in every cycle, and k3-mini's other units; no RTL joins them."
        if device.die.area_mm2 > RETICLE_MM2:
            yield f"The die is larger than a reticle's {RETICLE_MM2} mm²."
        for name in ("state", "cache"):
            if (chosen := getattr(params, name)) != device.formats[name]:
                yield f"The core stores its {name} as {device.formats[name]}, so {chosen} is a supposition."
    else:
        yield "Times are fitted to measured steps and first tokens; power and prices are not."
        if not any(group.startswith("device") for group in device.basis):
            nearest = "its family's" if any(g.startswith("family") for g in device.basis) else "those of all devices"
            yield f"No measurement is of this device, so its efficiencies are {nearest}."
        if params.engine and groups_of(census, device.sheet, params.engine)[-1] not in device.basis:
            yield f"No measurement is of the engine {params.engine!r}, so it takes after those with its first words."
    if layout.count > layout.nodes * system.hardware.domain:
        yield f"A node here has more devices than the {system.hardware.domain} that this device's fast link joins."
    for name, length in {
        "context": params.context,
        "prompt": prompt_tokens * (prompt_tokens != params.context),
    }.items():
        if length > census.max_positions:
            yield f"The {name} is longer than the model's {census.max_positions:,} positions."
