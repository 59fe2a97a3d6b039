"""The one table of the core's latencies, in cycles, for the RTL's benches, the scheduler and the cycle model."""

from dataclasses import dataclass, replace

from ..formats.blocks import ceil_div
from ..units.stages import FEWEST_STAGES
from .instructions import COMPUTING, ROW, Engine, Finish, Op, Target, Vector
from .rounding_stages import rounding_schedule
from .vector_stages import vector_schedules

# The most commands that the weight engine or the load engine has started and not finished.
COMMANDS_AWAITED = 9
# The most beats that are asked for and not yet used, while a load of integers is unfinished.
LOAD_QUEUE_BEATS = 8
# A product with so many rows, and its addend, pass four levels of full adders, which fit in a cycle.
_MOST_QUICK_FACTOR_BITS = 8
_FOR_THE_ARRAY = (Target.TOKEN_VECTORS, Target.REPEAT_VECTORS)


def vector_forwards(lanes: int, write: int) -> bool:
    """Whether the vector engine forwards results to its operands.

    With fewer lanes a row takes several beats, which hide most of the wait that forwarding would save.
    An engine that has its `write` after one cycle needs no more than the scratchpad's bypass.
    """
    return lanes == ROW or write == 1


def vector_beats(lanes: int, instruction: Vector, elements: int) -> int:
    """The beats of one row that has so many elements within the length.

    A sum, or a block for the array, first goes over all but one of them to find the row's highest exponent.
    """
    beats = ceil_div(elements, lanes)
    aligns = instruction.finish == Finish.SUM or instruction.target in _FOR_THE_ARRAY
    return 2 * beats - 1 if aligns else beats


@dataclass(frozen=True)
class MemoryTiming:
    """A read's data is ready after `latency` and up to `jitter` more cycles, and never before the read ahead of it.

    `stall_percent` of the cycles accept no request.
    """

    latency: int
    jitter: int
    stall_percent: int


@dataclass(frozen=True, kw_only=True)
class Latencies:
    # From an instruction's dispatch to the cycle in which its engine may start on it.
    dispatch: int = 1
    # For each engine, the further cycles in which it works out a command's first addresses. They pass while the
    # command waits, since such an engine takes its commands early and asks for a permit to start each.
    leads: tuple[int, ...] = (0,) * len(Engine)
    # From a command's `finished` to the cycle in which one that waited for it may start.
    hand_over: int = 1
    # Among the `COMPUTING` engines it is none, and their memories show a read what is written in the same cycle.
    bypasses: bool = False
    # The further cycles that the weight engine's `finished` takes to reach the control.
    weights_finish: int = 0
    # From a scalar instruction's dispatch to that of the next.
    scalar: int = 1
    table_read: int = 2
    multiply: int = 1
    pick: int = 1
    saturations_read: int = 1
    taken_branch: int = 2
    # `Op.NEXT_EXPERT` takes this and a cycle for each token.
    expert_search: int = 0

    # From the start of a vector beat to its write, and to that of a beat that reads its result if it has no finish.
    vector_write: int = 2
    vector_forward: int = 1

    # From the start of a panel's last word to the write of its first result, beyond the array's own stages.
    matrix_write: int = 1
    # From the read of an AttnRes beat to the cycle in which the unit takes it.
    blend_read: int = 2
    # From the last read of an AttnRes command that does not close to its `finished`.
    blend_finish: int = 2
    # From the last read of a KDA token to the cycle in which the unit takes its first state word.
    kda_read: int = 2
    # The same for a pass with no token, from its one step.
    kda_fetch: int = 2
    # From the KDA unit's output to its first write.
    kda_write: int = 0

    # From a step of the weight engine or the load engine to the cycle in which its beat is asked for.
    read_request: int = 0
    # From a beat's coming to the load engine's first step with it, unless it serves one step and no other waits.
    load_queue: int = 2
    # From the load engine's step with a piece to its write.
    load_write: int = 0
    # From a store's step to the cycle in which its beat is offered to the memory.
    store_write: int = 3

    def scalar_cycles(self, op: Op, tokens: int = 1) -> int:
        """The cycles of a scalar instruction that does not jump. `Op.NEXT_EXPERT` searches so many `tokens`."""
        return {
            Op.READ: self.table_read,
            Op.MULTIPLY: self.multiply,
            Op.PICK: self.pick,
            Op.SATURATIONS: self.saturations_read,
            Op.NEXT_EXPERT: self.expert_search + max(1, tokens),
        }.get(op, self.scalar)

    def hand_over_between(self, first: Engine | None, second: Engine | None) -> int:
        if self.bypasses and first in COMPUTING and second in COMPUTING:
            return 0
        return self.hand_over + self.weights_finish * (first == Engine.WEIGHTS)

    def vector_dependency(self, lanes: int, finish: Finish) -> int:
        """From the start of a vector beat with this finish to the first read of a beat that needs its result."""
        if not vector_forwards(lanes, self.vector_write):
            return self.vector_write + 1
        return self.vector_forward if finish == Finish.NONE else self.vector_write


def is_pipelined(pipeline: int) -> bool:
    """Above the least depth, the logic around the units has registers too."""
    return pipeline > FEWEST_STAGES


def with_pipelined_sequencer(
    latencies: Latencies, *, has_rom: bool, factor_bits: int, tokens: int, ranks: int
) -> Latencies:
    """Returns the latencies with those of a pipelined sequencer.

    Only what is slow takes longer: a ROM's factors have few bits, and one token's two picks are soon compared.
    """
    return replace(
        latencies,
        multiply=1 if factor_bits <= _MOST_QUICK_FACTOR_BITS else 2,
        pick=1 if tokens == 1 else 2,
        saturations_read=2,
        taken_branch=2 if has_rom else 3,
        expert_search=0 if tokens == 1 and ranks <= 2 else 2,
    )


def latencies_at(pipeline: int) -> Latencies:
    if pipeline < FEWEST_STAGES:
        return Latencies(bypasses=True, vector_write=vector_schedules(pipeline).write, blend_read=1)
    if not is_pipelined(pipeline):
        return Latencies()
    vector, rounding = vector_schedules(pipeline), len(rounding_schedule(pipeline).cuts)
    return Latencies(
        leads=tuple(2 if engine == Engine.VECTOR else 1 for engine in Engine),
        read_request=1,
        load_write=1,
        store_write=5,
        vector_write=vector.write,
        vector_forward=vector.forward,
        blend_read=Latencies.blend_read + rounding,
        blend_finish=3,
        kda_read=Latencies.kda_read + rounding,
        kda_write=1,
    )
