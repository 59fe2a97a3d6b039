"""A program between the graph and its instructions: commands on buffers that have no address yet, in loops."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from enum import Enum
from typing import NamedTuple

from ..hw.core.instructions import MOST_UNFINISHED, SATURATING, Engine, Instruction, Op, Scalar
from ..hw.records import changed, record
from .expressions import ONE, ZERO, Expression, Value, Variable, of


class Memory(Enum):
    """Where a buffer lies. One in `ORDER` has no contents: it only keeps its readers and writers in order."""

    SCRATCH = "scratch"
    ACTIVATIONS = "activations"
    WINDOW = "window"
    KEPT_WEIGHTS = "kept weights"
    KEPT_STATE = "kept state"
    EXTERNAL = "memory"
    ORDER = "order"


@record(eq=False)
class Buffer:
    """A `persistent` buffer shares its place with no other."""

    name: str
    memory: Memory
    size: int = 1
    persistent: bool = False

    def span(self, start: int = 0, size: int | None = None) -> "Span":
        return Span(self, start, self.size if size is None else min(start + size, self.size))


class Span(NamedTuple):
    buffer: Buffer
    start: int
    stop: int


ROUTED, TABLE = (Buffer(name, Memory.ORDER).span() for name in ("routed", "table"))
# The first can be read while the others are still being found.
FIRST_PICK, LATER_PICKS = (Buffer(name, Memory.ORDER).span() for name in ("first pick", "later picks"))
PICKS = {"first pick": FIRST_PICK, "later picks": LATER_PICKS}


def pick_of(rank: int) -> dict[str, Span]:
    return {"pick": LATER_PICKS if rank else FIRST_PICK}


class Scope(Enum):
    """What a command is run for: once after a start command, for each step, or for each window of the cache."""

    START = "start"
    STEP = "step"
    WINDOW = "window"


class Shown(NamedTuple):
    """The residual after a layer, which lies in `span` once a command has run."""

    layer: int
    span: Span


@record(eq=False)
class Command:
    """An instruction, with expressions for the registers that it reads and a variable for the one that it writes.

    `reads` and `writes` cover all that it may touch. Where a key names a field, the span's address is added to that.
    `weights` is the load that fills the ring for a product, until it is given a place of its own. A step
    is timed up to the finish of the command that `ends_step`.
    """

    name: str
    part: str
    instruction: Instruction
    values: Mapping[str, Expression] = field(default_factory=dict)
    reads: Mapping[str, Span] = field(default_factory=dict)
    writes: Mapping[str, Span] = field(default_factory=dict)
    result: Variable | None = None
    weights: "Command | None" = None
    shows: Shown | None = None
    ends_step: bool = False
    scope: Scope = Scope.STEP

    def variables(self) -> list[Variable]:
        """Gives the variables that the command reads."""
        own = [variable for value in self.values.values() for variable in value.variables()]
        return own + self.weights.variables() if self.weights else own


_OPPOSITES = {Op.BRANCH_EQUAL: Op.BRANCH_UNEQUAL, Op.BRANCH_BELOW: Op.BRANCH_NOT_BELOW}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


@record()
class Condition:
    left: Expression
    op: Op
    right: Expression

    def __invert__(self) -> "Condition":
        return changed(self, op=_OPPOSITES[self.op])

    @property
    def known(self) -> bool | None:
        """Its truth, if that does not depend on the run."""
        if self.left.terms or self.right.terms:
            return None
        left, right = self.left.constant, self.right.constant
        truths = {Op.BRANCH_EQUAL: left == right, Op.BRANCH_BELOW: left < right}
        return truths[self.op] if self.op in truths else not truths[_OPPOSITES[self.op]]


def equal(left: Value, right: Value) -> Condition:
    return Condition(of(left), Op.BRANCH_EQUAL, of(right))


def below(left: Value, right: Value) -> Condition:
    return Condition(of(left), Op.BRANCH_BELOW, of(right))


ALWAYS = equal(0, 0)


@record()
class If:
    """The scheduler moves one that `floats` as it would a command. It expects the body to run, unless it `is_rare`."""

    condition: Condition
    body: "list[Statement]"
    otherwise: "list[Statement]"
    floats: bool = False
    is_rare: bool = False


@record()
class Loop:
    """Runs its body, and again while the condition holds."""

    condition: Condition
    body: "list[Statement]"


@record()
class Fence:
    """The scheduler moves no command past it."""


Statement = Command | If | Loop | Fence


def commands_in(statements: list[Statement]) -> Iterator[Command]:
    for each in statements:
        if isinstance(each, Command):
            yield each
        elif not isinstance(each, Fence):
            yield from commands_in(each.body + each.otherwise if isinstance(each, If) else each.body)


class Code:
    """Writes statements. A condition or a loop that is decided already leaves only its body, if that."""

    def __init__(self, register_bits: int) -> None:
        self.register_bits = register_bits
        self.statements: list[Statement] = []
        self.part, self.scope = "", Scope.STEP

    def command(
        self,
        name: str,
        instruction: Instruction,
        *,
        reads: Mapping[str, Span] | None = None,
        writes: Mapping[str, Span] | None = None,
        x: Value = 0,
        y: Value = 0,
        z: Value = 0,
        w: Value = 0,
    ) -> Command:
        """Makes a command without adding it."""
        values = {"x": x, "y": y, "z": z, "w": w}
        given = {register: own for register, value in values.items() if (own := of(value)).terms or own.constant}
        return Command(name, self.part, instruction, given, reads or {}, writes or {}, scope=self.scope)

    def add(self, *statements: Statement) -> None:
        self.statements.extend(statements)

    def assign(self, variable: Variable, value: Value) -> Expression:
        command = self.command(variable.name, Scalar(op=Op.ADD, immediate=of(value).constant), x=of(value).varying)
        self.add(changed(command, result=variable))
        return of(variable)

    def read_picks(self, variable: Variable, op: Op, ranks: int = 0, *, x: Value = 0, y: Value = 0) -> Expression:
        """For `Op.PICK`, `ranks` is the one to read."""
        scalar, reads = Scalar(op=op, immediate=ranks), pick_of(ranks) if op == Op.PICK else PICKS
        command = self.command(variable.name, scalar, reads=reads, writes={"routed": ROUTED}, x=x, y=y)
        self.add(changed(command, result=variable))
        return of(variable)

    def read_saturations(self) -> Expression:
        waits = tuple(0 if engine in SATURATING else MOST_UNFINISHED for engine in Engine)
        command = self.command("saturations", Scalar(op=Op.SATURATIONS, waits=waits))
        self.add(Fence(), changed(command, result=(variable := Variable("saturations"))))
        return of(variable)

    def write_table(self, index: Value, value: Value) -> None:
        write = Scalar(op=Op.WRITE, immediate=of(index).constant)
        self.add(Fence(), self.command("table", write, writes={"table": TABLE}, x=of(index).varying, y=value), Fence())

    def wait(self, name: str, unfinished: Mapping[Engine, int]) -> None:
        """Holds the sequencer up until each of these engines has at most so many commands unfinished."""
        waits = tuple(unfinished.get(engine, MOST_UNFINISHED) for engine in Engine)
        self.add(Fence(), self.command(name, Scalar(op=Op.ADD, waits=waits)), Fence())

    def end(self, answer: int) -> None:
        self.add(Fence(), self.command("answer", Scalar(op=Op.END, immediate=answer, waits=(0,) * len(Engine))))

    @contextmanager
    def into(self, statements: list[Statement]) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, statements
        yield statements
        self.statements = outer

    @contextmanager
    def scoped(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope = outer

    @contextmanager
    def when(self, condition: Condition) -> Iterator[list[Statement]]:
        """Gives the list for what happens otherwise."""
        body, otherwise = list[Statement](), list[Statement]()
        with self.into(body):
            yield otherwise
        if condition.known is not None:
            self.add(*(body if condition.known else otherwise))
        elif body or otherwise:
            self.add(If(condition, body, otherwise))

    @contextmanager
    def floating(self, condition: Condition, *, is_rare: bool = False) -> Iterator[None]:
        """As `when`. The body may write only those entries of the table that are read through its own results."""
        with self.into([]) as body:
            yield
        self.add(If(condition, body, [], floats=True, is_rare=is_rare))

    @contextmanager
    def unless_all(self, conditions: list[Condition], options: list[Condition]) -> Iterator[None]:
        """The body runs unless all the `conditions` hold, and one of the `options`."""
        passed, statements = self.assign(variable := Variable("passed"), 0), self.statements
        for condition in conditions:
            statements.append(If(condition, statements := [], []))
        with self.into(statements):
            for option in options:
                with self.when(option):
                    self.assign(variable, 1)
        with self.when(equal(passed, 0)):
            yield

    @contextmanager
    def repeat_while(self, condition: Condition) -> Iterator[None]:
        with self.into([]) as body:
            yield
        self.add(Loop(condition, body))

    @contextmanager
    def count(self, name: str, stop: Value, step: int = 1) -> Iterator[Expression]:
        """Counts from zero, by one, while `step` times the count is below `stop`, and at least once."""
        if (again := below(ONE * step, stop)).known is False:
            yield ZERO
            return
        index = self.assign(variable := Variable(name), 0)
        with self.repeat_while(changed(again, left=index * step)):
            yield index
            self.assign(variable, index + 1)

    def held(self, name: str, value: Expression) -> Expression:
        """The value in a variable, unless it costs nothing to work out."""
        is_free = not value.terms or (len(value.terms) == 1 and value.varying == of(next(value.variables(), 0)))
        return value if is_free else self.assign(Variable(name, value.typical), value)

    @contextmanager
    def through(self, name: str, first: Expression, count: Expression) -> Iterator[Expression]:
        """Counts from `first` on, `count` times, which is at least once."""
        if count == ONE:
            yield first
            return
        stop, index = self.held("stop", first + count), self.assign(variable := Variable(name), first)
        with self.repeat_while(below(index, stop)):
            yield index
            self.assign(variable, index + 1)
