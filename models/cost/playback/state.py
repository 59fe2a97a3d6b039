"""What the cycle model keeps from one cycle to the next, and what all its engines do with it.

The classes only declare NumPy records, on which the compiled loop works.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from ....hw.core.instructions import Engine
from ....hw.core.timeline import NEVER, Activity
from ...compiling import unchecked
from .work import Walk, Work

ENGINES = len(Engine)
# What stands for an engine in a scalar instruction's job.
SEQUENCER = ENGINES
WEIGHTS, NO_JOB = int(Engine.WEIGHTS), -1
WORKING, AWAITING_MEMORY = int(Activity.WORKING), int(Activity.AWAITING_MEMORY)
LONGEST_QUEUE, _MOST_BANKS, _MOST_LINES = 256, 16, 64


@dataclass
class Job:
    """An instruction that the program runs. Jobs name each other, and their `work`, by index.

    It `needs` a job of each engine to have finished, and the first `needs_met` have. Before it is dispatched,
    `frees_slot` must be taken and `frees_count` finished. A transfer `serves` the job whose words it moves, and any
    other job itself; so many `members` serve this one. It has fewer `rounds` than its work once some are skipped. The
    times, and all that follows them, are those of a `TIMELINE`.
    """

    step: int
    engine: int
    work: int
    needs: Annotated[list[int], ENGINES]
    needs_met: int
    frees_slot: int
    frees_count: int
    following: int
    serves: int
    members: int
    rounds: int
    dispatched: int
    valid: int
    taken: int
    finished: int
    activity: Annotated[list[int], len(Activity)]
    reads: int
    writes: int


@dataclass
class Entry:
    """Something on its way, which is `due` in a cycle. It may go to a `row`, and it may be its job's last."""

    due: int
    job: int
    row: int
    count: int
    is_last: int


@dataclass
class Queue:
    """`done` counts the steps that its oldest entry has had."""

    entered: int
    left: int
    done: int
    entries: Annotated[list[Entry], LONGEST_QUEUE]


@dataclass
class EngineState:
    """An engine is at a `step` of a `group` of a `round` of its next `job`. `oldest` is the next to finish.

    `results` are on their way to the scratchpad or the port. An engine that reads memory walks each job a second time,
    and is at `later_step` there. It has `asked` for so many of one job's beats, and `used` so many of the other's.
    """

    job: int
    oldest: int
    unfinished: int
    round: int
    group: int
    step: int
    later_step: int
    asked: int
    used: int
    activity: Annotated[list[int], len(Activity)]
    results: Queue


@dataclass
class Words:
    """Running totals of a buffer's words. A word is `claimed` when it is asked for."""

    claimed: int
    arrived: int
    released: int
    # Those of the job that claims, and of the one whose words arrive.
    own_claimed: int
    own_arrived: int


@dataclass
class ProgramCache:
    """The cache looks up lines `ahead` of the one in use, and has yet to ask for `unasked` beats of the latest."""

    ahead: int
    unasked: int
    slot: int
    lines: Annotated[list[int], _MOST_LINES]
    filled: Annotated[list[int], _MOST_LINES]


@dataclass
class Core:
    """`job` is the sequencer's next, which can run from `ready_at` on. `changed_at` is when any job last moved on."""

    now: int
    job: int
    ready_at: int
    changed_at: int
    ends_round: int
    program: ProgramCache
    engines: Annotated[list[EngineState], ENGINES]

    # The row that each bank reads in this cycle, and a bit for each bank that writes.
    read_rows: Annotated[list[int], _MOST_BANKS]
    writing: int
    # A bit for each of the vector beat's operands that has been read.
    operands_read: int

    ring: Words
    # The latest read of the weight buffer: its cycle, and the word's number in the ring or in its kept matrix.
    weights_read_at: int
    weights_read: int
    passes: Queue
    pass_free_at: int
    states: Words
    states_in: Queue
    states_out: Queue

    random: int
    accepts: int
    has_replied: int
    reads: int
    writes: int
    replies: Queue
    load_beats: Queue
    unused_beats: int
    slow_loads: int


class Sizes(NamedTuple):
    """What the model needs of a `Build`, of `Latencies` and of the memory."""

    banks: int
    scratch_ports: int
    lanes: int
    batch: int
    ring_words: int
    # Zero if reads and writes have a port each.
    shared_weight_banks: int
    port_bytes: int
    line_bytes: int
    program_lines: int
    lines_ahead: int
    program_ports: int
    state_queue_words: int
    head_words: int
    state_latency: int
    kda_latency: int

    dispatch: int
    leads: tuple[int, ...]
    hand_over: int
    # A bit for each engine among which there is none.
    bypassed: int
    weights_finish: int
    branch_penalty: int
    vector_write: int
    kda_write: int
    read_request: int
    load_queue: int
    load_write: int
    store_write: int

    latency: int
    jitter: int
    stall_percent: int


# Arrays of records, which Numba lets code index like lists.
Jobs = list[Job]
Works = list[Work]


