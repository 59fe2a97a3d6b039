"""A memory's area, access time and energy by its shape and ports, from a table of CACTI's results at 45 nm."""

import json
import math
from bisect import bisect
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

MemoryPricing = Literal["flat", "modelled"]

TABLE_FILE = Path(__file__).with_name("sram45.json")
# A memory is cut into the slices with the least area that answer in this time: half a cycle at 500 MHz.
ACCESS_TARGET_NS = 1.0
# Slices are joined by Nangate45's MUX2_X1, and their inputs are spread by a tree of BUF_X4, eight to a buffer.
_MUX_UM2, _MUX_NS, _MUX_PJ = 1.862, 0.06, 0.006
_BUFFER_UM2, _BUFFER_NS, _BUFFER_FAN_OUT = 1.862, 0.03, 8
_SET_UP_NS = 0.05
_FIGURES = ("area_um2", "access_ns", "read_pj", "write_pj", "leakage_nw")


@dataclass(frozen=True)
class MemoryModel:
    """A memory as `rows` slices in depth by `columns` in width. The energies are those of one whole word."""

    rows: int
    columns: int
    area_um2: float
    access_ns: float
    set_up_ns: float
    read_pj: float
    write_pj: float
    leakage_nw: float


@cache
def model_memory(depth: int, width: int, ports: int) -> MemoryModel:
    """`ports` is 1 for a shared port, or 2. Where no slicing meets `ACCESS_TARGET_NS`, the result is the fastest."""
    depths, widths, _ = _table()
    choices = [
        _sliced(depth, width, ports, rows, columns)
        for rows in sorted({math.ceil(depth / each) for each in depths})
        for columns in sorted({math.ceil(width / each) for each in widths})
    ]
    return min(choices, key=lambda choice: (max(choice.access_ns, ACCESS_TARGET_NS), choice.area_um2))


def _sliced(depth: int, width: int, ports: int, rows: int, columns: int) -> MemoryModel:
    one, slices = _slice(math.ceil(depth / rows), math.ceil(width / columns), ports), rows * columns
    levels, address_bits = (rows - 1).bit_length(), ports * (depth - 1).bit_length()
    buffers = (address_bits * (slices - 1) + width * (rows - 1)) / (_BUFFER_FAN_OUT - 1)
    return MemoryModel(
        rows=rows,
        columns=columns,
        area_um2=round(slices * one["area_um2"] + (rows - 1) * width * _MUX_UM2 + buffers * _BUFFER_UM2, 3),
        access_ns=round(one["access_ns"] + levels * _MUX_NS, 4),
        set_up_ns=round(_SET_UP_NS + math.ceil(math.log(slices, _BUFFER_FAN_OUT)) * _BUFFER_NS, 4),
        read_pj=round(columns * one["read_pj"] + levels * width * _MUX_PJ / 2, 4),
        write_pj=round(columns * one["write_pj"], 4),
        leakage_nw=round(slices * one["leakage_nw"], 3),
    )


def _slice(depth: int, width: int, ports: int) -> dict[str, float]:
    """Interpolates linearly between the table's shapes. A size below the table's least is priced as that least."""
    depths, widths, shapes = _table()
    corners = [
        (shapes[ports, each_depth, each_width], by_depth * by_width)
        for each_depth, by_depth in _neighbours(depths, depth)
        for each_width, by_width in _neighbours(widths, width)
    ]
    return {name: sum(shape[name] * weight for shape, weight in corners) for name in _FIGURES}


def _neighbours(sizes: list[int], size: int) -> list[tuple[int, float]]:
    above = min(max(bisect(sizes, size), 1), len(sizes) - 1)
    low, high = sizes[above - 1], sizes[above]
    share = max(0.0, (size - low) / (high - low))
    return [(low, 1 - share), (high, share)]


@cache
def _table() -> tuple[list[int], list[int], dict[tuple[int, int, int], dict[str, float]]]:
    shapes = {(row["ports"], row["depth"], row["width"]): row for row in json.loads(TABLE_FILE.read_text())["shapes"]}
    return sorted({depth for _, depth, _ in shapes}), sorted({width for *_, width in shapes}), shapes
