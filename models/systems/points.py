"""Many systems side by side, so that a layout search, a fit and a sweep each cost one pass of the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from ...hw.formats.storage import BF16, Storage
from ...hw.technology.assumptions import Assumptions, Efficiencies
from ...hw.technology.systems import SystemParams
from ...networks.census import Census
from .core import Core
from .hardware import Hardware

Values = NDArray[np.float64]
Indices = NDArray[np.intp]


class Columns:
    """Each attribute of some objects as one array, which is made when it is first read."""

    def __init__(self, column: Callable[[str], Values]) -> None:
        self._column = column

    def __getattr__(self, name: str) -> Values:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, values := self._column(name))
        return values

    @classmethod
    def of(cls, objects: Sequence[object]) -> "Columns":
        """None reads as 0."""
        return cls(lambda name: np.array([getattr(each, name) or 0 for each in objects], np.float64))

    @classmethod
    def named(cls, columns: Mapping[str, Values]) -> "Columns":
        return cls(columns.__getitem__)

    def take(self, rows: Indices) -> "Columns":
        return Columns(lambda name: getattr(self, name)[rows])


@dataclass(frozen=True, eq=False)
class Served:
    """A model in the formats that it is served in. On a die it has the `core` that serves it."""

    census: Census
    state: Storage
    cache: Storage
    history: Storage = BF16
    core: Core | None = None

    @property
    def state_bytes(self) -> float:
        """The bytes of one sequence's state, with its convolutions' history."""
        if not (state := self.census.recurrence):
            return 0
        return state.elements * self.state.bytes_each + state.layers * state.history * self.history.bytes_each

    @property
    def entry_bytes(self) -> float:
        """The bytes of one position in the caches of all layers."""
        return self.cache.bytes_each * sum(each.layers * each.cached for each in self.census.attention)


@dataclass(frozen=True)
class System:
    """One system, before its layout is chosen."""

    model: Served
    params: SystemParams
    hardware: Hardware
    efficiency: Efficiencies
    assume: Assumptions


@dataclass(frozen=True)
class Points:
    """Systems that serve one model. `layout` has `count`, `nodes`, `per_node` and the five degrees."""

    model: Served
    params: Columns
    hardware: Columns
    efficiency: Columns
    assume: Columns
    layout: Columns

    @classmethod
    def of(cls, systems: Sequence[System]) -> "Points":
        """The systems keep the layouts that their parameters state."""
        params, *rest = (Columns.of([getattr(each, field.name) for each in systems]) for field in fields(System)[1:])
        return cls(systems[0].model, params, *rest, layout=params)

    def with_params(self, **columns: Values) -> "Points":
        params = self.params
        return replace(self, params=Columns(lambda name: columns[name] if name in columns else getattr(params, name)))

    def take(self, rows: Indices) -> "Points":
        return replace(self, **{field.name: getattr(self, field.name).take(rows) for field in fields(self)[1:]})
