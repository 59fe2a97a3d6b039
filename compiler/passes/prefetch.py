"""Gives each load of the ring a place ahead of its product, so that the port keeps the ring full."""

from collections import defaultdict

from ...hw.core.build import Build
from ...hw.core.instructions import Engine, Matrix, Op, Scalar, Weights
from ...hw.core.timing import matrix_shape
from ...hw.records import changed
from ..expressions import Variable
from ..program import Command, If, Loop, Statement, commands_in


def prefetch(statements: list[Statement], build: Build) -> list[Statement]:
    """A load moves up until the loads between it and the array would fill the ring, or their queue."""
    if not statements:
        return statements
    most_ahead = max(1, build.queue_depths[Engine.WEIGHTS] - build.queue_depths[Engine.MATRIX] // 2)
    loads, assigned = defaultdict[int, list[Statement]](list), dict[Variable, int]()
    # The place after each product since the last barrier, and the words that it takes.
    products, earliest, result = list[tuple[int, int]](), 0, list[Statement]()
    for after, each in enumerate(statements, start=1):
        if isinstance(each, Command) and each.weights and isinstance(each.instruction, Matrix):
            between = 0
            for ahead, (place, words) in enumerate(reversed(products[-most_ahead:]), start=1):
                between += words
                if ahead == most_ahead or between >= build.ring_words:
                    earliest = max(earliest, place)
                    break
            earliest = max([earliest, *(assigned.get(variable, 0) for variable in each.weights.variables())])
            loads[earliest].append(each.weights)
            panels, words = matrix_shape(build, each.instruction, 0)
            products.append((after, panels * words))
        else:
            for command in [each] if isinstance(each, Command) else commands_in([each]):
                if command.result:
                    assigned[command.result] = after
                if _is_barrier(command):
                    products, earliest = [], after
    for place, each in enumerate(statements):
        result += loads.get(place, ())
        if isinstance(each, If):
            each = changed(each, body=prefetch(each.body, build), otherwise=prefetch(each.otherwise, build))
        result.append(changed(each, body=prefetch(each.body, build)) if isinstance(each, Loop) else each)
    return result


def _is_barrier(command: Command) -> bool:
    """The ring is first in, first out, and a program cannot end with words in it."""
    each = command.instruction
    if isinstance(each, Scalar):
        return each.op == Op.END
    return each.engine == Engine.WEIGHTS or (isinstance(each, Matrix) and each.weights == Weights.RING)
