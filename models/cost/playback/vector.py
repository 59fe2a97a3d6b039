"""A cycle of the vector engine."""

from ....hw.core.instructions import Engine
from ...compiling import unchecked
from .state import (
    WORKING,
    Core,
    EngineState,
    Jobs,
    Sizes,
    Works,
    advance,
    entry,
    finish,
    is_due,
    is_valid,
    length,
    pop,
    push,
    row_at,
    try_read,
    try_write,
)
from .work import NO_ROW, PICKS

VECTOR = int(Engine.VECTOR)


@unchecked
def vector(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    """In a result's entry, `count` has a bit for each part of the row that it writes."""
    engine = core.engines[VECTOR]
    writes, result = is_due(engine.results, core.now), entry(engine.results, 0)
    if writes and result.count:
        try_write(core, sizes, result.row)
    if is_valid(core, sizes, jobs, engine):
        _start_beat(core, sizes, jobs, works, engine)
    if writes:
        if result.is_last:
            finish(core, jobs, engine)
        pop(engine.results)


@unchecked
def _start_beat(core: Core, sizes: Sizes, jobs: Jobs, works: Works, engine: EngineState) -> None:
    at, work = engine.job, works[jobs[engine.job].work]
    row, beat = divmod(engine.step, work.per_row)
    beats = work.last_row if row == work.rows - 1 else work.per_row
    surveys = beats // 2 if work.is_slow else 0
    part, unread = beat + 1 if beat < surveys else beat - surveys, 0
    for operand in range(3):
        walk = work.reads[operand]
        if walk.row != NO_ROW and (walk.lane < 0 or engine.step == 0):
            own_part = part if walk.lane < 0 else walk.lane // sizes.lanes
            if _is_early(core, sizes, jobs, works, row_at(walk, row, engine.group, engine.round), own_part):
                return
            unread |= (walk.row != PICKS) << operand
    for operand in range(3):
        is_wanted = (unread & ~core.operands_read) >> operand & 1
        if is_wanted and try_read(core, sizes, row_at(work.reads[operand], row, engine.group, engine.round)):
            core.operands_read |= 1 << operand
    if core.operands_read != unread:
        return

    parts = (-1 if beat == beats - 1 else 1) << part
    if work.result.lane >= 0:
        parts = (engine.step == work.steps - 1) << work.result.lane // sizes.lanes
    written, core.operands_read = row_at(work.result, row, engine.group, engine.round), 0
    engine.activity[WORKING] += 1
    is_last = advance(core, jobs, engine, work)
    push(engine.results, core.now + sizes.vector_write, at, written, parts * (work.result.row != NO_ROW), is_last)


@unchecked
def _is_early(core: Core, sizes: Sizes, jobs: Jobs, works: Works, row: int, part: int) -> bool:
    """Whether a beat on its way has yet to give this part of a row."""
    results, is_early = core.engines[VECTOR].results, False
    for place in range(length(results)):
        result = entry(results, place)
        work = works[jobs[result.job].work]
        if row == PICKS:
            is_early |= work.fills and result.is_last > 0 and core.now < result.due
        elif result.row == row and result.count >> part & 1:
            is_early |= core.now < result.due - sizes.vector_write + work.delay
    return is_early
