"""What tiling a design's memories onto a user's macros costs."""

from collections import Counter
from dataclasses import dataclass

from ...hw.rtl import Rtl
from ...hw.technology.tiling import MacroSet
from ..hierarchy import instances_of


@dataclass(frozen=True)
class TiledMemory:
    """One of the design's memories. `macros` counts those in each instance, by module; without any, it became gates."""

    module: str
    instances: int
    bits: int
    macros: dict[str, int]
    wasted_bits: int


@dataclass(frozen=True)
class Tiling:
    """The totals are over all instances. `wasted_bits` are those of `macro_bits` that no memory uses."""

    top: str
    sizes: tuple[str, ...]
    flip_flops_below: int
    memories: tuple[TiledMemory, ...]
    macro_bits: int
    wasted_bits: int
    bits_in_gates: int


def tiling_of(rtl: Rtl, given: MacroSet) -> Tiling:
    by_name, instances = {module.name: module for module in rtl.modules}, Counter(instances_of(rtl).values())
    rows = []
    for module in (module for module in rtl.modules if module.replaced_bits):
        macros = Counter(child for _, child in module.instances)
        held = sum(by_name[name].macro_bits * count for name, count in macros.items())
        wasted = held - module.replaced_bits if macros else 0
        rows.append(TiledMemory(module.name, instances[module.name], module.replaced_bits, dict(macros), wasted))
    return Tiling(
        top=rtl.top.name,
        sizes=tuple(map(str, given.sizes)),
        flip_flops_below=given.flip_flops_below,
        memories=tuple(rows),
        macro_bits=sum(module.macro_bits * instances[module.name] for module in rtl.modules),
        wasted_bits=sum(row.wasted_bits * row.instances for row in rows),
        bits_in_gates=sum(row.bits * row.instances for row in rows if not row.macros),
    )
