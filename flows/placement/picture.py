"""A placed design as a picture, coloured by module."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..output_folders import MARK
from .floorplan import UNITS_PER_UM

MOST_COLOURS = 9
_OTHERS, _ADDED, _MACROS = "other modules", "clock tree, taps and repairs", "memory macros"
_GREYS = {_OTHERS: (0.6, 0.6, 0.6), _ADDED: (0.1, 0.1, 0.1), _MACROS: (0.85, 0.85, 0.8)}
_CELL_SIZE = re.compile(r"^MACRO (\S+)\n(?:.*\n)*?\s*SIZE (\S+) BY (\S+)", re.M)
_COMPONENT = re.compile(r"- (\S+) (\S+)[^;]*?\+ (?:PLACED|FIXED) \( (\d+) (\d+) \)")


class PlacedCell(NamedTuple):
    """A placed cell, with its lower left corner and its size in µm."""

    name: str
    kind: str
    x: float
    y: float
    width: float
    height: float


def placed_cells(def_text: str, lef_text: str) -> Iterator[PlacedCell]:
    """Lists the cells of a DEF file, without the fillers."""
    sizes = {name: (float(width), float(height)) for name, width, height in _CELL_SIZE.findall(lef_text)}
    components = def_text[def_text.index("\nCOMPONENTS") : def_text.index("\nEND COMPONENTS")]
    for name, kind, x, y in _COMPONENT.findall(components):
        if not kind.startswith("FILLCELL"):
            yield PlacedCell(name, kind, int(x) / UNITS_PER_UM, int(y) / UNITS_PER_UM, *sizes[kind])


def draw_layout(cells: list[PlacedCell], modules: Mapping[str, str], die_um: tuple[float, float], title: str) -> bytes:
    """Returns a PNG. `modules` has the module of each instance's path, where the top's path is empty."""
    paths = [cell.name.rpartition("/")[0] for cell in cells]
    groups = [_group(cell, path, modules) for cell, path in zip(cells, paths, strict=True)]
    areas = Counter[str]()
    for cell, group in zip(cells, groups, strict=True):
        areas[group] += cell.width * cell.height  # pyright: ignore[reportArgumentType]
    named = [group for group, _ in areas.most_common() if group not in _GREYS][:MOST_COLOURS]
    palette = (colormaps["tab10"](at)[:3] for at in range(10) if at != 7)  # the eighth is grey
    colours = dict(zip(named, palette, strict=False)) | _GREYS
    groups = [group if group in colours else _OTHERS for group in groups]
    # Instances of one module differ in shade, so that each one's outline shows.
    shades = {path: 0.15 * (at % 4) for at, path in enumerate(sorted(modules, key=modules.__getitem__))}
    faces = np.array([colours[group] for group in groups])
    faces += (1 - faces) * np.array(
        [[shades.get(path, 0) * (group in named)] for path, group in zip(paths, groups, strict=True)]
    )
    x, y, width, height = np.array([cell[2:] for cell in cells]).T
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)]).transpose(2, 0, 1)

    figure = Figure(figsize=(9, 6.4), layout="constrained")
    axes = figure.add_subplot(xlim=(0, die_um[0]), ylim=(0, die_um[1]), aspect="equal", xlabel="µm", title=title)
    outlines = [0.6 * (group == _MACROS) for group in groups]
    axes.add_collection(PolyCollection(list(corners), facecolors=faces, edgecolors="black", linewidths=outlines))
    used = set(groups)
    keys = [Patch(color=colour, label=group) for group, colour in colours.items() if group in used]
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130, bbox_inches="tight", metadata={"Software": MARK})
    return png.getvalue()


def _group(cell: PlacedCell, path: str, modules: Mapping[str, str]) -> str:
    if cell.name in modules:
        return _MACROS
    is_synthesized = re.fullmatch(r"[gb]\d+", cell.name.rpartition("/")[2])
    return modules[path] if is_synthesized and path in modules else _ADDED
