"""A compiled chip's programs as text."""

import math

from ..hw.core.isa import (
    MAC_TARGETS,
    Condition,
    FetchInstruction,
    Finish,
    Grows,
    Keeping,
    Op,
    Operand,
    Source,
    Space,
    Start,
    Target,
    VectorInstruction,
)
from ..hw.core.machine import Machine
from .compiler import Compiled

_SIGNS = {Condition.EQUAL: "==", Condition.UNEQUAL: "!=", Condition.BELOW: "<", Condition.NOT_BELOW: ">="}
_ADDRESSED = (Source.SCRATCH, Source.PARAMETER, Source.CACHE)
_LEGEND = """\
# name[n] is row n on, name[n.l] is lane l of row n for all lanes, and +s is the stride of each repeat.
# A shape is repeats x elements; T is the number of positions so far."""


def listing(compiled: Compiled) -> str:
    machine = compiled.machine
    lines = [f"# Vector thread: {len(compiled.steps)} instructions of {machine.vector_code.width} bits.", _LEGEND]
    for index, (step, instruction) in enumerate(zip(compiled.steps, machine.vector_program, strict=True)):
        lines.append(f"{index:5}  {step.name:28} {_shape(instruction):8} {_vector_text(machine, instruction)}")
    lines += ["", f"# Fetch thread: {len(compiled.notes)} instructions of {machine.fetch_code.width} bits."]
    for index, (note, instruction) in enumerate(zip(compiled.notes, machine.fetch_program, strict=True)):
        lines.append(f"{index:5}  {note:37} {_fetch_text(instruction)}")
    return "\n".join(lines) + "\n"


def _shape(i: VectorInstruction) -> str:
    return f"{'T' if i.grows == Grows.REPEATS else i.repeats} x {'T' if i.grows == Grows.LENGTH else i.length}"


def _vector_text(machine: Machine, i: VectorInstruction) -> str:
    def operand(each: Operand) -> str:
        if each.source == Source.CONSTANT:
            return f"{math.ldexp(*machine.constants[each.address]):.6g}"
        place = ".".join(map(str, divmod(each.address, machine.lanes))) if each.scalar else each.address
        return each.source.name.lower() + f"[{place}{f' +{each.stride}' * bool(each.stride)}]" * (
            each.source in _ADDRESSED
        )

    text = operand(i.a) + f" slid by {machine.lanes - i.slide}" * bool(i.slide)
    text += f" * {operand(i.b)}" * (operand(i.b) != "1")
    if i.c.source != Source.ZERO:
        text += f" {'-' if i.subtract else '+'} {operand(i.c)}"
        text += f" (0 at the {i.start.name.lower().replace('_', ' ')})" * (i.start != Start.NEVER)
    text = text if i.finish == Finish.NONE else f"{i.finish.name.lower()}({text})"
    if i.target != Target.NOWHERE:
        place = f"[{i.address}{f' +{i.stride}' * bool(i.stride)}]"
        text = f"{i.target.name.lower()}{place * (i.target in (Target.SCRATCH, Target.CACHE, *MAC_TARGETS))} = {text}"
    text = f"scratch[{i.address}] = " * (i.target == Target.MIX_LAST_SOURCE) + text
    return (
        "wait for a copy; " * i.waits + text + f"; next {'window' if machine.streams else 'position'}" * i.ends_position
    )


def _fetch_text(i: FetchInstruction) -> str:
    def total(*terms: str) -> str:
        return " + ".join(filter(None, terms)) or "0"

    def register(number: int) -> str:
        return f"r{number}" * bool(number)

    number = f"0x{i.immediate:X}" if i.immediate > 0x7FFF else str(i.immediate or "")
    entry = f"table[{total(str(i.entry), register(i.index))}]" * i.reads_table
    left, right = total(register(i.a), entry), total(register(i.b), number)
    match i.op:
        case Op.ADD:
            return f"r{i.d} = {total(register(i.a), entry, register(i.b), number)}"
        case Op.MULTIPLY | Op.MASK | Op.RECEIVE:
            return f"r{i.d} = {'pick' if i.op == Op.RECEIVE else left} {'&' if i.op == Op.MASK else '*'} {number or 0}"
        case Op.BRANCH:
            return f"if {left} {_SIGNS[i.condition]} {right}: " * (left != right) + f"go to {i.place}"
        case Op.GROUP:
            return f"segments per scale = {1 << i.immediate}"
        case Op.COPY:
            runs = f"{register(i.d) or i.runs} runs, {i.stride} apart, of " * (i.runs != 1)
            source = total(register(i.a), entry, register(i.b), number)
            return (
                f"copy {runs}{i.width} bytes from {source} to {i.space.name.lower()}[{i.place}]"
                + "; notify" * i.notifies
            )
        case Op.MATRIX:
            source = (
                f"{i.format.name.lower()} from {total(register(i.a), number)}"
                if i.format
                else f"{entry} from column {i.immediate}"
            )
            how = f"{i.keeping.name.lower()} {source}" if i.keeping != Keeping.KEPT else "kept"
            place = f" at store[{total(str(i.place), register(i.b))}]" * (i.keeping != Keeping.STREAM)
            inputs = f", times {'new ' * i.notifies}mac[{i.activation}]" * (i.keeping != Keeping.PRELOAD)
            return f"matrix {2 * i.runs} x {i.width}: {how}{place}{inputs}"
        case Op.WAIT:
            return "wait for copies" + " and writes" * i.notifies
        case Op.STORE:
            return f"memory[{left}] = {right}"
        case Op.EMIT:
            what = f"{i.width} {'words of state' if i.space == Space.STATE else 'rows'}" if i.width else "the logits"
            return f"send {what} to {total(register(i.a), entry, number)}"
        case Op.WINDOW:
            return f"the next window has {right} positions"
        case Op.END:
            return f"answer {number}"
