"""Prints a module as Verilog-2005 that a person can read.

Yosys's writer gives each operator a numbered wire, spells out replications and needs width waivers. That made
the files several times longer, and several times slower under Icarus.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count, groupby
from typing import NamedTuple

from ...hw.rtl import Port
from .dataflow import COMPARISONS, SHIFTS, Bit, Dataflow, Operation, Register, Word
from .names import RESERVED_WORDS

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
_LONGEST_CONSTANT = 4096


class _Slice(NamedTuple):
    """Part of a wire, which is known by its first net. A constant has no wire, and its digits stand in `start`."""

    wire: Bit | None
    start: int
    width: int
    repeats: int = 1


def declare(kind: str, name: str, width: int) -> str:
    return f"{kind} [{width - 1}:0] {name}" if width > 1 else f"{kind} {name}"


def module_header(name: str, ports: tuple[Port, ...]) -> str:
    lines = ",\n".join(f"  {declare(f'{port.direction} wire', port.name, port.width)}" for port in ports)
    return f"module {name} (\n{lines}\n);\n"


def write_module(name: str, ports: tuple[Port, ...], flow: Dataflow) -> str:
    sections = ["".join(f"  {line}\n" for line in section) for section in _Writer(flow).sections()]
    return module_header(name, ports) + "\n".join(filter(None, sections)) + "endmodule\n"


def _is_signed_product(operation: Operation) -> bool:
    """Tools size a multiplier by its operands, so these are written signed rather than extended."""
    return operation.kind == "$mul" and any(
        word[-1] != "0" and _without_extension(word) != word for word in operation.operands
    )


def _without_extension(word: Word) -> Word:
    while len(word) > 1 and word[-1] == word[-2]:
        word = word[:-1]
    return word


def _needs_own_wire(operation: Operation) -> bool:
    """A signed operator would turn unsigned inside a larger expression."""
    return operation.kind == "$sshr" or _is_signed_product(operation)


class _Writer:
    def __init__(self, flow: Dataflow) -> None:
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
        self._place = {bit: (word[0], index) for word in wires for index, bit in enumerate(word)}
        self._text = {word[0]: name for name, word in flow.inputs.items()}
        self._taken = {*flow.inputs, *flow.outputs, *(child.name for child in flow.children), *RESERVED_WORDS}
        self._wanted = self._match_names()
        self._outputs = {word: name for name, word in flow.outputs.items()}
        self._numbers = count()
        self._peeled: set[Word] = set()
        self._reads: Counter[Bit | None] = Counter()
        for word in flow.words_read():
            for wire, _, width, _ in self._slices(word):
                self._reads[wire] += 1 if wire is not None and width == len(self._wires[wire]) else 2
        self._private_muxes = {
            each.result: each for each in flow.operations if each.kind == "$mux" and self._is_private(each)
        }

    def _match_names(self) -> dict[Bit, str]:
        """For each wire, the generator's name whose bits are closest to being the same."""
        matches = []
        for raw_name, word in self._flow.names.items():
            name = raw_name.partition("$")[0].replace("__", "_")
            wire = self._wires.get(word[0], ()) if word and name not in self._flow.outputs else ()
            shared = min(len(word), len(wire))
            if wire and wire[:shared] == word[:shared] and 2 * shared >= len(wire):
                matches.append((-abs(len(word) - len(wire)), name == raw_name, len(name), name, word[0]))
        return {wire: name for *_, name, wire in sorted(matches)}

    def sections(self) -> list[list[str]]:
        flow = self._flow
        declarations = [declare("reg", self._name(each.value), len(each.value)) + ";" for each in flow.registers]
        for child in flow.children:
            for port, word in child.outputs.items():
                declarations.append(declare("wire", self._name(word, f"{child.name}_{port}"), len(word)) + ";")
        updates = [self._peel(register) for register in flow.registers]
        logic = list(self._logic())
        children = [self._child(child.module, child.name, child.inputs | child.outputs) for child in flow.children]
        clocked = [
            f"  {self._update(register, choices)}" for register, choices in zip(flow.registers, updates, strict=True)
        ]
        outputs = {name: self._word(word, bare=True) for name, word in flow.outputs.items()}
        return [
            declarations,
            logic,
            children,
            ["always @(posedge clk) begin", *clocked, "end"] if clocked else [],
            [f"assign {name} = {text};" for name, text in outputs.items() if text != name],
        ]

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
        name, branches = self._word(register.value), []
        for condition, value in choices or [(None, register.value)]:
            test = f"if ({self._word(condition, bare=True)}) " if condition else ""
            branches.append(f"{test}{name} <= {self._word(value, bare=True)};")
        return "\n    else ".join(branches)

    def _logic(self) -> Iterator[str]:
        for operation in self._flow.operations:
            if operation.result in self._peeled:
                continue
            text, wire = self._expression(operation), operation.result[0]
            if output := self._outputs.get(operation.result):
                self._text[wire] = output
                yield f"assign {output} = {text};"
            elif self._is_private(operation) and len(text) <= _LONGEST_INLINE and not _needs_own_wire(operation):
                self._text[wire] = f"({text})"
            else:
                yield f"{declare('wire', self._name(operation.result), len(operation.result))} = {text};"

    def _expression(self, operation: Operation) -> str:
        kind, words = operation.kind, [self._word(word) for word in operation.operands]
        if kind == "$mux":
            return f"{words[2]} ? {words[1]} : {words[0]}"
        if _is_signed_product(operation):
            return " * ".join(self._signed(_without_extension(word)) for word in operation.operands)
        if kind in _UNARY:
            return _UNARY[kind] + words[0]
        if operation.is_signed and kind in ("$lt", "$le", "$gt", "$ge", "$sshr"):
            for side in (0,) if kind in SHIFTS else (0, 1):
                words[side] = self._signed(operation.operands[side])
        return f"{words[0]} {_BINARY[kind]} {words[1]}"

    def _signed(self, word: Word) -> str:
        if not set(word) <= {"0", "1"}:
            return f"$signed({self._word(word, bare=True)})"
        value = sum((bit == "1") << place for place, bit in enumerate(word)) - ((word[-1] == "1") << len(word))
        # A minus works after any widening, so it would turn the lowest number into a positive one.
        if value == -1 << len(word) - 1:
            return f"{len(word)}'sh{-value:x}"
        return f"{'-' * (value < 0)}{len(word)}'sd{abs(value)}"

    def _child(self, module: str, name: str, pins: dict[str, Word]) -> str:
        lines = ",\n".join(f"    .{port}({self._word(word, bare=True)})" for port, word in pins.items())
        return f"{module} {name} (\n{lines}\n  );"

    def _name(self, word: Word, wanted: str | None = None) -> str:
        base = wanted or self._wanted.get(word[0]) or f"t{next(self._numbers)}"
        name = next(name for n in count(1) if (name := base if n == 1 else f"{base}_{n}") not in self._taken)
        self._taken.add(name)
        self._text[word[0]] = name
        return name

    def _word(self, word: Word, *, bare: bool = False) -> str:
        parts = [self._slice(part) for part in reversed(self._slices(word))]
        if len(parts) > 1:
            rows = (", ".join(parts[at : at + 8]) for at in range(0, len(parts), 8))
            return "{" + ",\n      ".join(rows) + "}"
        return parts[0][1:-1] if bare and parts[0].startswith("(") else parts[0]

    def _slice(self, part: _Slice) -> str:
        if part.wire is None:
            return f"{part.width}'d{part.start}" if part.start < 1024 else f"{part.width}'h{part.start:x}"
        text = self._text[part.wire]
        if part.width < len(self._wires[part.wire]):
            text += f"[{part.start + part.width - 1}:{part.start}]" if part.width > 1 else f"[{part.start}]"
        return f"{{{part.repeats}{{{text}}}}}" if part.repeats > 1 else text

    def _slices(self, word: Word) -> list[_Slice]:
        runs: list[list] = []
        for bit in word:
            wire, index = self._place.get(bit, (None, 0))
            if wire is None and runs and runs[-1][0] is None and runs[-1][2] < _LONGEST_CONSTANT:
                runs[-1][1] |= (bit == "1") << runs[-1][2]
                runs[-1][2] += 1
            elif wire is not None and runs and runs[-1][0] == wire and runs[-1][1] + runs[-1][2] == index:
                runs[-1][2] += 1
            else:
                runs.append([wire, int(bit == "1") if wire is None else index, 1])
        slices = []
        for run, copies in groupby(runs):
            repeats = len(list(copies))
            slices += [_Slice(*run)] * repeats if run[0] is None else [_Slice(run[0], run[1], run[2], repeats)]
        return slices

    def _is_private(self, operation: Operation) -> bool:
        """Unnamed, and read once and whole, so that it can be written where it is used."""
        wire = operation.result[0]
        return wire not in self._wanted and self._reads[wire] == 1
