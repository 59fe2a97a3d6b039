"""A cycle of each engine that is built around a unit."""

from ....hw.core.instructions import Engine
from ....hw.core.sizes import STORE_QUEUE_DEPTH, WAITING_PASSES
from ...compiling import unchecked
from .state import (
    AWAITING_MEMORY,
    LONGEST_QUEUE,
    WORKING,
    Core,
    EngineState,
    Jobs,
    Queue,
    Sizes,
    Works,
    advance,
    entry,
    finish,
    is_due,
    is_valid,
    length,
    pop,
    postpone,
    push,
    row_at,
    take,
    try_read,
    try_write,
)
from .work import NO_ROW, Work

MATRIX, KDA, ATTNRES = (int(Engine[name]) for name in ("MATRIX", "KDA", "ATTNRES"))
# What a pass of a head through the KDA unit does with the state queues.
_DRAINS, _FILLS = 1, 2


@unchecked
def result_row(at: int, results: Queue, work: Work) -> int:
    """The row of the scratchpad that an engine writes next."""
    first, done, walk = entry(results, 0).row, results.done, work.result
    if at == MATRIX:
        return first + done % work.rows * walk.inner + done // work.rows * walk.middle
    return first + (done // work.per_row if at == ATTNRES else done) * walk.inner


@unchecked
def _write_result(core: Core, sizes: Sizes, jobs: Jobs, works: Works, at: int) -> bool:
    """Makes the next of the oldest result's `count` writes, and says whether its bank was free."""
    engine = core.engines[at]
    results, result = engine.results, entry(engine.results, 0)
    if result.count and not try_write(core, sizes, result_row(at, results, works[jobs[result.job].work])):
        return False
    results.done += 1
    if results.done >= result.count:
        if result.is_last:
            finish(core, jobs, engine)
        pop(results)
    return True


@unchecked
def _stalls(results: Queue, now: int) -> bool:
    """A unit stalls when a result comes while the one before it is still being written."""
    is_held = length(results) > 1 and entry(results, 1).due <= now
    if is_held:
        postpone(results, 1, 1)
    return is_held


@unchecked
def matrix(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    engine, ring = core.engines[MATRIX], core.ring
    is_held = _stalls(engine.results, core.now)
    if is_due(engine.results, core.now):
        _write_result(core, sizes, jobs, works, MATRIX)
    if not is_valid(core, sizes, jobs, engine) or is_held:
        return

    at, work = engine.job, works[jobs[engine.job].work]
    releases = engine.group == work.groups - 1
    if work.drains and ring.released + (0 if releases else engine.step) >= ring.arrived:
        engine.activity[AWAITING_MEMORY] += 1
        return
    if work.is_buffered:
        first_word = ring.released - engine.step * releases if work.drains else engine.round * work.steps
        core.weights_read_at, core.weights_read = core.now, first_word + engine.step
    ring.released += work.drains and releases
    engine.activity[WORKING] += 1
    ends_sum, first = engine.step == work.steps - 1, engine.group * sizes.batch
    row = row_at(work.result, engine.round // work.per_row * work.rows, first, 0) if ends_sum else 0
    is_last = advance(core, jobs, engine, work)
    if ends_sum:
        push(
            engine.results, core.now + work.delay, at, row, min(sizes.batch, work.vectors - first) * work.rows, is_last
        )


@unchecked
def kda(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    """In a pass's entry, `count` has the bits `_DRAINS` and `_FILLS`."""
    engine = core.engines[KDA]
    is_held = _stalls(engine.results, core.now)
    if is_due(engine.results, core.now):
        _write_result(core, sizes, jobs, works, KDA)
    is_working = not is_held and is_due(core.passes, core.now) and _move_state(core, sizes, jobs, works)
    if is_valid(core, sizes, jobs, engine):
        is_working |= _gather(core, sizes, jobs, works[jobs[engine.job].work], engine)
    engine.activity[WORKING] += is_working


@unchecked
def _gather(core: Core, sizes: Sizes, jobs: Jobs, work: Work, engine: EngineState) -> bool:
    """Reads the next row of a token's inputs, and says whether it did."""
    at, head, token, sends = engine.job, engine.round, engine.group, engine.step >= work.steps - 1
    if sends and length(core.passes) >= WAITING_PASSES:
        return False
    if work.steps:
        vector, row = divmod(engine.step * 4 * work.rows // (work.steps - 1), work.rows)
        if not try_read(core, sizes, row_at(work.reads[vector], row, token, head)):
            return False
    is_last = advance(core, jobs, engine, work)
    if sends:
        moves = _DRAINS * (work.drains and token == 0) + _FILLS * (work.fills and token == work.groups - 1)
        push(core.passes, core.now + work.delay, at, row_at(work.result, 0, token, head), moves, is_last)
    return work.steps > 0


@unchecked
def _move_state(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> bool:
    """Takes the next word of state through the unit, and says whether it did."""
    engine, passes, now = core.engines[KDA], core.passes, core.now
    current = entry(passes, 0)
    work = works[jobs[current.job].work]
    delay = sizes.state_latency if work.steps else 0
    # More words than the model's queue holds may be inside the unit. They then come out sooner, at the same rate.
    word_delay = min(delay, LONGEST_QUEUE - STORE_QUEUE_DEPTH)
    if not passes.done and now < core.pass_free_at:
        return False
    if (current.count & _DRAINS and not is_due(core.states_in, now)) or (
        current.count & _FILLS and length(core.states_out) >= STORE_QUEUE_DEPTH + word_delay
    ):
        engine.activity[AWAITING_MEMORY] += 1
        return False
    if current.count & _DRAINS:
        pop(core.states_in)
        core.states.released += 1
    if current.count & _FILLS:
        push(core.states_out, now + word_delay + 1, current.job, NO_ROW, 0, False)
    if not passes.done:
        core.pass_free_at = now + delay + 2
    passes.done += 1
    if passes.done == sizes.head_words:
        due = now + 1 + sizes.kda_write + (sizes.kda_latency - sizes.head_words if work.steps else 0)
        push(engine.results, due, current.job, current.row, work.rows if work.steps else 0, current.is_last)
        pop(passes)
    return True


@unchecked
def attnres(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    engine, is_working = core.engines[ATTNRES], False
    if is_due(engine.results, core.now):
        is_working = entry(engine.results, 0).count > 0
        if not _write_result(core, sizes, jobs, works, ATTNRES):
            # The unit gives a result as it works it out, so it waits with the write.
            postpone(engine.results, 1, 1)
            is_valid(core, sizes, jobs, engine)
            return
    if is_valid(core, sizes, jobs, engine):
        is_working |= _read_source(core, sizes, jobs, works[jobs[engine.job].work], engine)
    engine.activity[WORKING] += is_working


@unchecked
def _read_source(core: Core, sizes: Sizes, jobs: Jobs, work: Work, engine: EngineState) -> bool:
    """The engine counts the beats of the query as `asked`. Says whether it read a row."""
    at, token, is_query = engine.job, engine.round, engine.asked < work.opening
    beat = engine.asked if is_query else engine.step
    if not try_read(core, sizes, row_at(work.reads[1 - is_query], beat // work.per_row, engine.group, token)):
        return False
    ends_mix = beat == work.steps - 1 and engine.group + (not is_query) == work.groups
    is_last = ends_mix and is_query
    engine.asked += is_query
    if is_last:
        take(core, jobs, engine)
    elif not is_query:
        is_last = advance(core, jobs, engine, work)
    if ends_mix:
        row = row_at(work.result, 0, 0, token)
        push(engine.results, core.now + work.delay, at, row, work.steps * work.fills, is_last)
    return True