@cache
def dtype_of(kind: Any) -> np.dtype:
    if get_origin(kind) is Annotated:
        listed, length = get_args(kind)
        return np.dtype((dtype_of(get_args(listed)[0]), length))
    if kind in (int, bool, float):
        return np.dtype(np.float64 if kind is float else np.int64)
    return np.dtype([(name, dtype_of(each)) for name, each in get_type_hints(kind, include_extras=True).items()])


@unchecked
def length(queue: Queue) -> int:
    return queue.entered - queue.left


@unchecked
def entry(queue: Queue, place: int) -> Entry:
    """Gives the entry at a `place` that counts from the oldest."""
    return queue.entries[queue.left + place & LONGEST_QUEUE - 1]


@unchecked
def push(queue: Queue, due: int, job: int, row: int, count: int, is_last: int) -> None:
    new = entry(queue, length(queue))
    new.due, new.job, new.row, new.count, new.is_last = due, job, row, count, is_last
    queue.entered += 1


@unchecked
def pop(queue: Queue) -> None:
    queue.left, queue.done = queue.left + 1, 0


@unchecked
def is_due(queue: Queue, now: int) -> bool:
    return length(queue) > 0 and entry(queue, 0).due <= now


@unchecked
def postpone(queue: Queue, first: int, cycles: int) -> None:
    for place in range(first, length(queue)):
        entry(queue, place).due += cycles


@unchecked
def row_at(walk: Walk, inner: int, middle: int, outer: int) -> int:
    return walk.row + inner * walk.inner + middle * walk.middle + outer * walk.outer


@unchecked
def try_read(core: Core, sizes: Sizes, row: int) -> bool:
    """Says whether the row's bank reads it in this cycle. Engines ask in the order of their priority."""
    bank = row & sizes.banks - 1
    if core.read_rows[bank] < 0 and not (sizes.scratch_ports == 1 and core.writing >> bank & 1):
        core.read_rows[bank] = row
    return core.read_rows[bank] == row


@unchecked
def try_write(core: Core, sizes: Sizes, row: int) -> bool:
    bank = row & sizes.banks - 1
    is_free = not (core.writing >> bank & 1 or (sizes.scratch_ports == 1 and core.read_rows[bank] >= 0))
    core.writing |= is_free << bank
    return is_free


@unchecked
def has_finished(jobs: Jobs, at: int, by: int) -> bool:
    return at == NO_JOB or NEVER < jobs[at].finished <= by


@unchecked
def lateness(sizes: Sizes, engine: int) -> int:
    """The cycles by which the control hears late that the engine has finished a job."""
    return sizes.weights_finish * (engine == WEIGHTS)


@unchecked
def has_waited(sizes: Sizes, jobs: Jobs, job: Job, now: int) -> bool:
    bypassed = sizes.bypassed * (sizes.bypassed >> job.engine & 1)
    for awaited in range(job.needs_met, ENGINES):
        by = now - sizes.hand_over * (~bypassed >> awaited & 1) - lateness(sizes, awaited)
        if not has_finished(jobs, job.needs[awaited], by):
            break
        job.needs_met += 1
    return job.needs_met == ENGINES


@unchecked
def is_valid(core: Core, sizes: Sizes, jobs: Jobs, engine: EngineState) -> bool:
    """Whether the engine has a job whose waits are over."""
    if engine.job == NO_JOB:
        return False
    job, now = jobs[engine.job], core.now
    if (
        job.valid == NEVER
        and NEVER < job.dispatched <= now - sizes.dispatch - sizes.leads[job.engine]
        and has_waited(sizes, jobs, job, now)
    ):
        job.valid = core.changed_at = now
    return job.valid != NEVER


@unchecked
def take(core: Core, jobs: Jobs, engine: EngineState) -> None:
    job = jobs[engine.job]
    job.taken = core.changed_at = core.now
    engine.job, engine.unfinished = job.following, engine.unfinished + 1
    engine.round = engine.group = engine.step = engine.asked = 0


@unchecked
def advance(core: Core, jobs: Jobs, engine: EngineState, work: Work) -> bool:
    """Moves on by a step, and says whether the job was taken with it."""
    engine.step += 1
    if engine.step >= work.steps:
        engine.step, engine.group = 0, engine.group + 1
    if engine.group >= work.groups:
        engine.group, engine.round, core.ends_round = 0, engine.round + 1, True
    is_taken = engine.round >= jobs[engine.job].rounds
    if is_taken:
        take(core, jobs, engine)
    return is_taken


@unchecked
def finish(core: Core, jobs: Jobs, engine: EngineState) -> None:
    job = jobs[engine.oldest]
    job.finished = core.changed_at = core.now
    job.reads, job.writes = core.reads, core.writes
    job.activity[WORKING], job.activity[AWAITING_MEMORY] = engine.activity[WORKING], engine.activity[AWAITING_MEMORY]
    engine.oldest, engine.unfinished = job.following, engine.unfinished - 1
