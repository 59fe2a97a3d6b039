"""The tree of instances in a design's Verilog."""

import re
from collections.abc import Iterator

from ..hw.rtl import Rtl

Place = tuple[str, ...]  # the instances from the top down


def instances_of(rtl: Rtl) -> dict[Place, str]:
    """Returns each instance's module. A parent comes before its children, and the top has the empty place."""
    modules = {module.name: module for module in rtl.modules}

    def walk(place: Place, name: str) -> Iterator[tuple[Place, str]]:
        yield place, name
        for instance, child in modules[name].instances:
            yield from walk((*place, instance), child)

    return dict(walk((), rtl.top.name))


def block_name(module: str, top: str) -> str:
    """Returns a module's name without the top's prefix, and without the role that tells its variants apart."""
    return re.sub(r"_for_\w+$", "", module.removeprefix(f"{top}_"))
