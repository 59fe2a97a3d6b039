"""A whole chip's parts, by the unit that `flows.synthesis.activity` counts them towards."""

from itertools import chain

from ....hw.core.build import Build
from ....hw.streams import Bus
from ..gates import Logic, Memory, logic, registers
from .bus import axi_parts
from .control import control_parts
from .matrix import matrix_parts, window_parts
from .transfers import load_parts, port_parts, store_parts
from .unit_engines import blend_parts, recurrence_parts
from .vector import scratchpad_parts, vector_parts
from .weights import weight_parts


def chip_parts(build: Build, bus: Bus) -> dict[str, list[Logic | Memory]]:
    """The control and the bus go with `fetch`."""
    top = [logic("chip", 1, registers(build.widths.word + 2)), *(axi_parts(build) if bus == "axi" else ())]
    stores = store_parts(build, posted_writes=bus == "axi")
    units = {
        "mac": matrix_parts(build),
        "weights": weight_parts(build),
        "vector": chain(vector_parts(build), scratchpad_parts(build)),
        "cache": window_parts(build),
        "fetch": chain(top, control_parts(build), load_parts(build), stores, port_parts(build)),
    }
    if build.kda:
        units["kda"] = recurrence_parts(build, build.kda)
    if build.attnres:
        units["attnres"] = blend_parts(build, build.attnres)
    return {name: list(parts) for name, parts in units.items()}
