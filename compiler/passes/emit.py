"""Flattens a program into instructions: loops become branches, and expressions become registers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...hw.core.instructions import FIRST_INSTRUCTION, REGISTERS, Instruction, Op, Rows, Scalar
from ...hw.records import changed
from ..expressions import Atom, Expression, Least, TableEntry, Variable, of
from ..program import TABLE, Buffer, Command, Condition, If, Loop, Scope, Shown, Span, Statement
from .lifetimes import lifetimes

# Enough for the four values of a command and a term of the last. The other registers are for variables.
_TEMPORARIES = range(REGISTERS - 5, REGISTERS)


class Line(NamedTuple):
    """An instruction of the finished program, with what it is for and what it may touch."""

    name: str
    part: str
    instruction: Instruction
    reads: Mapping[str, Span]
    writes: Mapping[str, Span]
    shows: Shown | None = None
    ends_step: bool = False
    scope: Scope = Scope.STEP


class _Emitter:
    def __init__(self, registers: dict[Variable, int], bits: int) -> None:
        self.lines, self._registers, self._wrap = list[Line](), registers, 1 << bits
        self._name, self._part = "", ""
        # What each temporary holds, from the least recently used on. Those of the current instruction are pinned.
        self._held: dict[int, Expression | None] = dict.fromkeys(_TEMPORARIES)
        self._pinned: list[int] = []

    def statements(self, statements: list[Statement]) -> None:
        for each in statements:
            if isinstance(each, Command):
                self._command(each)
            elif isinstance(each, Loop):
                top = self._label()
                self.statements(each.body)
                self._branch(each.condition, top)
            elif isinstance(each, If):
                skip = self._branch(~each.condition)
                self.statements(each.body)
                if each.otherwise:
                    self._scalar(Op.BRANCH_EQUAL)
                    skip, otherwise = len(self.lines) - 1, skip
                    self._aim(otherwise)
                    self.statements(each.otherwise)
                self._aim(skip)

    def _label(self) -> int:
        self._held = dict.fromkeys(_TEMPORARIES)
        return len(self.lines) + FIRST_INSTRUCTION

    def _aim(self, branch: int) -> None:
        line = self.lines[branch]
        self.lines[branch] = line._replace(instruction=changed(line.instruction, target=self._label()))

    def _branch(self, condition: Condition, target: int = 0) -> int:
        self._name, self._pinned = "branch", []
        x, y = self._value(condition.left), self._value(condition.right.varying)
        self._scalar(condition.op, x=x, y=y, immediate=condition.right.constant, target=target)
        return len(self.lines) - 1

    def _command(self, command: Command) -> None:
        self._name, self._part, self._pinned = command.name, command.part, []
        fields = {name: self._value(value) for name, value in command.values.items()}
        if command.result:
            fields["result"] = self._registers[command.result]
        if isinstance(each := command.instruction, Scalar):
            fields["immediate"] = each.immediate % self._wrap
        instruction = changed(each, **fields) if fields else each
        spans = command.reads, command.writes
        self.lines.append(
            Line(command.name, command.part, instruction, *spans, command.shows, command.ends_step, command.scope)
        )
        writes_table = TABLE in command.writes.values()
        for register, value in self._held.items() if writes_table or command.result else ():
            if value and (writes_table or command.result in [*value.variables()]):
                self._held[register] = None

    def _scalar(self, op: Op, immediate: int = 0, **fields: Any) -> None:
        scalar = Scalar(op=op, immediate=immediate % self._wrap, **fields)
        self.lines.append(Line(self._name, self._part, scalar, {"table": TABLE} if op == Op.READ else {}, {}))

    def _value(self, value: Expression) -> int:
        """A register that holds it, and stays pinned."""
        if not (value.terms or value.constant):
            return 0
        is_atom = not value.constant and len(value.terms) == 1 and value.terms[0][1] == 1
        if is_atom and isinstance(atom := value.terms[0][0], Variable):
            return self._registers[atom]
        register = next((register for register, held in self._held.items() if held == value), None)
        if register is None:
            register = self._atom(value.terms[0][0]) if is_atom else self._sum(value)
        del self._held[register]
        self._held[register] = value
        self._pinned.append(register)
        return register

    def _temporary(self, depth: int) -> int:
        """Lets go of what was pinned since `depth`: an instruction reads its operands before it writes."""
        del self._pinned[depth:]
        register = next(each for each in self._held if each not in self._pinned)
        del self._held[register]
        self._held[register] = None
        return register

    def _atom(self, atom: Atom) -> int:
        depth = len(self._pinned)
        assert isinstance(atom, TableEntry | Least)
        if isinstance(atom, TableEntry):
            op, x, immediate = Op.READ, self._value(atom.index.varying), atom.index.constant
        else:
            op, x, immediate = Op.MINIMUM, self._value(atom.value), atom.bound
        self._scalar(op, immediate, x=x, result=(register := self._temporary(depth)))
        return register

    def _sum(self, value: Expression) -> int:
        depth, total, constant = len(self._pinned), 0, value.constant
        terms = sorted(value.terms, key=lambda term: term[1] != 1)
        for at, (atom, factor) in enumerate(terms):
            x = self._value(of(atom))
            if at == 0 and factor == 1:
                total = x
                continue
            op, immediate, constant = (Op.ADD, constant, 0) if factor == 1 else (Op.MULTIPLY, factor, constant)
            self._scalar(op, immediate, x=x, y=total, result=(total := self._temporary(depth)))
            self._pinned.append(total)
        if constant:
            self._scalar(Op.ADD, constant, x=total, result=(total := self._temporary(depth)))
        del self._pinned[depth:]
        return total


def _variables_of(user: Command | Condition) -> list[Variable]:
    if isinstance(user, Condition):
        return [*user.left.variables(), *user.right.variables()]
    return [*user.variables(), *filter(None, [user.result])]


def emit(statements: list[Statement], register_bits: int) -> list[Line]:
    """The lines' addresses still count from their spans."""
    registers, free_from = dict[Variable, int](), dict.fromkeys(range(1, _TEMPORARIES.start), 0)
    for variable, life in sorted(lifetimes(statements, _variables_of).items(), key=lambda each: each[1].start):
        registers[variable] = register = next(each for each, place in free_from.items() if place <= life.start)
        free_from[register] = life.stop
    emitter = _Emitter(registers, register_bits)
    emitter.statements(statements)
    return emitter.lines


def bind(line: Line, addresses: dict[Buffer, int], waits: tuple[int, ...]) -> Instruction:
    """The instruction with its addresses and its waits."""
    each = line.instruction
    fields: dict[str, Any] = {"waits": waits}
    for name, span in {**line.reads, **line.writes}.items():
        if (given := getattr(each, name, None)) is not None:
            start = addresses[span.buffer] + span.start
            fields[name] = changed(given, address=given.address + start) if isinstance(given, Rows) else given + start
    return each if len(fields) == 1 and waits == each.waits else changed(each, **fields)
