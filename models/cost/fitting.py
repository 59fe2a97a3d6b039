"""Fits unit costs to the areas of synthesized modules, and to the critical paths of timed designs."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares, nnls

from .area import Inventory
from .costs import EffortCosts, rounded
from .gates import Gates, Logic
from .path import Stage, longest

# How hard a kind's costs are held to the usual ones, where its own samples cannot tell them apart.
PULL = 0.03
# How hard the two factors of delay are held to each other, and a stage's fixed delay to zero.
DELAY_PULL = 0.1
# Each pattern is of the end of a module's path, whose labels are joined by slashes.
_KIND_OF_PATH = {
    r"(dot|inputs)\d+": r"\1",
    r"control/\w+_queue": "command_queue",
    r"\w+_rom": "rom",
    r"kda_engine/core": "kda",
    r"chip/control": "host_registers",
    r"rsqrt|exp2|reciprocal": "table",
}


@dataclass(frozen=True)
class Sample:
    """A design's parts, and the area of each module. A module's key is the labels from the top down to it."""

    parts: Inventory
    modules_um2: Mapping[tuple[str, ...], float]


def fit_areas(samples: Sequence[Sample]) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """Fits the usual costs and each kind's. Errors are relative, and no cost is negative."""
    rows: dict[str, list[np.ndarray]] = defaultdict(list)
    for sample in samples:
        counts = kind_counts(sample.parts)
        for kind, area in kind_areas(sample).items():
            if area:
                rows[kind].append(counts[kind] / area)
    everything = np.vstack([np.array(each) / np.sqrt(len(each)) for each in rows.values()])
    usual = nnls(everything, np.concatenate([np.full(len(each), 1 / np.sqrt(len(each))) for each in rows.values()]))[0]
    kinds = {kind: _fit_kind(np.unique(each, axis=0), usual) for kind, each in sorted(rows.items())}
    return _named(usual, np.ones(len(usual))), kinds


def fit_delays(paths: Sequence[tuple[Sequence[Stage], float]]) -> EffortCosts:
    """Fits the delays to each design's stages and its critical path in ns. Errors are relative."""

    def costs(guess: np.ndarray) -> EffortCosts:
        """The guess has the logarithms of the two factors, and a stage's fixed delay as a multiple of their mean."""
        adders, logic = np.exp(guess[:2])
        return EffortCosts(adders=adders, logic=logic, stage_ns=guess[2] * np.sqrt(adders * logic))

    def misses(guess: np.ndarray) -> np.ndarray:
        return np.log([longest(stages, costs(guess))[0] / ns for stages, ns in paths])

    def errors(guess: np.ndarray) -> np.ndarray:
        return np.concatenate([misses(guess), DELAY_PULL * (guess[:2] - guess[:2].mean()), DELAY_PULL * guess[2:]])

    scale = -misses(np.zeros(3)).mean()
    best = least_squares(errors, [scale, scale, 0.1], bounds=([-np.inf, -np.inf, 0], np.inf)).x
    fitted = costs(best).model_copy(update={"error": np.sqrt(np.mean(misses(best) ** 2))})
    return EffortCosts(**{name: rounded(round(value, 6)) for name, value in fitted})


def kind_counts(parts: Inventory) -> dict[str, np.ndarray]:
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(Gates._fields)))
    for part in (part for own in parts.values() for part in own if isinstance(part, Logic)):
        counts[part.kind] += part.count * np.array(part.gates)
    return counts


def kind_areas(sample: Sample) -> dict[str, float]:
    """A module that is of no kind counts towards the nearest above it that is."""
    areas = dict.fromkeys(kind_counts(sample.parts), 0.0)
    for labels, area in sample.modules_um2.items():
        kinds = (_kind(labels[:end]) for end in range(len(labels), 0, -1))
        areas[next(kind for kind in kinds if kind in areas)] += area
    return areas


def _kind(labels: tuple[str, ...]) -> str:
    matches = ((re.search(f"(?:^|/)(?:{key})$", "/".join(labels)), kind) for key, kind in _KIND_OF_PATH.items())
    return next((match.expand(kind) for match, kind in matches if match), labels[-1])


def _fit_kind(rows: np.ndarray, usual: np.ndarray) -> dict[str, float]:
    used = np.abs(rows).max(axis=0)
    start = usual / np.mean(rows @ usual)
    # Each pull is in proportion to the share of the area that its cost could explain.
    pulls = PULL * np.diag(np.maximum(used, 1e-9))
    costs = nnls(np.vstack([rows, pulls]), np.concatenate([np.ones(len(rows)), pulls @ start]))[0]
    return _named(costs, used)


def _named(costs: np.ndarray, used: np.ndarray) -> dict[str, float]:
    return {name: rounded(cost) for name, cost, is_used in zip(Gates._fields, costs, used, strict=True) if is_used}
