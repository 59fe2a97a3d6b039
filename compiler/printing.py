"""The result of each pass as text."""

import dataclasses
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

from ..hw.core.instructions import FIRST_INSTRUCTION, MOST_UNFINISHED, Engine, Instruction, Op
from .graph import Formula, Node, Route, Tensor, Weights
from .passes.schedule import Times
from .pipeline import Compiled
from .program import Command, Condition, If, Loop, Span, Statement

_COMPARISONS = {Op.BRANCH_EQUAL: "==", Op.BRANCH_UNEQUAL: "!=", Op.BRANCH_BELOW: "<", Op.BRANCH_NOT_BELOW: ">="}


def _text(value: Any) -> str:
    if isinstance(value, Tensor | Weights):
        return value.name
    if isinstance(value, Formula):
        return f"{_text(value.a)} * {_text(value.b)} {'-' if value.subtract else '+'} {_text(value.c)}"
    if isinstance(value, Span):
        return f"{value.buffer.name}[{value.start}:{value.stop}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    if dataclasses.is_dataclass(value):
        return f"({_fields(value)})"
    if isinstance(value, Enum):
        return value.name.lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _fields(record: Any, without: tuple[str, ...] = ()) -> str:
    """Prints the fields that differ from their defaults."""
    given = ((field, getattr(record, field.name)) for field in dataclasses.fields(record) if field.name not in without)
    return " ".join(f"{field.name}={_text(value)}" for field, value in given if value != field.default)


def _nodes(nodes: tuple[Node, ...], indent: str = "") -> Iterator[str]:
    for node in nodes:
        tensor = node.result
        shape = f"{tensor.axis.name.lower()} × {tensor.heads} × {tensor.width}"
        yield f"{indent}{tensor.name}: {shape} = {type(node).__name__} {_fields(node, ('result', 'part', 'body'))}"
        yield from _nodes(node.body, f"{indent}    ") if isinstance(node, Route) else ()


def _placement(compiled: Compiled) -> Iterator[str]:
    placement = compiled.placement
    kept = {
        "small tensors": placement.keeps_small_tensors,
        "state": placement.keeps_state,
        "cache": placement.keeps_cache,
        "embedding": placement.keeps_embedding,
    }
    yield from (f"{name}: {'on the chip' if is_kept else 'in memory'}" for name, is_kept in kept.items())
    yield from (f"{name}: on the chip" for name in sorted(placement.kept_matrices))
    for kind, offsets in (("state", placement.state_offsets), ("log entry", placement.log_offsets)):
        yield from (f"{tensor.name}: at byte {offset:,} of the {kind}" for tensor, offset in offsets.items())
    for (tensor, head), arrays in placement.cache_arrays.items():
        yield f"{tensor.name}, head {head}: {arrays.record_bytes} bytes and a scale for each position of the cache"


def _condition(condition: Condition) -> str:
    return f"{condition.left} {_COMPARISONS[condition.op]} {condition.right}"


def _statements(statements: list[Statement], times: dict[Command, Times], indent: str = "") -> Iterator[str]:
    deeper = f"{indent}    "
    for each in statements:
        if isinstance(each, Command):
            results = [*map(_text, each.writes.values()), *([str(each.result)] if each.result else [])]
            values = [*map(_text, each.reads.values()), *(f"{name}={value}" for name, value in each.values.items())]
            when = f"  # cycles {times[each].start} to {times[each].finish}" if each in times else ""
            kind = _text(getattr(each.instruction, "op", type(each.instruction).__name__.lower()))
            yield f"{indent}{each.name}: {', '.join(results)}{' = ' * bool(results)}{kind}({', '.join(values)}){when}"
        elif isinstance(each, If):
            yield from (f"{indent}if {_condition(each.condition)}:", *_statements(each.body, times, deeper))
            yield from (f"{indent}else:", *_statements(each.otherwise, times, deeper)) if each.otherwise else ()
        elif isinstance(each, Loop):
            yield from (f"{indent}do:", *_statements(each.body, times, deeper))
            yield f"{indent}while {_condition(each.condition)}"


def _allocation(compiled: Compiled) -> Iterator[str]:
    yield from (f"{memory.value}: {size:,} words" for memory, size in compiled.allocation.sizes.items())
    for buffer, address in compiled.addresses.items():
        yield f"{buffer.name}: {buffer.memory.value} {address:,} to {address + buffer.size - 1:,}"


def instruction_text(instruction: Instruction) -> str:
    waits = (
        f"{engine.name.lower()}:{wait}"
        for engine, wait in zip(Engine, instruction.waits, strict=True)
        if wait < MOST_UNFINISHED
    )
    after = f"  after {awaited}" if (awaited := " ".join(waits)) else ""
    return f"{type(instruction).__name__.lower()} {_fields(instruction, ('waits',))}{after}"


def _instructions(compiled: Compiled) -> Iterator[str]:
    for place, (line, each) in enumerate(zip(compiled.lines, compiled.program, strict=True), start=FIRST_INSTRUCTION):
        yield f"{place:5}  {line.name:28}  {instruction_text(each)}"


PASSES: dict[str, Callable[[Compiled], Iterator[str]]] = {
    "graph": lambda compiled: _nodes(compiled.graph.nodes),
    "place": _placement,
    "tile": lambda compiled: _statements(compiled.tiled, {}),
    "schedule": lambda compiled: _statements(compiled.scheduled, compiled.times),
    "allocate": _allocation,
    "emit": _instructions,
}


def listing(compiled: Compiled, after: str = "emit") -> str:
    return "".join(f"{line.rstrip()}\n" for line in PASSES[after](compiled))
