"""The energy that a library's cells spend inside themselves, and the slews that it depends on."""

import math
import re
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

from ...inputs.errors import ToolError
from .liberty import attribute, groups, read_liberty, without_comments

_LOAD = "total_output_net_capacitance"


@dataclass(frozen=True)
class _Table:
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


@dataclass(frozen=True)
class _Pin:
    """`energies` has the tables of rises and falls by the input that causes them, which is "" for an input's own."""

    energies: dict[str, list[_Table]]
    slews: list[_Table]


class PowerTables:
    """Slews are in the library's unit of time. Where a table differs by a cell's state, the states count alike."""

    def __init__(self, path: Path) -> None:
        text, self._load_unit_ff = without_comments(path), read_liberty(path).load_unit_ff
        self._cells = dict(groups("cell", text))
        templates = re.findall(r'_template\s*\(\s*"?(\w+)"?\s*\)\s*\{([^{}]*)\}', text)
        self._templates: dict[str, str] = dict(templates)
        self._pins: dict[tuple[str, str], _Pin] = {}
        self.energies_fj, self.slew = cache(self._energies_fj), cache(self._slew)

    def _energies_fj(self, cell: str, pin: str, slew: float, load_ff: float) -> dict[str, float]:
        """Of one change of the pin, up or down, by the input that causes it."""
        return {
            cause: fmean(table.at(slew, load_ff / self._load_unit_ff) for table in tables) * self._load_unit_ff
            for cause, tables in self._pin(cell, pin).energies.items()
        }

    def _slew(self, cell: str, pin: str, slew: float, load_ff: float) -> float:
        tables = self._pin(cell, pin).slews
        return _rounded(fmean(table.at(slew, load_ff / self._load_unit_ff) for table in tables)) if tables else slew

    def _pin(self, cell: str, pin: str) -> _Pin:
        if (cell, pin) not in self._pins:
            text, energies = dict(groups("pin", self._cells[cell]))[pin], defaultdict[str, list[_Table]](list)
            for group in re.split(r"(?=\s(?:internal_power|timing)\s*\()", text):
                if tables := self._tables(r"(?:rise_|fall_)?power", group, cell):
                    for cause in (attribute("related_pin", group) or "").split() or [""]:
                        energies[cause] += tables
            self._pins[cell, pin] = _Pin(energies, self._tables(r"(?:rise|fall)_transition", text, cell))
        return self._pins[cell, pin]

    def _tables(self, kind: str, text: str, cell: str) -> list[_Table]:
        tables = []
        for template, body in re.findall(rf'\s{kind}\s*\(\s*"?(\w+)"?\s*\)\s*\{{([^{{}}]*)\}}', text):
            usual = self._templates.get(template, "")
            variables = tuple(re.findall(r'variable_\d\s*:\s*"?(\w+)', usual))
            names = (f"index_{at + 1}" for at in range(len(variables)))
            axes, values = tuple(_list(name, body) or _list(name, usual) for name in names), _list("values", body)
            if len(values) != math.prod(map(len, axes)) or any(sorted(set(axis)) != list(axis) for axis in axes):
                raise ToolError(f"a table of {cell} in the library does not fit its template, {template}")
            tables.append(_Table(variables, axes, values))
        return tables


def _list(name: str, text: str) -> tuple[float, ...]:
    found = re.search(rf"\b{name}\s*\(([^)]*)\)", text)
    return tuple(map(float, re.findall(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", found[1]))) if found else ()


def _rounded(slew: float) -> float:
    """To two digits, so that most look-ups repeat an earlier one."""
    return float(f"{slew:.2g}")


@cache
def read_power_tables(path: Path) -> PowerTables:
    return PowerTables(path)
