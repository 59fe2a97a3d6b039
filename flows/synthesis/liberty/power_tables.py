"""The energy that a library's cells spend inside themselves, and the slews that it depends on."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

from .cells import parse_file, unit
from .tables import Table, Templates


@dataclass(frozen=True)
class _Pin:
    """`energies` has the tables of rises and falls by the input that causes them, and then by the supply pin.

    The cause of an input's own energy is "".
    """

    energies: dict[str, dict[str, list[Table]]]
    slews: list[Table]


class PowerTables:
    """Slews are in the library's unit of time. A cell's states count alike, and its supply pins add up."""

    def __init__(self, path: Path) -> None:
        library = parse_file(path)
        self._cells, self._templates = {cell.name: cell for cell in library.groups("cell")}, Templates(library)
        self._load_unit_ff = unit(library, "capacitive_load_unit", "f", "f")
        self._energy_unit_fj = self._load_unit_ff * unit(library, "voltage_unit", "", "v") ** 2
        self.energies_fj, self.slew, self._pin = cache(self._energies_fj), cache(self._slew), cache(self._read_pin)

    def _energies_fj(self, cell: str, pin: str, slew: float, load_ff: float) -> dict[str, float]:
        """Of one change of the pin, up or down, by the input that causes it."""
        return {
            cause: sum(self._mean(tables, slew, load_ff) for tables in supplies.values()) * self._energy_unit_fj
            for cause, supplies in self._pin(cell, pin).energies.items()
        }

    def _slew(self, cell: str, pin: str, slew: float, load_ff: float) -> float:
        tables = self._pin(cell, pin).slews
        return _rounded(self._mean(tables, slew, load_ff)) if tables else slew

    def _mean(self, tables: list[Table], slew: float, load_ff: float) -> float:
        return fmean(table.at(slew, load_ff / self._load_unit_ff) for table in tables)

    def _read_pin(self, cell: str, name: str) -> _Pin:
        pin = next(pin for pin in self._cells[cell].groups("pin") if name in pin.names)
        energies: dict[str, dict[str, list[Table]]] = defaultdict(lambda: defaultdict(list))
        for group in pin.groups("internal_power"):
            tables = [self._templates.table(each, cell) for each in group.groups("power", "rise_power", "fall_power")]
            for cause in (group.get("related_pin").split() or [""]) if tables else ():
                energies[cause][group.get("related_pg_pin")] += tables
        slews = (each for arc in pin.groups("timing") for each in arc.groups("rise_transition", "fall_transition"))
        return _Pin(energies, [self._templates.table(each, cell) for each in slews])


def _rounded(slew: float) -> float:
    """To two digits, so that most look-ups repeat an earlier one."""
    return float(f"{slew:.2g}")


@cache
def read_power_tables(path: Path) -> PowerTables:
    return PowerTables(path)
