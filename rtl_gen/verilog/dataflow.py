"""One module as word-level operations, read from Yosys's JSON."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...hw.rtl import Port

Bit = int | str  # a net's number, or "0" or "1"
Word = tuple[Bit, ...]

# A cell of this type, named `port$low`, stands for a piece of an input port from bit `low` up.
INPUT_CELL = "input"
# A cell of this type stands for a `piece` of an output `pin` of the child that has the same `owner`.
OUTPUT_CELL = "output"

# An output bit of these depends only on the same or lower bits of the operands, so unread top bits can go.
LOW_BITS_FIRST = {"$not", "$neg", "$and", "$or", "$xor", "$add", "$sub", "$mul", "$mux", "$shl"}
COMPARISONS = {"$eq": "==", "$ne": "!=", "$lt": "<", "$le": "<=", "$gt": ">", "$ge": ">="}
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
SHIFTS = {"$shl": "<<", "$shr": ">>", "$sshr": ">>>"}


@dataclass
class Operation:
    """`result = kind(*operands)`. Operands have been extended to the width that the operator works at."""

    kind: str
    operands: list[Word]
    result: Word
    is_signed: bool = False


@dataclass
class Register:
    value: Word
    next_value: Word


@dataclass
class Child:
    name: str
    module: str
    inputs: dict[str, Word]
    outputs: dict[str, Word]


@dataclass
class Dataflow:
    """Operations are in the order that data flows through them. `names` are the generator's own.

    `enums` has the members of each name that holds an enumeration. A module that `is_probed` keeps all its registers.
    """

    inputs: dict[str, Word]
    outputs: dict[str, Word]
    operations: list[Operation]
    registers: list[Register]
    children: list[Child]
    names: dict[str, Word]
    enums: dict[str, dict[int, str]]
    is_probed: bool = False

    def bits_read(self) -> set[Bit]:
        return set[Bit]().union(*self.words_read())

    def words_read(self) -> Iterator[Word]:
        yield from self.outputs.values()
        yield from (register.next_value for register in self.registers)
        yield from (word for child in self.children for word in child.inputs.values())
        yield from (word for operation in self.operations for word in operation.operands)


def read_dataflow(module: dict[str, Any], ports: dict[str, tuple[Port, ...]], name: str) -> Dataflow:
    """`ports` has those of this module and of its children."""
    operations, registers, children = [], [], []
    own_pins: dict[str, Word] = {}
    # A very wide output comes in pieces that are named likewise, lowest first.
    for piece, net in module["ports"].items():
        port = piece.partition("$")[0]
        own_pins[port] = own_pins.get(port, ()) + _word(net["bits"])
    # Shorter names first puts numbered cells in the order that the generator made them.
    for cell_name, cell in sorted(module["cells"].items(), key=lambda entry: (len(entry[0]), entry[0])):
        pins = {pin: _word(bits) for pin, bits in cell["connections"].items()}
        if cell["type"] == OUTPUT_CELL:
            continue
        if cell["type"] in ports:
            pins |= _stood_in_outputs(module, cell["attributes"].get("owner"))
            children.append(Child(cell_name, cell["type"], *_by_direction(ports[cell["type"]], pins)))
        elif cell["type"] == INPUT_CELL:
            port = cell_name.partition("$")[0]
            own_pins[port] = own_pins.get(port, ()) + pins["Y"]
        elif cell["type"] == "$dff":
            registers.append(Register(pins["Q"], pins["D"]))
        else:
            operations.append(_operation(cell["type"], cell["parameters"], pins))
    inputs, outputs = _by_direction(ports[name], own_pins)
    names = {name: _word(net["bits"]) for name, net in module["netnames"].items() if not name.startswith("$")}
    enums = {name: each for name in names if (each := _members(module["netnames"][name]["attributes"]))}
    return Dataflow(inputs, outputs, _in_flow_order(operations), registers, children, names, enums)


def _members(attributes: dict[str, str]) -> dict[int, str]:
    """An enumeration's members as `TYPE_MEMBER`, by value."""
    kind = attributes.get("enum_base_type", "").rpartition(".")[2].strip("_")
    members = (
        (key.removeprefix("enum_value_"), name) for key, name in attributes.items() if key.startswith("enum_value_")
    )
    return {int(bits, 2): _WORD_START.sub("_", f"{kind}_{name.strip()}").upper() for bits, name in members}


def is_constant(word: Word) -> bool:
    return all(bit in ("0", "1") for bit in word)


def number(word: Word) -> int:
    """A constant's unsigned value."""
    return int("0" + "".join(map(str, reversed(word))), 2)


def word_of(value: int, width: int) -> Word:
    return tuple(str(value >> place & 1) for place in range(width))


def _stood_in_outputs(module: dict[str, Any], owner: str | None) -> dict[str, Word]:
    pins: dict[str, Word] = {}
    stand_ins = (cell for cell in module["cells"].values() if cell["type"] == OUTPUT_CELL)
    for cell in sorted(stand_ins, key=lambda cell: cell["attributes"]["piece"]):
        if cell["attributes"]["owner"] == owner:
            pin = cell["attributes"]["pin"]
            pins[pin] = pins.get(pin, ()) + _word(cell["connections"]["Y"])
    return pins


def _word(bits: Iterable[Bit]) -> Word:
    return tuple("0" if bit == "x" else bit for bit in bits)


def _by_direction(ports: tuple[Port, ...], pins: dict[str, Word]) -> tuple[dict[str, Word], dict[str, Word]]:
    inputs = {port.name: pins[port.name] for port in ports if port.direction == "input"}
    return inputs, {port.name: pins[port.name] for port in ports if port.direction == "output"}


def _operation(kind: str, parameters: dict[str, str], pins: dict[str, Word]) -> Operation:
    is_signed = "1" in parameters.get("A_SIGNED", "0")
    operands, result = [pins[pin] for pin in "ABS" if pin in pins], pins["Y"]

    def extend(word: Word, width: int) -> Word:
        return (word + (word[-1] if is_signed and word else "0",) * (width - len(word)))[:width]

    if kind in COMPARISONS:
        operands = [extend(word, max(1, *map(len, operands))) for word in operands]
    elif kind in SHIFTS:
        operands = [extend(operands[0], len(result)), operands[1] or ("0",)]
    elif kind in LOW_BITS_FIRST and kind != "$mux":
        operands = [extend(word, len(result)) for word in operands]
    # Verilog has no word of no bits. All of its bits are set, and none is.
    stand_in = ("1",) if kind == "$reduce_and" else ("0",)
    return Operation(kind, [word or stand_in for word in operands], result, is_signed)


def _in_flow_order(operations: list[Operation]) -> list[Operation]:
    """Keeps the given order, but for moving each operation's sources ahead of it."""
    source = {bit: index for index, operation in enumerate(operations) for bit in operation.result}
    placed: dict[int, Operation] = {}
    waiting = list(reversed(range(len(operations))))
    while waiting:
        operation = operations[waiting[-1]]
        needs = {source[bit] for word in operation.operands for bit in word if bit in source}
        if missing := [index for index in needs if index not in placed]:
            waiting += sorted(missing, reverse=True)
        else:
            placed.setdefault(waiting.pop(), operation)
    return [operation for operation in placed.values() if operation.result]
