"""What workers do. Each task takes points' choices, and gives each one's figures or the reason that it has none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ... import flows
from ...hw.core.chip import DENSE_FIELDS, ChipParams
from ...hw.params import UnitParams
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...inputs.errors import InputError, ToolError
from ...models.cost.path import tokens_per_s_at
from ..systems.scores import ranked_scores
from .metrics import QUALITY_METRICS
from .ranges import Value
from .subject import FILE_KEYS, Subject, code_digest
from .systems import figures_of, ranking_of

Choices = Mapping[str, Value]

# The choices that decide a design's numerical error. Its other sizes change that by no more than rounding order does.
PRECISION_KEYS = {
    "mac": ("weights", "activations", "wide_weights", "output_bits"),
    "kda": ("key_dim", "value_dim", "state_bits", "vector_bits"),
    "attnres": ("width", "sources", "vector_bits", "eps"),
    "chip": (
        *("model", "dense", "expert_activations", "mac.activations", "kda.state_bits", "kda.vector_bits"),
        *("attnres.vector_bits", "vector.bits", "cache.bits", *map(ChipParams.key_of, DENSE_FIELDS)),
    ),
}


@dataclass(frozen=True)
class Failure:
    """An error that might not recur, and so is not stored. An invalid point's outcome is a plain string instead."""

    reason: str


class OtherVersionError(Exception):
    """The worker's kpugen is not the client's."""


Outcome = dict[str, Any] | str | Failure
Task = Callable[[Subject, Sequence[Choices]], list[Outcome]]


def _located(subject: Subject, points: Sequence[Choices]) -> tuple[list[Choices], dict[Any, str]]:
    if code_digest() != subject.code:
        raise OtherVersionError
    places = subject.unpacked()
    moved = ({key: places[point[key]] for key in FILE_KEYS if point.get(key) in places} for point in points)
    return [{**point, **paths} for point, paths in zip(points, moved, strict=True)], places


def _reason(error: Exception, places: Mapping[Any, str]) -> str:
    text = str(error)
    for path, place in places.items():
        text = text.replace(place, path)
    return text


def _each(subject: Subject, points: Sequence[Choices], figures: Callable[..., dict[str, Any]]) -> list[Outcome]:
    """`figures` takes a point's design, and those of its choices that are options of `evaluate`."""
    located, places = _located(subject, points)

    def outcome(choices: Choices) -> Outcome:
        own = dict(choices)
        options = {key: own.pop(key) for key in ("text", "windows") if key in own}
        try:
            return figures(subject.design_at(own), **options)
        except InputError as error:
            return _reason(error, places)
        except (ToolError, OSError) as error:
            return Failure(_reason(error, places))
        except Exception as error:  # one point's fault must not end the others
            return Failure(f"kpugen broke: {error!r}")

    return list(map(outcome, located))


def _operations_per_cycle(unit: UnitParams) -> float:
    if isinstance(unit, KdaParams):
        return unit.key_dim * unit.value_dim / unit.cycles_per_head
    return unit.width / unit.beats if isinstance(unit, AttnResParams) else unit.parallelism[0]


def _at_own_clock(design: UnitParams, path_ns: float, cycles_per_token: float | None) -> dict[str, float]:
    if cycles_per_token:
        return {"critical_path_ns": path_ns, "max_tokens_per_s": tokens_per_s_at(path_ns, cycles_per_token)}
    return {
        "critical_path_ns": path_ns,
        "max_operations_per_s": round(_operations_per_cycle(design) * 1e9 / path_ns, 1),
    }


def predict_designs(subject: Subject, points: Sequence[Choices]) -> list[Outcome]:
    def figures(design: UnitParams) -> dict[str, Any]:
        got = flows.predict(
            design, recipe=subject.recipe, clock_mhz=subject.clock_mhz, memories=subject.memories, explain=False
        )
        assert got.critical_path_ns, "the shipped costs have delays"
        shared = {"area_mm2": round(got.area_um2.total / 1e6, 6), "power_mw": got.power_mw.total}
        shared |= _at_own_clock(design, got.critical_path_ns, got.cycles_per_token)
        if not isinstance(design, ChipParams):
            return shared | {"operations_per_s": _operations_per_cycle(design) * subject.clock_mhz * 1e6}
        return shared | {
            name: getattr(got, name) for name in ("tokens_per_s", "cycles_per_token", "energy_uj_per_token")
        }

    return _each(subject, points, figures)


def measure_errors(subject: Subject, settings: Sequence[Choices]) -> list[Outcome]:
    from ..accuracy import measure_accuracy

    def figures(design: UnitParams) -> dict[str, Any]:
        if isinstance(design, ChipParams):
            return {"error": flows.run(design, engine="exact").worst_cosine_gap}
        return {"error": max(row.error for row in measure_accuracy(design))}

    return _each(subject, settings, figures)


def measure_quality(subject: Subject, settings: Sequence[Choices]) -> list[Outcome]:
    def figures(design: UnitParams, **options: Any) -> dict[str, Any]:
        result = flows.evaluate(design, by_layer=False, **options)
        return {name: getattr(result, name) for name in QUALITY_METRICS}

    return _each(subject, settings, figures)


def confirm_designs(subject: Subject, points: Sequence[Choices]) -> list[Outcome]:
    def figures(design: UnitParams) -> dict[str, Any]:
        cycles = None
        if isinstance(design, ChipParams):
            ran = flows.run(design, clock_mhz=subject.clock_mhz)
            speed = {"tokens_per_s": ran.tokens_per_s, "cycles_per_token": (cycles := ran.cycles_per_token)}
            simulated = speed | {"error": ran.worst_cosine_gap, "failure": ran.difference}
        else:
            cases = flows.verify(design).cases
            simulated = {"failure": next((f"{case.name}: {case.failure}" for case in cases if not case.passed), None)}
        gates = flows.synthesize(design, recipe=subject.recipe, clock_mhz=subject.clock_mhz, memories=subject.memories)
        return simulated | {
            "area_mm2": round(gates.area_um2.total / 1e6, 6),
            **_at_own_clock(design, gates.critical_path_ns, cycles),
        }

    return _each(subject, points, figures)


def estimate_systems(subject: Subject, points: Sequence[Choices]) -> list[Outcome]:
    located, places = _located(subject, points)
    keys = ({key: value for key, value in point.items() if key != "model"} for point in located)
    calibration, ranking = places.get(subject.calibration), ranking_of(subject.objectives, subject.constraints)
    scores = ranked_scores(str(located[0]["model"]), keys, calibration, ranking)
    return [_reason(each, places) if isinstance(each, InputError) else figures_of(each) for each in scores]
