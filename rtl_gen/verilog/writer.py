"""Prints a module as Verilog-2005 that a person can read.

Yosys's writer gives each operator a numbered wire, spells out replications and needs width waivers. That made
the files several times longer, and several times slower under Icarus.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ...hw.rtl import Port
from .dataflow import (
    COMPARISONS,
    SHIFTS,
    Bit,
    Child,
    Dataflow,
    Operation,
    Register,
    Word,
    is_constant,
    number,
    without_extension,
    without_zeros,
)
from .names import RESERVED_WORDS
from .wire_names import fields_of, given_names, names_by_use

_BINARY = {"$and": "&", "$or": "|", "$xor": "^", "$add": "+", "$sub": "-", "$mul": "*"} | COMPARISONS | SHIFTS
_UNARY = {
    "$not": "~",
    "$neg": "-",
    "$reduce_or": "|",
    "$reduce_bool": "|",
    "$reduce_and": "&",
    "$reduce_xor": "^",
}
_LONGEST_INLINE = 100
LONGEST_LINE = 120
# The most bits of one constant, by its top bit. Leading zeros take no room.
_LONGEST_CONSTANT: dict[Bit, int] = {"0": 4096, "1": 256}
# Brackets, and the spaces that follow a comma or come before an operator.
_BREAK = re.compile(r"[(){}]|(?<=,) | (?=(?:[-+*&|^?:<>]|[=!>]=|<<|>>>?) )")


class _Slice(NamedTuple):
    """Part of a wire, which is known by its first net. A constant has no wire, and its digits stand in `start`."""

    wire: Bit | None
    start: int
    width: int
    repeats: int = 1


class _Declaration(NamedTuple):
    name: str
    text: str


def declare(kind: str, name: str, width: int) -> str:
    return f"{kind} [{width - 1}:0] {name}" if width > 1 else f"{kind} {name}"


def module_header(name: str, ports: tuple[Port, ...], partly_unused: Collection[str] = ()) -> str:
    lines = []
    for port in ports:
        line = declare(f"{port.direction} wire", port.name, port.width) + "," * (port is not ports[-1])
        lines += _waived(line) if port.name in partly_unused else [line]
    return f"module {name} (\n{_indented(lines)});\n"


def write_module(name: str, ports: tuple[Port, ...], flow: Dataflow, taken_names: Collection[str]) -> str:
    writer = _Writer(flow, taken_names)
    body = "\n".join(filter(None, map(_indented, writer.sections())))
    return f"{module_header(name, ports, writer.partly_unused_inputs())}{body}endmodule\n"


def _waived(declaration: str) -> list[str]:
    return ["/* verilator lint_off UNUSEDSIGNAL */", declaration, "/* verilator lint_on UNUSEDSIGNAL */"]


def _indented(statements: Iterable[str]) -> str:
    return "".join(f"{_wrapped(line)}\n" for statement in statements for line in f"  {statement}".split("\n"))


def _wrapped(line: str) -> str:
    """Breaks a long line after a comma or before an operator, as far outside the brackets as there is room for."""
    done = ""
    while len(line) > LONGEST_LINE:
        depth, breaks = 0, []
        for mark in _BREAK.finditer(line, 0, LONGEST_LINE):
            depth += (mark[0] in "({") - (mark[0] in ")}")
            if mark[0] == " " and line[: mark.start()].strip():
                breaks.append((mark.start() > LONGEST_LINE // 3, -depth, mark.start()))
        if not breaks:
            break
        done, line = f"{done}{line[: max(breaks)[2]]}\n", "     " + line[max(breaks)[2] :]
    return done + line


def _is_signed_product(operation: Operation) -> bool:
    """Tools size a multiplier by its operands, so these are written signed rather than extended."""
    return operation.kind == "$mul" and any(
        word[-1] != "0" and without_extension(word) != word for word in operation.operands
    )


def _needs_own_wire(operation: Operation) -> bool:
    """A signed operator would turn unsigned inside a larger expression."""
    return operation.kind == "$sshr" or _is_signed_product(operation)


class _Writer:
    def __init__(self, flow: Dataflow, taken_names: Collection[str]) -> None:
        self._flow = flow
        for child in flow.children:
            child.name += "_block" * (child.name in {*RESERVED_WORDS, *flow.inputs, *flow.outputs})
        wires = [
            *flow.inputs.values(),
            *(each.value for each in flow.registers),
            *(each.result for each in flow.operations),
        ]
        wires += [word for child in flow.children for word in child.outputs.values()]
        self._wires = {word[0]: word for word in wires}
        self._place: dict[Bit, tuple[Bit, int]] = {
            bit: (word[0], index) for word in wires for index, bit in enumerate(word)
        }
        self._text = {word[0]: name for name, word in flow.inputs.items()}
        self._taken = {*flow.inputs, *flow.outputs, *(child.name for child in flow.children), *RESERVED_WORDS}
        self._taken.update(taken_names)
        self._wanted = given_names(flow, self._wires)
        self._names = names_by_use(flow, self._wanted)
        self._fields = fields_of(flow, self._wires, self._place)
        self._enums = {without_zeros(flow.names[name]): members for name, members in flow.enums.items()}
        self._outputs = {word: name for name, word in flow.outputs.items()}
        self._copies = Counter[str]()
        self._constants: dict[tuple[str, Word], str] = {}
        self._field_wires: dict[tuple[Bit, int, int], str] = {}
        self._logic: list[str | _Declaration] = []
        # By name, a mask of the bits that the text has not read so far.
        self._unread = {name: (1 << len(word)) - 1 for name, word in flow.inputs.items()}
        self._sliced: dict[Word, list[_Slice]] = {}
        self._peeled: set[Word] = set()
        self._reads: Counter[Bit | None] = Counter()
        for word in flow.words_read():
            for wire, _, width, _ in self._slices(word):
                self._reads[wire] += 1 if wire is not None and width == len(self._wires[wire]) else 2
        self._private_muxes = {
            each.result: each for each in flow.operations if each.kind == "$mux" and self._is_private(each)
        }

    def sections(self) -> list[list[str]]:
        flow = self._flow
        declarations = [self._declare("reg", each.value) for each in flow.registers]
        for child in flow.children:
            declarations += [
                self._declare("wire", word, f"{child.name}_{port}") for port, word in child.outputs.items()
            ]
        updates = [self._peel(register) for register in flow.registers]
        self._write_logic()
        children = [self._child(child) for child in flow.children]
        clocked = [
            f"  {self._update(register, choices)}" for register, choices in zip(flow.registers, updates, strict=True)
        ]
        outputs = {name: self._word(word, bare=True) for name, word in flow.outputs.items()}
        return [
            [
                f"localparam [{len(word) - 1}:0] {name} = {len(word)}'d{number(word)};"
                for (_, word), name in sorted(self._constants.items())
            ],
            [line for each in declarations for line in self._lines(each)],
            [line for each in self._logic for line in self._lines(each)],
            children,
            ["always @(posedge clk) begin", *clocked, "end"] if clocked else [],
            [f"assign {name} = {text};" for name, text in outputs.items() if text != name],
        ]

    def partly_unused_inputs(self) -> list[str]:
        """Lists the inputs that have unread bits. Call it after `sections`."""
        clocks = ["clk"] if self._flow.registers else []
        return [name for name in self._flow.inputs if self._unread[name] and name not in clocks]

    def _lines(self, statement: str | _Declaration) -> list[str]:
        if isinstance(statement, str):
            return [statement]
        return _waived(statement.text) if self._unread[statement.name] else [statement.text]

    def _declare(self, kind: str, word: Word, wanted: str | None = None, value: str = "") -> _Declaration:
        declaration = self._declaration(kind, wanted or self._names[word[0]], len(word), value)
        self._text[word[0]] = declaration.name
        return declaration

    def _declaration(self, kind: str, wanted: str, width: int, value: str) -> _Declaration:
        name = self._unique(wanted)
        self._unread[name] = (1 << width) - 1
        return _Declaration(name, declare(kind, name, width) + (f" = {value};" if value else ";"))

    def _unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._copies[wanted] += 1
            name = f"{wanted}_{self._copies[wanted] + 1}"
        self._taken.add(name)
        return name

    def _peel(self, register: Register) -> list[tuple[Word | None, Word]]:
        """Turns the multiplexers before a register back into `if`s: each condition, and the value it loads."""
        choices: list[tuple[Word | None, Word]] = []
        value = register.next_value
        while value != register.value:
            mux = self._private_muxes.get(value)
            if mux is None:
                return [*choices, (None, value)]
            self._peeled.add(value)
            value, chosen, condition = mux.operands
            choices.append((condition, chosen))
        return choices

    def _update(self, register: Register, choices: list[tuple[Word | None, Word]]) -> str:
        name, branches = self._text[register.value[0]], []
        for condition, value in choices or [(None, register.value)]:
            test = f"if ({self._word(condition, bare=True)}) " if condition else ""
            branches.append(f"{test}{name} <= {self._word(value, bare=True)};")
        return "\n    else ".join(branches)

    def _write_logic(self) -> None:
        for operation in self._flow.operations:
            if operation.result in self._peeled:
                continue
            text, wire = self._expression(operation), operation.result[0]
            if output := self._outputs.get(operation.result):
                self._text[wire] = output
                self._logic.append(f"assign {output} = {text};")
            elif self._is_private(operation) and len(text) <= _LONGEST_INLINE and not _needs_own_wire(operation):
                self._text[wire] = f"({text})"
            else:
                self._logic.append(self._declare("wire", operation.result, value=text))

    def _expression(self, operation: Operation) -> str:
        kind, words = operation.kind, [self._word(word) for word in operation.operands]
        if kind == "$mux":
            return f"{words[2]} ? {words[1]} : {words[0]}"
        if _is_signed_product(operation):
            return " * ".join(self._signed(without_extension(word), is_widened=True) for word in operation.operands)
        if kind in ("$eq", "$ne"):
            words[1] = self._member(*operation.operands) or words[1]
        if kind in _UNARY:
            return _UNARY[kind] + words[0]
        if operation.is_signed and kind in ("$lt", "$le", "$gt", "$ge", "$sshr"):
            for side in (0,) if kind in SHIFTS else (0, 1):
                words[side] = self._signed(operation.operands[side])
        return f"{words[0]} {_BINARY[kind]} {words[1]}"

    def _signed(self, word: Word, *, is_widened: bool = False) -> str:
        if not set(word) <= {"0", "1"}:
            return f"$signed({self._word(word, bare=True)})"
        value = sum((bit == "1") << place for place, bit in enumerate(word)) - ((word[-1] == "1") << len(word))
        # A minus works after any widening, so it would turn the lowest number into a positive one, and lint refuses it.
        if value == -1 << len(word) - 1 or (value < 0 and is_widened):
            return f"{len(word)}'sh{number(word):x}"
        return f"{'-' * (value < 0)}{len(word)}'sd{abs(value)}"

    def _member(self, value: Word, constant: Word) -> str | None:
        """The name of a constant that is compared with an enumeration."""
        members = self._enums.get(without_zeros(value), {}) if is_constant(constant) and not is_constant(value) else {}
        if (name := members.get(number(constant)) if members else None) is None:
            return None
        if (name, constant) not in self._constants:
            self._constants[name, constant] = self._unique(name)
        return self._constants[name, constant]

    def _child(self, child: Child) -> str:
        pins = {port: self._word(word, bare=True) for port, word in child.inputs.items()}
        pins |= {port: self._text[word[0]] for port, word in child.outputs.items()}
        lines = ",\n".join(f"    .{port}({text})" for port, text in pins.items())
        return f"{child.module} {child.name} (\n{lines}\n  );"

    def _word(self, word: Word, *, bare: bool = False) -> str:
        parts = [self._slice(part) for part in reversed(self._slices(word))]
        if len(parts) > 1:
            return "{" + ", ".join(parts) + "}"
        return parts[0][1:-1] if bare and parts[0].startswith("(") else parts[0]

    def _slice(self, part: _Slice) -> str:
        if part.wire is None:
            return f"{part.width}'d{part.start}" if part.start < 1024 else f"{part.width}'h{part.start:x}"
        text, width, start = self._text[part.wire], len(self._wires[part.wire]), part.start
        for field_width, low, name in self._fields.get(part.wire, ()):
            if low <= start and start + part.width <= low + field_width:
                if (key := (part.wire, low, field_width)) not in self._field_wires:
                    self._logic.append(
                        field := self._declaration("wire", name, field_width, self._read(text, width, low, field_width))
                    )
                    self._field_wires[key] = field.name
                text, width, start = self._field_wires[key], field_width, start - low
                break
        text = self._read(text, width, start, part.width)
        return f"{{{part.repeats}{{{text}}}}}" if part.repeats > 1 else text

    def _read(self, text: str, whole: int, start: int, width: int) -> str:
        if text in self._unread:
            self._unread[text] &= ~((1 << width) - 1 << start)
        if width == whole:
            return text
        return text + (f"[{start + width - 1}:{start}]" if width > 1 else f"[{start}]")

    def _slices(self, word: Word) -> list[_Slice]:
        if word not in self._sliced:
            slices = self._sliced[word] = []
            for run, copies in groupby(self._runs(word)):
                repeats = len(list(copies))
                slices += [_Slice(*run)] * repeats if run[0] is None else [_Slice(*run, repeats)]
        return self._sliced[word]

    def _runs(self, word: Word) -> Iterator[tuple[Bit | None, int, int]]:
        low = 0
        while low < len(word):
            high = low + 1
            if word[low] in _LONGEST_CONSTANT:
                while high < len(word) and high - low < _LONGEST_CONSTANT.get(word[high], 0):
                    high += 1
                yield None, number(word[low:high]), high - low
            else:
                wire, start = self._place[word[low]]
                bits, shift = self._wires[wire], start - low
                end = min(len(word), len(bits) - shift)
                # Most runs last until the word or the wire ends.
                if word[end - 1] == bits[end - 1 + shift] and word[low:end] == bits[start : end + shift]:
                    high = end
                while high < end and word[high] == bits[high + shift]:
                    high += 1
                yield wire, start, high - low
            low = high

    def _is_private(self, operation: Operation) -> bool:
        """Whether its result is unnamed and read once, whole, so that it can be written where it is used."""
        wire = operation.result[0]
        return wire not in self._wanted and self._reads[wire] == 1
