"""Liberty's look-up tables of delay, slew and energy."""

import math
from bisect import bisect
from dataclasses import dataclass

from ....inputs.errors import InputError
from .syntax import Group

_LOAD = "total_output_net_capacitance"


@dataclass(frozen=True)
class Table:
    """Its axes are the input's slew and the output's load, in the library's units. Either may be missing."""

    variables: tuple[str, ...]
    axes: tuple[tuple[float, ...], ...]
    values: tuple[float, ...]

    def at(self, slew: float, load: float) -> float:
        """Linear between its points, and beyond them."""
        values = list(self.values)
        for variable, axis in zip(self.variables, self.axes, strict=True):
            point, size = load if variable == _LOAD else slew, len(values) // len(axis)
            if len(axis) > 1:
                low = min(max(bisect(axis, point) - 1, 0), len(axis) - 2)
                share = (point - axis[low]) / (axis[low + 1] - axis[low])
                rows = values[low * size : (low + 1) * size], values[(low + 1) * size : (low + 2) * size]
                values = [first + share * (second - first) for first, second in zip(*rows, strict=True)]
        return values[0]

    @property
    def load_slope(self) -> float:
        """How the value grows with the load, from end to end of the table, at its least slew."""
        loads = dict(zip(self.variables, self.axes, strict=True)).get(_LOAD, ())
        if len(loads) < 2:
            return 0.0
        slew = min((axis[0] for axis in self.axes if axis is not loads), default=0.0)
        return (self.at(slew, loads[-1]) - self.at(slew, loads[0])) / (loads[-1] - loads[0])


def is_template(group: Group) -> bool:
    return group.kind.endswith("_template")


class Templates:
    """A library's templates, which give a table its variables and its default axes."""

    def __init__(self, library: Group) -> None:
        self._groups = {(each.kind, each.name): each for each in library.groups() if is_template(each)}

    def table(self, group: Group, cell: str) -> Table:
        kind = "power_lut_template" if group.kind.endswith("power") else "lu_table_template"
        template = self._groups.get((kind, group.name), Group(kind, ""))
        variables = tuple(filter(None, (template.get(f"variable_{at}") for at in (1, 2, 3))))
        names = (f"index_{at + 1}" for at in range(len(variables)))
        axes, values = tuple(group.numbers(name) or template.numbers(name) for name in names), group.numbers("values")
        if not values or len(values) != math.prod(map(len, axes)) or any(sorted({*x}) != list(x) for x in axes):
            raise InputError(f"a {group.kind} table of {cell} does not fit its template, {group.name}; correct it")
        return Table(variables, axes, values)
