"""What the flow needs to know of each cell in a library."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from ....inputs.errors import InputError, ToolError
from ....inputs.messages import show
from ....toolchain.cache import cached, checksum, digest, source_digest
from .functions import names_in, truth_table
from .syntax import Group, parse_libraries
from .tables import Templates

LEAST_STRENGTH = 0.25
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
_SPECIAL_FLAGS = ("dont_use", "is_level_shifter", "is_isolation_cell", "always_on", "pad_cell", "is_macro_cell")
_SPECIAL_ATTRIBUTES = ("clock_gating_integrated_cell", "switch_cell_type", "retention_cell")
_SPECIAL_GROUPS = ("latch", "statetable", "ff_bank", "latch_bank", "bus", "bundle")
# Nothing but its name marks a clock driver, a delay or hold buffer, a probe, a spare or some power-domain cells.
_SPECIAL_NAME = re.compile(r"cl?k_?(buf|inv|dly)|dly|(^|_)(hb\d|del\d|hold)|probe|lpflow|spare", re.I)


@dataclass(frozen=True)
class Storage:
    """A flip-flop's names for its state and for the opposite, and what the state becomes at the clock.

    `overrides` are the conditions of its asynchronous clear and preset.
    """

    state: str
    opposite: str
    next_state: str
    overrides: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cell:
    """`functions` has each output's expression. A special cell is one that is not to be used as plain logic."""

    name: str
    area_um2: float | None
    drive_strength: float
    input_load_ff: dict[str, float]
    clock_pin: str | None
    functions: dict[str, str]
    leakage_nw: float
    is_special: bool
    storage: Storage | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.input_load_ff)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.functions)

    @property
    def is_buffer(self) -> bool:
        return len(self.inputs) == 1 and [truth_table(each, self.inputs) for each in self.functions.values()] == [0b10]

    @property
    def data_pin(self) -> str:
        """Of a plain flip-flop, whose next state follows one pin."""
        (pin,) = names_in(self.storage.next_state if self.storage else "")
        return pin

    @property
    def idle_levels(self) -> dict[str, str]:
        """The constant on each of a flip-flop's clear and preset pins that keeps it from acting."""
        levels = {}
        for condition in self.storage.overrides if self.storage else ():
            if len(pins := list(names_in(condition))) == 1:
                levels[pins[0]] = "0" if truth_table(condition, pins) == 0b10 else "1"
        return levels

    def inverts(self, output: str) -> bool:
        """Whether a plain flip-flop's output is the opposite of the data that it took."""
        assert self.storage
        state, opposite = self.storage.state, self.storage.opposite
        shows_state = truth_table(self.functions[output], [state]) == 0b10
        shows_state |= truth_table(self.functions[output], [opposite]) == 0b01
        return shows_state == self.stores_opposite

    @property
    def stores_opposite(self) -> bool:
        return bool(self.storage) and truth_table(self.storage.next_state, [self.data_pin]) == 0b01


@dataclass(frozen=True)
class Liberty:
    path: Path
    cells: dict[str, Cell]
    name: str = ""
    voltage_v: float = 0.0
    load_unit_ff: float = 1.0

    def cell(self, name: str) -> Cell:
        if name not in self.cells:
            raise ToolError(f"the netlist holds {name}, which is neither one of its modules nor a library cell")
        return self.cells[name]

    def area_um2(self, name: str) -> float:
        area = self.cell(name).area_um2
        if not area:
            raise ToolError(f"the library gives no area for {name}, so the total would be too low")
        return area


def parse_file(path: Path) -> Group:
    """The library in a file that kpugen fetched or wrote."""
    return parse_libraries(path.read_text(), path)[0]


def file_key(path: Path) -> str:
    """A cache key for whatever this package works out from a file."""
    return digest(checksum(path), source_digest("flows/synthesis/liberty"))


@cache
def read_liberty(path: Path) -> Liberty:
    found = cached("liberty-cells", file_key(path), Liberty, lambda: describe(parse_file(path), path))
    return replace(found, path=path)


