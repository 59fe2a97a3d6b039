"""The one table of the core's latencies, in cycles, for the RTL's benches, the scheduler and the cycle model."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Latencies:
    # From an instruction's dispatch to the cycle in which its engine may start on it.
    dispatch: int = 1
    # From a command's `finished` to the cycle in which one that waited for it may start.
    hand_over: int = 1
    # From a scalar instruction's dispatch to that of the next.
    scalar: int = 1
    table_read: int = 2
    taken_branch: int = 2
    # `Op.NEXT_EXPERT` takes this and a cycle for each token.
    expert_search: int = 0

    # From the start of a vector beat to its write, and to the start of a beat that reads its result.
    vector_write: int = 2
    vector_forward: int = 1
    vector_finished_forward: int = 2

    # From the start of a panel's last word to the write of its first result, beyond the array's own stages.
    matrix_write: int = 1
    # From the read of an AttnRes beat to the cycle in which the unit takes it.
    blend_read: int = 2
    # From the last read of a KDA token to the cycle in which the unit takes its first state word.
    kda_read: int = 2
