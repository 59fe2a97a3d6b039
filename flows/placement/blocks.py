"""Memory macros as physical blocks of their modelled area."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...hw.rtl import RtlModule
from ..output_folders import MARK
from ..synthesis.macro_cells import macro_model

# In µm. Pins are on every other track of metal4, along the top edge.
PIN_PITCH, PIN_WIDTH, PIN_LENGTH = 0.56, 0.14, 0.7
# A block of this height always lies under both nets of the power grid's top layer.
LEAST_HEIGHT = 18.0
_STRAP_WIDTH, _STRAP_PITCH, _STRAP_INSET = 0.56, 11.2, 2.0


@dataclass(frozen=True)
class MacroBlock:
    macro: RtlModule
    width_um: float
    height_um: float

    @classmethod
    def of(cls, macro: RtlModule) -> "MacroBlock":
        """Returns a macro's block, which is square unless its pins need a longer edge."""
        area, pins = macro_model(macro).area_um2, sum(port.width for port in macro.ports)
        width = PIN_PITCH * max(math.ceil(math.sqrt(area) / PIN_PITCH), pins + 2)
        return cls(macro, round(width, 2), round(max(area / width, LEAST_HEIGHT), 2))


def blocks_lef(blocks: Iterable[MacroBlock]) -> str:
    head = [f"# {MARK}. Modelled memories, with nothing inside.", "VERSION 5.6 ;", 'BUSBITCHARS "[]" ;']
    return "\n".join([*head, *(line for block in blocks for line in _lef(block)), "END LIBRARY\n"])


def _lef(block: MacroBlock) -> Iterator[str]:
    macro, width, height = block.macro, block.width_um, block.height_um
    yield f"MACRO {macro.name}\n  CLASS BLOCK ;\n  ORIGIN 0 0 ;\n  SIZE {width} BY {height} ;\n  SYMMETRY X Y ;"
    # A bit's input and output lie side by side, as they do in a real memory's column.
    pins = sorted(((place, port) for port in macro.ports for place in range(port.width)), key=lambda pin: pin[0])
    pitch = PIN_PITCH * (round(width / PIN_PITCH) // (len(pins) + 1))
    for number, (place, port) in enumerate(pins, start=1):
        shape = _rectangle(number * pitch, height - PIN_LENGTH, number * pitch + PIN_WIDTH, height)
        yield _pin(f"{port.name}[{place}]" if port.width > 1 else port.name, port.direction.upper(), "SIGNAL", [shape])
    for half, (name, use) in enumerate((("VDD", "POWER"), ("VSS", "GROUND"))):
        first = _STRAP_INSET + half * _STRAP_PITCH / 2
        lefts = (first + at * _STRAP_PITCH for at in range(math.ceil((width - _STRAP_INSET - first) / _STRAP_PITCH)))
        straps = [_rectangle(left, _STRAP_INSET, left + _STRAP_WIDTH, height - _STRAP_INSET) for left in lefts]
        yield _pin(name, "INOUT", use, straps)
    covered = {"metal1": height, "metal2": height, "metal3": height, "metal4": height - 2 * PIN_LENGTH}
    yield "  OBS"
    yield from (f"    LAYER {layer} ; {_rectangle(0, 0, width, top)}" for layer, top in covered.items())
    yield f"  END\nEND {macro.name}"


def _pin(name: str, direction: str, use: str, shapes: list[str]) -> str:
    return f"  PIN {name} DIRECTION {direction} ; USE {use} ; PORT LAYER metal4 ; {' '.join(shapes)} END END {name}"


def _rectangle(*corners: float) -> str:
    return f"RECT {' '.join(f'{each:.2f}' for each in corners)} ;"
