"""The commands between two branches, with what each costs and how long after which others it can start."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...hw.core.build import Build
from ...hw.core.instructions import REDUCTIONS, Engine, Finish, Scalar, Vector
from ...hw.core.timing import Cost, cost
from ..expressions import Expression, Least, TableEntry, Variable
from ..program import Command, If, Memory, commands_in

# So many of the latest values are likely to be in a register still.
_HELD_VALUES = 4
_GIVEN_AT_THE_END = (*REDUCTIONS, Finish.PICK)


@dataclass(eq=False)
class Task:
    """A command, or an `If` that floats. The sequencer is no `engine`. It spends some cycles `preparing` values."""

    statement: Command | If
    engine: Engine | None
    cost: Cost
    preparing: int
    # An `If` must follow its inputs in the program, but is not expected to wait for them.
    is_branch: bool
    # Each later task that depends on this one, with the cycles from this one's start to its own.
    followers: dict["Task", int] = field(default_factory=dict)
    ready: int = 0
    # The longest way from its start to the end of the block.
    tail: int = 0
    # It only brings state up to date for a later step.
    is_upkeep: bool = False


def tasks_of(statements: list[Command | If], build: Build) -> list[Task]:
    tasks, held = list[Task](), deque[Expression](maxlen=_HELD_VALUES)
    accesses, writings = (defaultdict[object, list[tuple[Task, int, int, bool]]](list) for _ in range(2))
    for each in statements:
        values, preparing = each.values.values() if isinstance(each, Command) else (), 0
        for value in [value for value in values if value not in held]:
            if cycles := _scalar_cycles(value, build):
                held.append(value)
                preparing += cycles
        engine = each.instruction.engine if isinstance(each, Command) else None
        task = Task(each, engine, _cost(each, build), preparing, isinstance(each, If))
        touched = _touched(each)
        for place, start, stop, writes in touched:
            for other, other_start, other_stop, other_writes in accesses[place] if writes else writings[place]:
                if start < other_stop and other_start < stop:
                    delay = _delay(other, task, build, is_read=other_writes and not writes)
                    if delay > other.followers.setdefault(task, 0):
                        other.followers[task] = delay
        for place, start, stop, writes in touched:
            accesses[place].append((task, start, stop, writes))
            if writes:
                writings[place].append((task, start, stop, writes))
        tasks.append(task)
    for task in reversed(tasks):
        task.tail = max([task.cost.busy, *[delay + each.tail for each, delay in task.followers.items()]])
        if isinstance(command := task.statement, Command) and isinstance(command.instruction, Vector):
            task.is_upkeep = _is_upkeep(command, task.followers)
    return tasks


def _is_upkeep(command: Command, followers: Iterable[Task]) -> bool:
    for span in command.writes.values():
        if not span.buffer.persistent:
            return False
    return all(each.is_upkeep for each in followers)


def order_registers(tasks: list[Task]) -> None:
    """A value that depends on nothing in the block is worked out only once the block's earlier ones are done with.

    The task that is charged for preparing a value also goes before the others that use it.
    """
    preparers = dict[Expression, Task]()
    followers, results, users = {each for task in tasks for each in task.followers}, set[Variable](), list[Task]()
    for task in tasks:
        if not isinstance(command := task.statement, Command):
            continue
        for value in command.values.values():
            if task.preparing:
                preparers[value] = task
            elif value in preparers and value.terms:
                preparers[value].followers.setdefault(task, 1)
        if command.result and task not in followers:
            for user in users:
                user.followers[task] = 0
            users = []
        users += [task] * (not results.isdisjoint(command.variables()))
        results.update(filter(None, [command.result]))


def _scalar_cycles(value: Expression, build: Build) -> int:
    """About what the sequencer takes to bring it into a register."""
    latencies, cycles = build.latencies, 0
    for atom, factor in value.terms:
        if isinstance(atom, TableEntry):
            cycles += latencies.table_read + _scalar_cycles(atom.index.varying, build)
        elif isinstance(atom, Least):
            cycles += latencies.scalar + _scalar_cycles(atom.value, build)
        cycles += latencies.multiply * (factor != 1)
    sums = sum(factor == 1 for _, factor in value.terms)
    return cycles + latencies.scalar * max(sums - 1, bool(value.constant))


def _cost(each: Command | If, build: Build) -> Cost:
    latencies = build.latencies
    if isinstance(each, If):
        values = (value for command in commands_in(each.body) for value in command.values.values())
        body = latencies.taken_branch if each.is_rare else 2 + sum(_scalar_cycles(value, build) for value in values)
        return Cost(_scalar_cycles(each.condition.left, build) + body, 0)
    y, z = [each.values[name].typical if name in each.values else 0 for name in "yz"]
    if isinstance(each.instruction, Scalar):
        return Cost(latencies.scalar_cycles(each.instruction.op, y), 0)
    own = cost(build, each.instruction, y, z)
    return own._replace(busy=max(own.busy, _cost(each.weights, build).busy)) if each.weights else own


def _delay(first: Task, second: Task, build: Build, *, is_read: bool) -> int:
    latencies, statement = build.latencies, first.statement
    if first.is_branch or second.is_branch:
        return int(first.is_branch)
    if first.engine is None and second.engine is not None:
        return first.cost.busy + second.preparing + latencies.dispatch + latencies.leads[second.engine]
    if first.engine != second.engine:
        return first.cost.busy - 1 + first.cost.latency + latencies.hand_over_between(first.engine, second.engine)
    if not (is_read and isinstance(statement, Command) and isinstance(instruction := statement.instruction, Vector)):
        return first.cost.busy
    forward = latencies.vector_dependency(build.vector_lanes, instruction.finish)
    return max(first.cost.busy, (first.cost.busy - 1) * (instruction.finish in _GIVEN_AT_THE_END) + forward)


def _touched(statement: Command | If) -> list[tuple[object, int, int, bool]]:
    """Each buffer or variable, the range in it, and whether it is written."""
    touched: list[tuple[object, int, int, bool]] = []
    outside = Memory.EXTERNAL
    for command in [statement] if isinstance(statement, Command) else commands_in([statement]):
        for spans, writes in ((command.reads, False), (command.writes, True)):
            touched += [
                (place, start, stop, writes) for place, start, stop in spans.values() if place.memory is not outside
            ]
        touched += [(variable, 0, 1, False) for variable in command.variables()]
        if command.result:
            touched.append((command.result, 0, 1, True))
    return touched
