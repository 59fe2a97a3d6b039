"""What the flow needs to know of each cell in a Liberty file."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...inputs.errors import ToolError


@dataclass(frozen=True)
class Storage:
    """A flip-flop's names for its state and for the opposite, and what the state becomes at the clock."""

    state: str
    opposite: str
    next_state: str


@dataclass(frozen=True)
class Cell:
    """`functions` has each output's expression. A special cell is one that is not to be used as plain logic."""

    name: str
    area_um2: float | None
    drive_strength: int
    input_load_ff: dict[str, float]
    outputs: tuple[str, ...]
    clock_pin: str | None
    functions: dict[str, str]
    leakage_nw: float
    is_special: bool
    storage: Storage | None = None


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


@cache
def read_liberty(path: Path) -> Liberty:
    """Reads a few attributes by pattern; a full parser takes many seconds over the timing tables."""
    text = without_comments(path)
    load = re.search(r'capacitive_load_unit\s*\(\s*([\d.]+)\s*,\s*"?([fp])f', text, re.I)
    leakage = re.fullmatch(r"([\d.]+)\s*([fpnum])W", attribute("leakage_power_unit", text) or "", re.I)
    unit_ff, unit_nw = (
        float(match[1]) * 1000.0 ** ("fpnum".index(match[2].lower()) - "fpnum".index(usual)) if match else 1.0
        for match, usual in ((load, "f"), (leakage, "n"))
    )
    cells = {name: _cell(name, body, unit_ff, unit_nw) for name, body in groups("cell", text)}
    title = re.search(r'library\s*\(\s*"?([\w.-]+)', text)
    return Liberty(path, cells, title[1] if title else path.stem, number("nom_voltage", text), unit_ff)


def without_comments(path: Path) -> str:
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def rename_pins(text: str, pins: dict[str, dict[str, str]]) -> str:
    """Gives some cells' pins new names, wherever their cell mentions them."""

    def renamed(piece: str) -> str:
        header = re.match(r'\n\s*cell\s*\(\s*"?(\w+)"?\s*\)', piece)
        if not (header and (names := pins.get(header[1]))):
            return piece
        return header[0] + re.sub(r"\w+", lambda word: names.get(word[0], word[0]), piece[header.end() :])

    return "".join(map(renamed, re.split(r"(?=\n[ \t]*cell\s*\()", text)))


def groups(kind: str, text: str) -> list[tuple[str, str]]:
    """Each group's name, and the text from it to the next of its kind."""
    pieces = re.split(rf'\n\s*{kind}\s*\(\s*"?(\w+)"?\s*\)', text)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def attribute(name: str, text: str) -> str | None:
    match = re.search(rf'\n\s*{name}\s*:\s*"?([^";]+)', text)
    return match[1].strip() if match else None


def number(name: str, text: str) -> float:
    try:
        return float(attribute(name, text) or 0)
    except ValueError:
        raise ToolError(f"the library's {name} is {attribute(name, text)!r}, which is not a number") from None


def _cell(name: str, body: str, unit_ff: float, unit_nw: float) -> Cell:
    pins = [(pin, attribute("direction", text), text) for pin, text in groups("pin", body)]
    outputs = {pin: attribute("function", text) or "" for pin, direction, text in pins if direction == "output"}
    # Most libraries give a strength only in the name, as in BUFX4, buf_4 or BUFx4_R.
    strength = re.search(r"[xXdD_](\d{1,2})(?!.*[xX_]\d)", name)
    states = re.search(r'\sff\s*\(\s*"?(\w+)"?\s*,\s*"?(\w+)', body)
    return Cell(
        name,
        number("area", body) or None,
        round(number("drive_strength", body)) or max(1, int(strength[1]) if strength else 1),
        {pin: number("capacitance", text) * unit_ff for pin, direction, text in pins if direction == "input"},
        tuple(outputs),
        attribute("clocked_on", body),
        outputs,
        number("cell_leakage_power", body) * unit_nw,
        bool(re.search(r'(dont_use|is_level_shifter|is_isolation_cell|always_on)\s*:\s*"?true', body))
        or bool(re.search(r"cl?k_?(buf|dly)|dly|probe|lpflow", name, re.I)),
        Storage(states[1], states[2], attribute("next_state", body) or "") if states else None,
    )
