"""What the flow needs to know of each cell in a Liberty file."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...hw.errors import ToolError


@dataclass(frozen=True)
class Cell:
    name: str
    area_um2: float | None
    drive_strength: int
    input_load_ff: dict[str, float]
    outputs: tuple[str, ...]
    clock_pin: str | None


@dataclass(frozen=True)
class Liberty:
    path: Path
    cells: dict[str, Cell]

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
    text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
    return Liberty(path, {name: _cell(name, body) for name, body in _groups("cell", text)})


def _groups(kind: str, text: str) -> list[tuple[str, str]]:
    """Each group's name, and the text from it to the next of its kind."""
    pieces = re.split(rf'\n\s*{kind}\s*\(\s*"?(\w+)"?\s*\)', text)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def _attribute(name: str, text: str) -> str | None:
    match = re.search(rf'\n\s*{name}\s*:\s*"?([^";]+)', text)
    return match[1].strip() if match else None


def _cell(name: str, body: str) -> Cell:
    pins = [(pin, _attribute("direction", text), text) for pin, text in _groups("pin", body)]
    area = _attribute("area", body)
    return Cell(
        name,
        float(area) if area else None,
        int(_attribute("drive_strength", body) or 1),
        {pin: float(_attribute("capacitance", text) or 0) for pin, direction, text in pins if direction == "input"},
        tuple(pin for pin, direction, _ in pins if direction == "output"),
        _attribute("clocked_on", body),
    )
