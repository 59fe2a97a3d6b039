"""Where the core's parts lie among a chip's Verilog modules."""

from ...hw.core.instructions import Engine
from ...hw.rtl import Rtl, RtlModule
from ...hw.streams import Bus

# The children of the module at `engines_path`.
PARTS = ("control", *(engine.name.lower() for engine in Engine), "scratchpad", "port")


def core_path(bus: Bus) -> tuple[str, ...]:
    """To the module that has nano-kpu's ports. A path names the instances from the top down."""
    return ("chip",) if bus == "axi" else ()


def engines_path(bus: Bus) -> tuple[str, ...]:
    return *core_path(bus), "engines"


def module_at(rtl: Rtl, *path: str) -> RtlModule:
    modules, module = {each.name: each for each in rtl.modules}, rtl.top
    for instance in path:
        module = modules[dict(module.instances)[instance]]
    return module


def design_under(rtl: Rtl, top: str) -> Rtl:
    """The named module and all that it holds."""
    inside = {top}
    for module in reversed(rtl.modules):
        inside |= {child for _, child in module.instances if module.name in inside}
    return Rtl(tuple(module for module in rtl.modules if module.name in inside))


def modules_of_parts(rtl: Rtl, bus: Bus) -> dict[str, set[str]]:
    """The names of the modules in each part that the chip has. A small module may be in several."""
    children = dict(module_at(rtl, *engines_path(bus)).instances)
    designs = {part: design_under(rtl, children[part]) for part in PARTS if part in children}
    return {part: {module.name for module in design.modules} for part, design in designs.items()}