def describe(library: Group, path: Path) -> Liberty:
    unit_ff, unit_nw = unit(library, "capacitive_load_unit", "f", "f"), unit(library, "leakage_power_unit", "n", "w")
    groups, templates = {group.name: group for group in library.groups("cell")}, Templates(library)
    cells = {name: _cell(group, library, unit_ff, unit_nw) for name, group in groups.items()}
    # Few libraries state a strength, so it is taken from how the delay grows with load, against the smallest buffer.
    unrated = [name for name, cell in cells.items() if not (cell.is_special or groups[name].get("drive_strength"))]
    slopes = {name: slope for name in unrated if (slope := _load_slope(groups[name], templates)) > 0}
    if buffers := [name for name in slopes if cells[name].is_buffer and cells[name].area_um2]:
        usual = slopes[min(buffers, key=lambda name: (cells[name].area_um2, -slopes[name]))]
        for name, slope in slopes.items():
            cells[name] = replace(cells[name], drive_strength=max(LEAST_STRENGTH, round(usual / slope, 2)))
    return Liberty(path, cells, library.name, voltage_v(library), unit_ff)


def voltage_v(library: Group) -> float:
    return (library.number("nom_voltage") or 0.0) * unit(library, "voltage_unit", "", "v")


def unit(library: Group, attribute: str, prefix: str, symbol: str) -> float:
    """One of the library's units, as a multiple of the unit with that prefix, which is also its default."""
    if not (text := library.get(attribute)):
        return 1.0
    if not (found := re.fullmatch(rf"(\d+\.?\d*)[\s,]*([fpnum]?){symbol}", text.lower())) or not float(found[1]):
        raise InputError(f"the library's {attribute} is {show(text)!r}, which is not a unit; correct it")
    return float(f"{float(found[1]) * _PREFIXES[found[2]] / _PREFIXES[prefix]:.9g}")


def _cell(group: Group, library: Group, unit_ff: float, unit_nw: float) -> Cell:
    pins = {name: pin for pin in group.groups("pin") for name in pin.names}
    outputs = {name: pin.get("function") for name, pin in pins.items() if pin.get("direction") == "output"}
    inputs = {name: _load(pin, library) * unit_ff for name, pin in pins.items() if pin.get("direction") == "input"}
    flip_flop = next((each for each in group.groups("ff") if len(each.names) == 2), None)
    storage = None
    if flip_flop:
        overrides = tuple(filter(None, map(flip_flop.get, ("clear", "preset"))))
        storage = Storage(flip_flop.names[0], flip_flop.names[1], flip_flop.get("next_state"), overrides)
    is_special = (
        any(group.get(flag).lower() == "true" for flag in _SPECIAL_FLAGS)
        or any(map(group.get, _SPECIAL_ATTRIBUTES))
        or bool(group.groups(*_SPECIAL_GROUPS))
        or any(pin.get("three_state") or pin.get("direction") == "inout" for pin in pins.values())
        or any(pin.get("pg_type") == "backup_power" for pin in group.groups("pg_pin"))
        or bool(_SPECIAL_NAME.search(group.name))
        # Names go into Verilog and Tcl as they are.
        or not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in (group.name, *pins))
    )
    return Cell(
        name=group.name,
        area_um2=group.number("area") or None,
        drive_strength=group.number("drive_strength") or 1.0,
        input_load_ff=inputs,
        clock_pin=flip_flop.get("clocked_on").strip("() ") if flip_flop else None,
        functions=outputs,
        leakage_nw=_leakage(group, library) * unit_nw,
        is_special=is_special,
        storage=storage,
    )


def _load(pin: Group, library: Group) -> float:
    if (load := pin.number("capacitance")) is not None:
        return load
    edges = [each for name in ("rise_capacitance", "fall_capacitance") if (each := pin.number(name)) is not None]
    return max(edges, default=library.number("default_input_pin_cap") or 0.0)


def _leakage(cell: Group, library: Group) -> float:
    """The cell's own figure, or else the mean over its states of the sum over its supply pins."""
    if whole := cell.number("cell_leakage_power"):
        return whole
    states = defaultdict[str, float](float)
    for group in cell.groups("leakage_power"):
        states[group.get("when").replace(" ", "")] += group.number("value") or 0.0
    stateless = states.pop("", None)
    if states:
        return fmean(states.values(), [0.5 ** len(names_in(condition)) for condition in states])
    return (library.number("default_cell_leakage_power") or 0.0) if stateless is None else stateless


def _load_slope(cell: Group, templates: Templates) -> float:
    arcs = (arc for pin in cell.groups("pin") for arc in pin.groups("timing"))
    slopes = [
        templates.table(each, cell.name).load_slope for arc in arcs for each in arc.groups("cell_rise", "cell_fall")
    ]
    return fmean(slopes) if slopes else 0.0
