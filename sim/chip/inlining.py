"""Which of a chip's modules Verilator dissolves into their parents.

An instance that it keeps has a clock of its own to watch, and copies of all its ports. One that it dissolves has its
own copy of the code, which takes time to compile. So only the modules that would repeat much code are kept.
"""

from collections import Counter

from ...hw.rtl import Rtl, RtlModule

# The data-flow optimizer looks through ports, and would give each instance its own code again.
INLINING_OPTIONS = ("-fno-dfg", "--reloop-limit", "4")
_MOST_REPEATED_CHARACTERS = 8000


def inlining_directives(rtl: Rtl) -> list[str]:
    """Lines of a Verilator configuration. Public ports are not optimized away, so all instances can share code."""
    shared, lines = shared_modules(rtl), []
    for module in rtl.modules:
        lines.append(f'{"no_inline" if module in shared else "inline"} -module "{module.name}"')
        ports = (port.name for port in module.ports if module in shared and port.name != "clk")
        lines += (f'public_flat_rd -module "{module.name}" -var "{port}"' for port in ports)
    return lines


def shared_modules(rtl: Rtl) -> list[RtlModule]:
    sizes: dict[str, int] = {}
    for module in rtl.modules:
        body = module.verilog.partition("\n);\n")[2]
        sizes[module.name] = len(body) + sum(sizes[child] for _, child in module.instances)
    copies, shared = Counter([rtl.top.name]), []
    for module in reversed(rtl.modules):
        if (copies[module.name] - 1) * sizes[module.name] > _MOST_REPEATED_CHARACTERS and not module.macro_bits:
            shared.append(module)
            copies[module.name] = 1
        for _, child in module.instances:
            copies[child] += copies[module.name]
    return shared
