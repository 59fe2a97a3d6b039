"""One module as word-level operations, read from Yosys's JSON, with repeated and unread work removed."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from ...hw.rtl import Port

Bit = int | str  # a net's number, or "0" or "1"
Word = tuple[Bit, ...]

# A cell of this type, named `port$low`, stands for a piece of an input port from bit `low` up.
INPUT_CELL = "input"
# A cell of this type stands for a `piece` of an output `pin` of the child that has the same `owner`.
OUTPUT_CELL = "output"

# An output bit of these depends only on the same or lower bits of the operands, so unread top bits can go.
_LOW_BITS_FIRST = {"$not", "$neg", "$and", "$or", "$xor", "$add", "$sub", "$mul", "$mux", "$shl"}
COMPARISONS = {"$eq": "==", "$ne": "!=", "$lt": "<", "$le": "<=", "$gt": ">", "$ge": ">="}
_ORDERINGS = {"$lt": operator.lt, "$le": operator.le, "$gt": operator.gt, "$ge": operator.ge}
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
    """Operations are in the order that data flows through them. `names` are the generator's own."""

    inputs: dict[str, Word]
    outputs: dict[str, Word]
    operations: list[Operation]
    registers: list[Register]
    children: list[Child]
    names: dict[str, Word]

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
    flow = Dataflow(inputs, outputs, _in_flow_order(operations), registers, children, names)
    _merge_repeats(flow)
    _drop_unread(flow)
    return flow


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
    elif kind in _LOW_BITS_FIRST and kind != "$mux":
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


def _merge_repeats(flow: Dataflow) -> None:
    """Amaranth builds an expression anew wherever it is used."""
    same: dict[Bit, Bit] = {}
    seen: dict[tuple[object, ...], Word] = {}

    def merged(word: Word) -> Word:
        return tuple(same.get(bit, bit) for bit in word)

    for operation in flow.operations:
        operands = operation.operands = [merged(word) for word in operation.operands]
        first = seen.setdefault((operation.kind, operation.is_signed, *operands), operation.result)
        if operation.kind == "$mux" and operands[2] in (("0",), ("1",)):
            first = operands[int(operands[2][0])]
        if (verdict := _foregone_verdict(operation)) is not None:
            first = (str(int(verdict)), *"0" * (len(operation.result) - 1))
        same.update(zip(operation.result, first, strict=True))
    for words in (flow.outputs, flow.names, *(child.inputs for child in flow.children)):
        words.update({name: merged(word) for name, word in words.items()})
    for register in flow.registers:
        register.next_value = merged(register.next_value)


def _foregone_verdict(operation: Operation) -> bool | None:
    """The result of a comparison that its operands' ranges decide. Lint refuses those, and odd sizes make them."""
    if operation.kind not in _ORDERINGS:
        return None

    def bounds(word: Word) -> list[int]:
        worths = [1 << place for place in range(len(word))]
        worths[-1] *= -1 if operation.is_signed else 1
        known = sum(worth for worth, bit in zip(worths, word, strict=True) if bit == "1")
        free = [worth for worth, bit in zip(worths, word, strict=True) if bit not in ("0", "1")]
        return [known + sum(pick(worth, 0) for worth in free) for pick in (min, max)]

    verdicts = {_ORDERINGS[operation.kind](*pair) for pair in product(*map(bounds, operation.operands))}
    return verdicts.pop() if len(verdicts) == 1 else None


def _drop_unread(flow: Dataflow) -> None:
    operations, flow.operations = flow.operations, []
    read = {bit for word in flow.words_read() for bit in word}
    for operation in reversed(operations):
        width = max((place + 1 for place, bit in enumerate(operation.result) if bit in read), default=0)
        if not width:
            continue
        if operation.kind in _LOW_BITS_FIRST:
            operation.result = operation.result[:width]
            cut = 1 if operation.kind == "$shl" else 2
            operation.operands[:cut] = [word[:width] for word in operation.operands[:cut]]
        read.update(*operation.operands)
        flow.operations.append(operation)
    flow.operations.reverse()
