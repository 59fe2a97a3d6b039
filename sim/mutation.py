"""Draws random faults in generated Verilog, and plants them.

The exporter brackets every operation and gives every operand its exact width, so a fault is a change of one token.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from ..hw.rtl import Rtl, RtlModule

SELECTOR_FILE = "fault.hex"
_SELECTOR = f"""\
  /* verilator lint_off CMPCONST */
  /* verilator lint_off UNSIGNED */
  reg [31:0] planted [0:0];
  initial $readmemh("{SELECTOR_FILE}", planted);
"""

_WIRE = re.compile(r"^  (?:wire (?:\[\d+:0\] )?|assign )\w+ = ([^;]+);", re.M)
_LOAD = re.compile(r"^    (?:else )?(?:if \(([^;]+?)\) )?(\w+) <= ([^;]+);", re.M)
_INSTANCE = re.compile(r"^  (\w+) \w+ \(\n([^;]+)\);", re.M)
_PIN = re.compile(r"\.(\w+)\(([^.]+)\)")
_DECLARATION = re.compile(r"\b(?:wire|reg|localparam) (?:\[(\d+):0\] )?(\w+)")

_OPERATOR = re.compile(r" [-+*&|^<>=!]+ |[-~&|^](?=[A-Za-z_{(])")
_READ = re.compile(r"(?<![\w'$])([A-Za-z_]\w*)(?:\[(\d+)(?::(\d+))?\])?")
_CONSTANT = re.compile(r"(-?)(\d+)'(s?)([dh])([0-9a-f]+)")
_CHOICE = re.compile(r" \? ")

# Spaces mark the operators that have two operands.
_SWAPS = {
    " & ": (" | ", " ^ "),
    " | ": (" & ", " ^ "),
    " ^ ": (" & ", " | "),
    " + ": (" - ",),
    " - ": (" + ",),
    " * ": (" + ",),
    " == ": (" != ",),
    " != ": (" == ",),
    " < ": (" <= ", " > "),
    " <= ": (" < ", " >= "),
    " > ": (" >= ", " < "),
    " >= ": (" > ", " <= "),
    " << ": (" >> ",),
    " >> ": (" << ",),
    " >>> ": (" >> ", " << "),
    "~": ("",),
    "-": ("", "~"),
    "&": ("|",),
    "|": ("&",),
    "^": ("|", "&"),
}
KINDS = ("swapped operator", "stuck bit", "wrong constant", "inverted choice", "dropped enable or reset")


@dataclass(frozen=True)
class Expression:
    """Where an expression stands in its module's text, and the register that it loads or enables, if any."""

    start: int
    end: int
    register: str = ""
    is_condition: bool = False


@dataclass(frozen=True)
class Fault:
    """`new` in place of `old` at `offset` in a module's text. Every instance of the module has it."""

    kind: str
    module: str
    line: int
    expression: Expression
    offset: int
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.module}.v:{self.line}: `{self.old.strip()}` becomes `{self.new.strip()}`"

    def applied(self, verilog: str, start: int = 0, end: int | None = None) -> str:
        return verilog[start : self.offset] + self.new + verilog[self.offset + len(self.old) : end]


def draw_faults(rtl: Rtl, count: int, seed: int) -> list[Fault]:
    """Each draw is uniform: first a kind, then a place for it that is not yet taken, then the bit or operator."""
    random, faults = Random(seed), []
    places: dict[str, list[Callable[[Random], Fault]]] = {}
    for module in rtl.modules:
        for kind, place in [] if module.macro_bits else _places(rtl, module):
            places.setdefault(kind, []).append(place)
    while len(faults) < count and (kinds := [kind for kind in KINDS if places.get(kind)]):
        free = places[random.choice(kinds)]
        faults.append(free.pop(random.randrange(len(free)))(random))
    return faults


def with_fault(rtl: Rtl, fault: Fault) -> Rtl:
    return Rtl(
        tuple(
            replace(module, verilog=fault.applied(module.verilog)) if module.name == fault.module else module
            for module in rtl.modules
        )
    )


def with_selector(rtl: Rtl, faults: Sequence[Fault]) -> Rtl:
    """One design with all the faults. The number in `SELECTOR_FILE` turns one on, counting from 1; 0 is none."""

    def planted(module: RtlModule) -> RtlModule:
        text, choices = module.verilog, {}
        for number, fault in enumerate(faults, start=1):
            if fault.module == module.name:
                span = fault.expression.start, fault.expression.end
                choices[span] = f"planted[0] == {number} ? ({fault.applied(text, *span)}) : {choices.get(span, '')}"
        for (start, end), choice in sorted(choices.items(), reverse=True):
            text = f"{text[:start]}{choice}({text[start:end]}){text[end:]}"
        return replace(module, verilog=text.replace("\n);\n", f"\n);\n{_SELECTOR}", 1)) if choices else module

    return Rtl(tuple(map(planted, rtl.modules)))


def expressions(rtl: Rtl, module: RtlModule) -> Iterator[Expression]:
    text = module.verilog
    inputs = {each.name: {port.name for port in each.ports if port.direction == "input"} for each in rtl.modules}
    for wire in _WIRE.finditer(text):
        yield Expression(*wire.span(1))
    for instance in _INSTANCE.finditer(text):
        pins = _PIN.finditer(text, *instance.span(2))
        yield from (Expression(*pin.span(2)) for pin in pins if pin[1] in inputs[instance[1]] - {"clk"})
    for load in _LOAD.finditer(text):
        if load[1]:
            yield Expression(*load.span(1), load[2], is_condition=True)
        yield Expression(*load.span(3), load[2])


def _places(rtl: Rtl, module: RtlModule) -> Iterator[tuple[str, Callable[[Random], Fault]]]:
    text = module.verilog
    widths = {name: int(top or 0) + 1 for top, name in _DECLARATION.findall(text)}
    operator, stuck, constant, inverted, dropped = KINDS

    def fault(kind: str, within: Expression, token: re.Match[str], change: Callable[..., str], random: Random) -> Fault:
        line = text.count("\n", 0, token.start()) + 1
        return Fault(kind, module.name, line, within, token.start(), token[0], change(token, random))

    in_any = (
        (operator, _OPERATOR, lambda token, random: random.choice(_SWAPS[token[0]])),
        (stuck, _READ, partial(_stick_a_bit, widths)),
        (constant, _CONSTANT, _flip_a_bit),
        (inverted, _CHOICE, lambda *_: " == 1'd0 ? "),
    )
    whole = re.compile(r".+", re.S)
    in_conditions = (
        (inverted, whole, lambda token, _: f"!({token[0]})"),
        (dropped, whole, lambda token, _: "1'd0" if token[0] == "rst" else "1'd1"),
    )
    for within in expressions(rtl, module):
        for kind, pattern, change in (*in_any, *in_conditions * within.is_condition):
            for token in pattern.finditer(text, within.start, within.end):
                yield kind, partial(fault, kind, within, token, change)


def _stick_a_bit(widths: Mapping[str, int], read: re.Match[str], random: Random) -> str:
    name, high, low = read.groups()
    width = int(high) - int(low or high) + 1 if high else widths[name]
    mask = f"({width}'d1 << {random.randrange(width)})"
    return random.choice((f"({read[0]} | {mask})", f"({read[0]} & ~{mask})"))


def _flip_a_bit(constant: re.Match[str], random: Random) -> str:
    sign, width, signed, base, digits = constant.groups()
    value = int(sign + digits, 16 if base == "h" else 10) % (1 << int(width))
    return f"{width}'{signed}h{value ^ 1 << random.randrange(int(width)):x}"
