"""Lets a bench write the registers inside generated Verilog."""

import re
from dataclasses import replace

from ...hw.rtl import Rtl

_REGISTER = re.compile(r"^  reg (?:\[\d+:0\] )?(\w+)(?=;)", re.M)


def registers_of(rtl: Rtl) -> list[tuple[str, ...]]:
    """The path from the top to each register outside the macros."""
    paths: dict[str, list[tuple[str, ...]]] = {}
    for module in rtl.modules:
        own = [] if module.macro_bits else [(name,) for name in _REGISTER.findall(module.verilog)]
        paths[module.name] = own + [(name, *path) for name, child in module.instances for path in paths[child]]
    return paths[rtl.top.name]


def with_open_registers(rtl: Rtl) -> Rtl:
    """Verilator shows a bench only the signals that are marked."""
    marked = r"\g<0> /* verilator public_flat_rw */"
    return Rtl(tuple(replace(module, verilog=_REGISTER.sub(marked, module.verilog)) for module in rtl.modules))
