"""A cycle of the memory, and of each engine that uses its port. A job's beats and words are spread over its steps."""

from ....hw.core.build import READS_IN_FLIGHT
from ....hw.core.instructions import Engine
from ....hw.core.latencies import COMMANDS_AWAITED, LOAD_QUEUE_BEATS
from ....hw.core.sizes import STORE_QUEUE_DEPTH
from ....hw.formats.blocks import ceil_div
from ...compiling import unchecked
from .state import (
    AWAITING_MEMORY,
    NO_JOB,
    WEIGHTS,
    WORKING,
    Core,
    EngineState,
    Job,
    Jobs,
    Sizes,
    Words,
    Works,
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

LOAD, STORE = int(Engine.LOAD), int(Engine.STORE)


@unchecked
def _random(core: Core, count: int) -> int:
    """Park and Miller's generator. The model has a seed of its own, so a prediction is the same every time."""
    core.random = core.random * 48_271 % 0x7FFF_FFFF
    return core.random * count >> 31


@unchecked
def open_port(core: Core, sizes: Sizes) -> None:
    """Starts a cycle of the port. Its clients then ask in the order of their priority."""
    core.accepts, core.has_replied = not sizes.stall_percent or _random(core, 100) >= sizes.stall_percent, False


@unchecked
def try_ask(core: Core, sizes: Sizes, client: int, row: int, is_last: bool) -> bool:
    """Says whether the memory took a read. The reply's entry has its client in the place of a job."""
    if not core.accepts or length(core.replies) >= READS_IN_FLIGHT:
        return False
    push(core.replies, core.now + sizes.latency + _random(core, sizes.jitter + 1), client, row, 0, is_last)
    core.accepts, core.reads = False, core.reads + 1
    return True


@unchecked
def has_reply(core: Core, client: int) -> bool:
    return not core.has_replied and is_due(core.replies, core.now) and entry(core.replies, 0).job == client


@unchecked
def take_reply(core: Core) -> None:
    core.has_replied = True
    pop(core.replies)


@unchecked
def total(count: int, job: Job, work: Work) -> int:
    """One of the work's totals, without the rounds that were skipped."""
    return count if job.rounds == work.rounds else ceil_div(count * job.rounds, work.rounds)


@unchecked
def _share(count: int, step: int, steps: int, job: Job, work: Work) -> int:
    """How much of `count` is done by the end of a step."""
    whole = total(count, job, work)
    return whole if step + 1 >= total(steps, job, work) else min(whole, (step + 1) * count // steps)


@unchecked
def _ask(core: Core, sizes: Sizes, jobs: Jobs, work: Work, client: int, words: Words, room: int) -> None:
    """Takes a step of the walk that asks for beats, if there is `room` for its words."""
    engine, job = core.engines[client], jobs[core.engines[client].job]
    step = engine.step
    claims = min(total(work.words, job, work), (step * work.bursts // work.asking + 1) * work.burst_words)
    if engine.unfinished >= COMMANDS_AWAITED or (work.fills and claims - words.own_claimed > room):
        return
    if client == WEIGHTS and work.is_slow:
        # A strip's last beat is its own, so it does not wait for room for the next strip.
        beats = min(total(work.beats, job, work), ceil_div((step + 1) * work.beats, work.asking))
    else:
        beats = _share(work.beats, step, work.asking, job, work)
    if engine.asked < beats:
        if not try_ask(core, sizes, client, NO_ROW, False):
            return
        postpone(core.replies, length(core.replies) - 1, sizes.read_request)
        engine.asked += 1
    words.claimed += (claims - words.own_claimed) * work.fills
    words.own_claimed, engine.step = claims, step + 1
    if engine.step >= total(work.asking, job, work) and engine.asked == beats:
        words.own_claimed = 0
        take(core, jobs, engine)


@unchecked
def _is_awaited(engine: EngineState, at: int) -> bool:
    """Whether the engine has begun to ask for a job's beats."""
    return at != NO_JOB and (at != engine.job or engine.step > 0)


@unchecked
def _use(engine: EngineState, job: Job, work: Work, words: Words, leaves: bool) -> tuple[int, bool]:
    """Takes a step of the walk that uses beats. Gives the words that it completes, and whether it ends the job."""
    engine.used += leaves
    engine.activity[WORKING] += 1
    is_last = engine.later_step + 1 >= total(work.steps, job, work) and engine.used >= total(work.beats, job, work)
    bursts = (engine.later_step + 1) * work.bursts // work.steps
    whole = total(work.words, job, work)
    arrived = whole if is_last else min(whole, bursts * work.burst_words)
    fresh, words.own_arrived = arrived - words.own_arrived, 0 if is_last else arrived
    engine.later_step, engine.used = (0, 0) if is_last else (engine.later_step + 1, engine.used)
    return fresh, is_last


@unchecked
def _meets_read(core: Core, sizes: Sizes, word: int) -> bool:
    """Whether the array reads the single-port bank that this word is to be written into."""
    is_read = sizes.shared_weight_banks > 0 and core.weights_read_at == core.now
    return is_read and not (word - core.weights_read) & sizes.shared_weight_banks - 1


@unchecked
def weights(core: Core, sizes: Sizes, jobs: Jobs, works: Works, released: int) -> None:
    """`released` is the ring's total before this cycle. A result's entry counts the words that have come."""
    engine, ring = core.engines[WEIGHTS], core.ring
    if is_valid(core, sizes, jobs, engine):
        work = works[jobs[engine.job].work]
        _ask(core, sizes, jobs, work, WEIGHTS, ring, sizes.ring_words + released - ring.claimed)
    # The walk that uses beats goes on to the next job while the last words of this one turn the corner.
    at = engine.oldest
    for place in range(length(engine.results)):
        at = jobs[at].following if entry(engine.results, place).is_last else at
    if _is_awaited(engine, at):
        job, work = jobs[at], works[jobs[at].work]
        if not has_reply(core, WEIGHTS):
            engine.activity[AWAITING_MEMORY] += 1
        elif not _meets_read(core, sizes, ring.arrived if work.fills else ring.own_arrived):
            leaves = engine.used < _share(work.beats, engine.later_step, work.steps, job, work)
            fresh, is_last = _use(engine, job, work, ring, leaves)
            if leaves:
                take_reply(core)
            if fresh or is_last:
                push(engine.results, core.now + work.delay, at, NO_ROW, fresh * work.fills, is_last)
    if is_due(engine.results, core.now):
        ring.arrived += entry(engine.results, 0).count
        if entry(engine.results, 0).is_last:
            finish(core, jobs, engine)
        pop(engine.results)


@unchecked
def load(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    engine, states = core.engines[LOAD], core.states
    if is_valid(core, sizes, jobs, engine):
        at, work, reads = engine.job, works[jobs[engine.job].work], core.reads
        asks = engine.asked < _share(work.beats, engine.step, work.asking, jobs[at], work)
        if not (asks and (work.is_slow or core.slow_loads) and core.unused_beats >= LOAD_QUEUE_BEATS):
            _ask(core, sizes, jobs, work, LOAD, states, sizes.state_queue_words + states.released - states.claimed)
        core.unused_beats += core.reads - reads
        core.slow_loads += work.is_slow and engine.job != at
    if _is_awaited(engine, engine.oldest):
        _use_loaded(core, sizes, jobs, works[jobs[engine.oldest].work], engine)


@unchecked
def _use_loaded(core: Core, sizes: Sizes, jobs: Jobs, work: Work, engine: EngineState) -> None:
    job, queue, step = jobs[engine.oldest], core.load_beats, engine.later_step
    leaves = engine.used < _share(work.beats, step, work.steps, job, work)
    is_direct = leaves and not length(queue)
    has_beat = has_reply(core, LOAD) if is_direct else is_due(queue, core.now)
    if not is_direct and has_reply(core, LOAD) and length(queue) <= LOAD_QUEUE_BEATS:
        push(queue, core.now + sizes.load_queue, engine.oldest, NO_ROW, 0, False)
        take_reply(core)
    engine.activity[AWAITING_MEMORY] += not has_beat
    row = row_at(work.result, step % work.rows, step // work.per_row, 0)
    if not has_beat or (work.result.row != NO_ROW and not try_write(core, sizes, row)):
        return
    if is_direct:
        take_reply(core)
    elif leaves:
        pop(queue)
    core.unused_beats -= leaves
    fresh, is_last = _use(engine, job, work, core.states, leaves)
    for _ in range(fresh):
        push(core.states_in, core.now + sizes.load_queue, engine.oldest, NO_ROW, 0, False)
    if is_last:
        core.slow_loads -= work.is_slow
        finish(core, jobs, engine)
        job.finished += sizes.load_write


@unchecked
def store(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    """The engine counts the job's beats as `asked`, and its state words as `used`."""
    engine = core.engines[STORE]
    if is_valid(core, sizes, jobs, engine) and length(engine.results) < STORE_QUEUE_DEPTH:
        _pack(core, sizes, jobs, works[jobs[engine.job].work], engine)
    if core.accepts and is_due(engine.results, core.now):
        core.accepts, core.writes = False, core.writes + 1
        if entry(engine.results, 0).is_last:
            finish(core, jobs, engine)
        pop(engine.results)


@unchecked
def _pack(core: Core, sizes: Sizes, jobs: Jobs, work: Work, engine: EngineState) -> None:
    at, job, step = engine.job, jobs[engine.job], engine.step
    words = total(work.words, job, work)
    if engine.used < words and not is_due(core.states_out, core.now):
        return
    if work.result.row != NO_ROW and not try_read(core, sizes, row_at(work.result, 0, step // work.per_row, 0)):
        return
    if engine.used < _share(work.words, step, work.steps, job, work):
        engine.used += 1
        pop(core.states_out)
    engine.step += 1
    engine.activity[WORKING] += 1
    beats = _share(work.beats, step, work.steps, job, work)
    is_last = engine.step >= total(work.steps, job, work) and engine.used == words and engine.asked + 1 >= beats
    if engine.asked < beats or is_last:
        engine.asked += 1
        push(engine.results, core.now + sizes.store_write, at, NO_ROW, 0, is_last)
    if is_last:
        engine.used = 0
        take(core, jobs, engine)
