"""The die: macros packed in its lower left corner, and rows of cells in the rest."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..output_folders import MARK
from .blocks import MacroBlock

SITE, SITE_WIDTH, ROW_HEIGHT, UNITS_PER_UM = "FreePDK45_38x28_10R_NP_162NW_34O", 0.19, 1.4, 2000
# In µm: around the core, which is whole sites and whole rows, and around each macro.
MARGIN_X, MARGIN_Y, HALO = 30 * SITE_WIDTH, 4 * ROW_HEIGHT, 5.6
# The edge that a port needs, in µm, if ports are on one layer. On two layers it needs half.
PORT_PITCH = 0.7
# Rows of this length always lie under both nets of the power grid.
LEAST_ROW = 40.0
# Of metal1 and up, in x and in y. They are written here because PyPI's OpenROAD crashes in `make_tracks`.
_TRACK_PITCHES = ((0.19, 0.14),) * 3 + ((0.28, 0.28),) * 3 + ((0.8, 0.8),) * 2 + ((1.6, 1.6),) * 2
_TRACK_OFFSETS = (0.095, 0.07)


@dataclass(frozen=True)
class Floorplan:
    """Sizes are in µm. `corner` is the size of the macros' part of the core, and `places` has where each one starts."""

    sites: int
    rows: int
    corner: tuple[float, float]
    places: dict[str, tuple[float, float]]

    @property
    def die_um(self) -> tuple[float, float]:
        return self.sites * SITE_WIDTH + 2 * MARGIN_X, self.rows * ROW_HEIGHT + 2 * MARGIN_Y

    def def_text(self, top: str) -> str:
        width, height = map(_units, self.die_um)
        head = f"# {MARK}.\nVERSION 5.8 ;\nDESIGN {top} ;\nUNITS DISTANCE MICRONS {UNITS_PER_UM} ;\n"
        return f"{head}DIEAREA ( 0 0 ) ( {width} {height} ) ;\n{''.join([*self._rows(), *self._tracks()])}END DESIGN\n"

    def _rows(self) -> Iterator[str]:
        for row in range(self.rows):
            first = math.ceil(self.corner[0] / SITE_WIDTH) if row * ROW_HEIGHT < self.corner[1] else 0
            start = f"{_units(MARGIN_X + first * SITE_WIDTH)} {_units(MARGIN_Y + row * ROW_HEIGHT)}"
            steps = f"DO {self.sites - first} BY 1 STEP {_units(SITE_WIDTH)} 0"
            yield f"ROW row{row} {SITE} {start} {'FS' if row % 2 else 'N'} {steps} ;\n"

    def _tracks(self) -> Iterator[str]:
        for layer, pitches in enumerate(_TRACK_PITCHES, start=1):
            for axis, length, offset, pitch in zip("XY", self.die_um, _TRACK_OFFSETS, pitches, strict=True):
                steps = f"DO {int((length - offset) / pitch) - 1} STEP {_units(pitch)}"
                yield f"TRACKS {axis} {_units(offset + pitch)} {steps} LAYER metal{layer} ;\n"


def plan_floor(rows_um2: float, blocks: Mapping[str, MacroBlock], ports: int) -> Floorplan:
    """Returns a die with `rows_um2` of rows, as square as its macros allow. `blocks` has each instance's macro."""
    (corner_width, corner_height), places = _pack(blocks)
    area, least_edge = rows_um2 + corner_width * corner_height, ports * PORT_PITCH / 2
    width = max(math.sqrt(area), corner_width + LEAST_ROW, least_edge / 4)
    height = max(area / width, corner_height + LEAST_ROW, least_edge / 2 - width)
    return Floorplan(
        math.ceil(width / SITE_WIDTH), math.ceil(height / ROW_HEIGHT), (corner_width, corner_height), places
    )


def _pack(blocks: Mapping[str, MacroBlock]) -> tuple[tuple[float, float], dict[str, tuple[float, float]]]:
    """Packs the macros in shelves, tallest first. Returns the size of the packing and each macro's place."""
    sizes = {name: (block.width_um + HALO, block.height_um + HALO) for name, block in blocks.items()}
    room = max([math.sqrt(sum(map(math.prod, sizes.values()))), *(width for width, _ in sizes.values())])
    places: dict[str, tuple[float, float]] = {}
    left = shelf = right = top = 0.0
    for name, (width, height) in sorted(sizes.items(), key=lambda each: -each[1][1]):
        if left + width > room:
            left, shelf = 0.0, top
        places[name] = MARGIN_X + left, MARGIN_Y + shelf
        left += width
        right, top = max(right, left), max(top, shelf + height)
    return (right, top), places


def _units(um: float) -> int:
    return round(um * UNITS_PER_UM)
