"""From a service's targets to the cheapest fleet of each device, and what its tokens cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...hw.designs import parse_override
from ...hw.params import UnitParams
from ...hw.technology.scaling import Outlook
from ...hw.technology.systems import DEGREES
from ...hw.technology.targets import FIRST_TOKEN_SHARE, Target
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...inputs.outputs import paths_among
from ...models.systems.dies import Die
from ...models.systems.pools import Pools, Role
from ...toolchain.progress import Progress, quiet
from .assembly import Assembler
from .calibration_files import CalibrationSource, open_calibration
from .device_files import DeviceSource, die_toml, open_device
from .devices import Assumed, Device, DieDevice, has_key
from .estimation import estimate_of
from .fleet_search import CORE_KEYS, Trial, best_core
from .models import Source, open_census
from .scores import Layout, layouts_at
from .trust import EngineTime, extrapolations

MAX_PLANNED_DEVICES = 32
_CHOSEN = ("count", "nodes", *DEGREES, "batch", "context")
_TIMES = {"prefill": ("first token",), "decode": ("step",), "shared": ("step", "first token")}


@dataclass(frozen=True, kw_only=True)
class Pool:
    """`count` devices, as `replicas` of one `layout`. One that decodes has a `batch` of users on each.

    One that reads prompts takes a `bundle` together, and they fill `load` of its time. `estimate` gives `step_ms` and
    the `engine_range` for that layout and batch. `prompt_ms` is the first token without the queue.
    """

    role: Role
    count: int
    replicas: int
    layout: Layout
    batch: int | None
    step_ms: float | None
    bundle: int | None
    load: float | None
    prompt_ms: float | None
    busy_ms: float | None
    watts: float
    limit: str
    engine_range: dict[str, tuple[EngineTime, EngineTime]]


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """Modelled. `count` and the figures are None where no fleet meets the targets, and `limit` then says why.

    Dollars and joules are for each output token, with its share of the prompts. `first_token_ms` is the 95th
    percentile. `cost_parts` add up to the dollars, and `cost_range` is the same fleet at the worst and the best prices.
    `core` has a die's searched sizes.
    """

    device: str
    count: int | None = None
    tokens_per_s_per_user: float | None = None
    first_token_ms: float | None = None
    dollars_per_million_tokens: float | None = None
    joules_per_token: float | None = None
    dollars_per_hour: float | None = None
    watts: float | None = None
    limit: str
    pools: tuple[Pool, ...] = ()
    cost_parts: dict[str, float] = field(default_factory=dict)
    cost_range: dict[str, float] = field(default_factory=dict)
    outside_measured: tuple[str, ...] = ()
    assumptions: tuple[Assumed, ...]
    design: UnitParams | None = None
    core: dict[str, int] | None = None
    cores_tried: int = 0
    die: Die | None = None
    device_toml: str | None = field(default=None, metadata={"json": False})


@dataclass(frozen=True, kw_only=True)
class PlanResult:
    """`fleets` are in the order of the devices. `inputs` are the paths that were read."""

    model: str
    target: Target
    requests_per_s: float
    fleets: tuple[Fleet, ...]
    notes: tuple[str, ...]
    inputs: tuple[object, ...] = field(compare=False, metadata={"json": False})


def plan(
    model: Source,
    devices: DeviceSource | Sequence[DeviceSource],
    *overrides: str,
    calibration: CalibrationSource = None,
    search_core: bool = True,
    progress: Progress = quiet,
    **keys: Any,
) -> PlanResult:
    """`keys`, and `key=value` overrides, set a `Target`'s fields, and `estimate`'s for each device that has them."""
    keys = {key: value for key, value in (keys | dict(map(parse_override, overrides))).items() if value is not None}
    target = Target(**{key: keys.pop(key) for key in Target.model_fields if key in keys})
    sources = list(devices) if isinstance(devices, Sequence) and not isinstance(devices, str) else [devices]
    if not 0 < len(sources) <= MAX_PLANNED_DEVICES:
        raise InputError(f"there are {len(sources):,} devices to plan for; give 1 to {MAX_PLANNED_DEVICES}")
    assembler = Assembler(open_census(model), open_calibration(calibration))
    trials = [
        Trial(assembler, source, own, target) for source, own in zip(sources, _shared_out(keys, sources), strict=True)
    ]
    # Every device is checked before any is searched.
    built = [_checked(each) for each in trials]
    fleets = []
    for trial, device in zip(trials, built, strict=True):
        progress(f"planning for {device.name}")
        if search_core and isinstance(device, DieDevice) and device.design.kind == device.chip.kind:
            fleets.append(_fleet(*best_core(trial, device, progress)))
        else:
            fleets.append(_fleet(trial, 0))
    return PlanResult(
        model=assembler.census.name,
        target=target,
        requests_per_s=target.requests_per_s,
        fleets=tuple(fleets),
        notes=tuple(_notes(assembler, target, built)),
        inputs=paths_among(model, calibration, *sources),
    )


def _shared_out(keys: Mapping[str, Any], sources: Sequence[DeviceSource]) -> list[dict[str, Any]]:
    """Gives each device the keys that it has. A key that none has goes to all, so that the first one refuses it."""
    bases = [open_device(source)[0] for source in sources]
    known = {key for key in keys if any(has_key(base, key) for base in bases)}
    return [{key: value for key, value in keys.items() if key not in known or has_key(base, key)} for base in bases]


def _checked(trial: Trial) -> Device:
    stated = trial.assembler.keys_of(trial.source, trial.keys)
    if chosen := [key for key in _CHOSEN if key in stated]:
        raise InputError(f"plan chooses {chosen[0]} itself; leave it out, or bound a replica with --max-count")
    if stated.get("images"):
        raise InputError(f"plan has no images={show(stated['images'])}; add their tokens to the prompt")
    return trial.assembler.assemble(trial.source, {**trial.keys, "prompt": trial.target.prompt, "count": 1})[1]


def _fleet(trial: Trial, cores_tried: int) -> Fleet:
    target, pools = trial.target, trial.pools
    described = [_pool(trial, each) for each in pools]
    largest = max((each.layout.count for each, _, _ in described), default=int(trial.is_linked) + 1)
    device = trial.assembler.assemble(trial.source, {**trial.keys, "prompt": target.prompt, "count": largest})[1]
    about: dict[str, Any] = {"device": device.name, "assumptions": tuple(device.assumed()), "cores_tried": cores_tried}
    if isinstance(device, DieDevice):
        about |= {"design": device.design, "die": device.die}
        if device.design.kind == device.chip.kind:
            about["core"] = {key: device.chip.choices[key] for key in (*CORE_KEYS, "step.sequences")}
            about["device_toml"] = die_toml(device.chip, trial.assembler.keys_of(trial.source, trial.keys))
    if not pools:
        return Fleet(limit=_why_none(trial), **about)

    def cost_parts(outlook: Outlook) -> dict[str, float]:
        each = 1e6 / target.tokens_per_s
        owning = {
            f"{pool.role} devices": each * pool.count * own.tariff(outlook).dollars_per_s for pool, own, _ in described
        }
        return owning | {"energy": each * watts * device.tariff(outlook).dollars_per_joule}

    watts, reading, dearest = (
        sum(pool.watts for pool, _, _ in described),
        pools[0],
        max(described, key=lambda each: each[0].count)[0],
    )
    wait = reading.queue(0, reading.replicas[0]).wait(FIRST_TOKEN_SHARE)
    return Fleet(
        count=sum(pool.count for pool, _, _ in described),
        tokens_per_s_per_user=float(pools[-1].speed[0]),
        first_token_ms=1000 * (wait + float(reading.latency[0])),
        dollars_per_million_tokens=1e6 * trial.dollars_per_s / target.tokens_per_s,
        joules_per_token=watts / target.tokens_per_s,
        dollars_per_hour=3600 * trial.dollars_per_s,
        watts=watts,
        limit=dearest.limit if dearest.role == "shared" else f"{dearest.role}: {dearest.limit}",
        pools=tuple(pool for pool, _, _ in described),
        cost_parts=cost_parts("central"),
        cost_range={outlook: sum(cost_parts(outlook).values()) for outlook in ("worst", "best")},
        outside_measured=tuple(dict.fromkeys(note for _, _, notes in described for note in notes)),
        **about,
    )


def _pool(trial: Trial, pools: Pools) -> tuple[Pool, Device, list[str]]:
    """Returns a pool's figures, its device, and the ways in which it lies outside what was measured."""
    (layout,), replicas, target, readers = layouts_at(pools.points), int(pools.replicas[0]), trial.target, pools.readers
    batch = None if pools.role == "prefill" else int(pools.batch[0])
    keys = {**trial.keys, **asdict(layout), "batch": batch, "prompt": target.prompt, "context": target.context}
    system, device = trial.assembler.assemble(trial.source, keys)
    alone, calibration = estimate_of(system, device, trial.assembler.calibration), trial.assembler.calibration
    if replicas == 1:
        is_full = 1 < layout.count == trial.replicas.layout.count.min()
    else:
        is_full = not pools.take(np.array([0]), pools.replicas - 1).fits[0]
    limit = alone.limits["first_token" if pools.role == "prefill" or pools.load[0] > 0.5 else "step"]
    timed = {"step_ms": batch is not None, "first_token_ms": readers is not None}
    pool = Pool(
        role=pools.role,
        count=replicas * layout.count,
        replicas=replicas,
        layout=layout,
        batch=batch,
        step_ms=batch and alone.step_ms,
        bundle=readers and int(readers.bundle[0]),
        load=readers and float(pools.load[0]),
        prompt_ms=readers and 1000 * float(pools.latency[0]),
        busy_ms=readers and 1000 * float(pools.busy[0]),
        watts=float(pools.watts[0]),
        limit="memory capacity" if is_full else limit,
        engine_range={key: ends for key, ends in alone.engine_range.items() if timed[key]},
    )
    return pool, device, list(extrapolations(calibration, system, device, layout, _TIMES[pools.role]))


def _why_none(trial: Trial) -> str:
    target = trial.target
    if not trial.holds_model:
        return f"no replica of up to {target.max_count if trial.is_linked else 1:,} holds the model and a prompt"
    misses = [f"one user gets at best {trial.best_speed:.4g} tok/s"] * (trial.best_speed < target.speed)
    misses += [f"a first token takes at best {trial.best_first_token:.4g} s"] * (
        trial.best_first_token > target.first_token
    )
    return ", and ".join(misses) or "the replicas that are quick enough have no time or memory to spare for serving"


def _notes(assembler: Assembler, target: Target, devices: Sequence[Device]) -> Iterator[str]:
    yield "Prices are assumed, and the fleet is taken to be this busy in every hour of its life."
    if any(isinstance(each, DieDevice) for each in devices):
        yield "A die is projected: its interconnect is assumed, and its cores are predicted for Nangate45 and scaled."
    if target.prompt + target.output > (longest := assembler.census.max_positions):
        yield f"A prompt with its answer is longer than the model's {longest:,} positions."
