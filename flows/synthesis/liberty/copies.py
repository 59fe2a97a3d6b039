"""Smaller copies of a library, which the mapper and the timer read in a fraction of the time."""

import re
from collections.abc import Callable
from pathlib import Path

from ....toolchain.cache import cached_folder
from .cells import file_key, parse_file
from .syntax import Attribute, Group

_UNTIMED = re.compile(
    r"(internal|leakage)_power|test_cell|normalized_driver_waveform|driver_waveform\w*"
    r"|(ccsn|output_current|receiver_capacitance|input_ccb|output_ccb|ecsm|ocv|dynamic_current|leakage_current)\w*"
)
_STATE, _STATE_AND_VALUES = re.compile("when|sdf_cond"), re.compile("when|sdf_cond|values")


def mapping_copy(path: Path) -> Path:
    """The library without its power, noise and current-source tables."""
    return _copy(path, "mapping", lambda library: library)


def timing_copy(path: Path) -> Path:
    """Like the mapping copy, with one worst-case timing arc where it has one per state of the other inputs.

    A timer takes the slowest of those arcs anyway, but keeps them all for every instance: 54 for an AOI222. Merged,
    a large array is timed in a fraction of the time and memory, and never reads faster.
    """
    return _copy(path, "timing", _with_worst_arcs)


def _copy(path: Path, use: str, change: Callable[[Group], Group]) -> Path:
    def write(folder: Path) -> None:
        (folder / "cells.lib").write_text(change(parse_file(path).without(_UNTIMED)).text())

    return cached_folder(f"liberty-{use}", file_key(path), write) / "cells.lib"


def _with_worst_arcs(library: Group) -> Group:
    for pin in (pin for cell in library.groups("cell") for pin in cell.groups("pin")):
        # Arcs merge only if all else is alike: the related pin, the sense, and the tables' indices.
        alike: dict[str, list[Group]] = {}
        for arc in pin.groups("timing"):
            alike.setdefault("".join(arc.without(_STATE_AND_VALUES).text().split()), []).append(arc)
        others = [each for each in pin.body if not (isinstance(each, Group) and each.kind == "timing")]
        pin.body = [*others, *map(_worst_arc, alike.values())]
    return library


def _worst_arc(arcs: list[Group]) -> Group:
    worst = arcs[0].without(_STATE)
    for table, *same in zip(worst.groups(), *(arc.groups() for arc in arcs), strict=True):
        table.body = [
            _worst_values(each, same) if isinstance(each, Attribute) and each.name == "values" else each
            for each in table.body
        ]
    return worst


def _worst_values(values: Attribute, tables: list[Group]) -> Attribute:
    worst = [repr(max(choices)) for choices in zip(*(table.numbers("values") for table in tables), strict=False)]
    length = len(worst) // max(1, values.text.count('"') // 2) or 1
    rows = (", ".join(worst[first : first + length]) for first in range(0, len(worst), length))
    return values._replace(text=", \\\n".join(f'"{row}"' for row in rows))
