"""Skips the middle of long commands at the pace that their engines have kept, so that large models play quickly."""

from dataclasses import dataclass
from typing import Annotated

from ...compiling import unchecked
from .engines import KDA, MATRIX
from .state import AWAITING_MEMORY, ENGINES, NO_JOB, WORKING, Core, Job, Jobs, Sizes, Works, entry, length, postpone
from .transfers import STORE, total
from .work import Work

# A pace is measured over so many cycles in which no job began or ended, and then over twice as many each time.
_SHORTEST_WATCH = 1024
# The memory's delays are random, so one watch stands for at most this many more.
_MOST_WATCHES = 128
# A head's state uses the port in bursts, so a watch must span several heads to see what the other engines are left.
_FEWEST_HEADS = 4
# A skip would keep the ring's lead, so a longer one than so many words must be played while the array uses it up.
_LONGEST_LEAD, _CATCHING_UP = 256, 1.05


@dataclass
class Watch:
    """A measurement of the engines' paces. It lasts at least so many `cycles`, and has where each engine began."""

    since: int
    cycles: int
    working: Annotated[list[int], ENGINES]
    awaiting: Annotated[list[int], ENGINES]
    rounds: Annotated[list[float], ENGINES]
    paces: Annotated[list[float], ENGINES]


@unchecked
def _rounds_done(core: Core, jobs: Jobs, works: Works, at: int) -> float:
    engine = core.engines[at]
    if engine.job == NO_JOB:
        return 0.0
    work = works[jobs[engine.job].work]
    if at <= STORE:
        return engine.step * work.rounds / work.asking
    return engine.round + (engine.group + engine.step / max(1, work.steps)) / max(1, work.groups)


@unchecked
def _progress(core: Core, sizes: Sizes, jobs: Jobs, works: Works, at: int) -> float:
    """The rounds that an engine has done. The KDA engine gathers ahead of its unit, so the unit's own count."""
    engine, passes = core.engines[at], core.passes
    if at != KDA:
        return _rounds_done(core, jobs, works, at)
    if engine.job == NO_JOB or (length(passes) > 0 and entry(passes, 0).job != engine.job):
        return 0.0
    tokens = engine.group - length(passes) + passes.done / sizes.head_words
    return engine.round + tokens / works[jobs[engine.job].work].groups


@unchecked
def keep_watch(core: Core, sizes: Sizes, jobs: Jobs, works: Works, watch: Watch) -> None:
    """Runs at the end of a round, since a pace varies within one, and in the first cycles after a change."""
    if watch.since <= core.changed_at:
        if core.now - core.changed_at >= _SHORTEST_WATCH // 4:
            _begin_watch(core, sizes, jobs, works, watch, _SHORTEST_WATCH)
    elif core.now - watch.since >= watch.cycles:
        _skip(core, sizes, jobs, works, watch)
        _begin_watch(core, sizes, jobs, works, watch, 2 * watch.cycles)


@unchecked
def _begin_watch(core: Core, sizes: Sizes, jobs: Jobs, works: Works, watch: Watch, cycles: int) -> None:
    watch.since, watch.cycles = core.now, cycles
    for at in range(ENGINES):
        activity = core.engines[at].activity
        watch.working[at], watch.awaiting[at] = activity[WORKING], activity[AWAITING_MEMORY]
        watch.rounds[at] = _progress(core, sizes, jobs, works, at)


@unchecked
def _served(core: Core, jobs: Jobs, at: int) -> int:
    return NO_JOB if core.engines[at].job == NO_JOB else jobs[core.engines[at].job].serves


@unchecked
def _skip(core: Core, sizes: Sizes, jobs: Jobs, works: Works, watch: Watch) -> None:
    """Jobs that serve the same one lose the same rounds, at the pace of the slowest."""
    for at in range(ENGINES):
        watch.rounds[at] = _progress(core, sizes, jobs, works, at) - watch.rounds[at]
    if 0 < watch.rounds[KDA] < _FEWEST_HEADS:
        return
    # Time is skipped in watches, up to a whole round of the job that is nearest to its end.
    watches, leader = 1e18, NO_JOB
    for at in range(ENGINES):
        engine, served, members = core.engines[at], _served(core, jobs, at), 0
        watch.paces[at] = watch.rounds[at]
        for other in range(ENGINES):
            if served != NO_JOB and _served(core, jobs, other) == served:
                watch.paces[at], members = min(watch.paces[at], watch.rounds[other]), members + 1
        if watch.rounds[at] or engine.activity[WORKING] != watch.working[at]:
            if not watch.paces[at] or members != jobs[served].members:
                return
            spare = int(jobs[engine.job].rounds - _rounds_done(core, jobs, works, at)) - 1
            spare = min(spare, int(_MOST_WATCHES * watch.paces[at]) + 1)
            if spare / watch.paces[at] < watches:
                watches, leader = spare / watch.paces[at], at
    catches_up = watch.rounds[MATRIX] > _CATCHING_UP * watch.paces[MATRIX]
    if leader == NO_JOB or watches < 1 or (catches_up and core.ring.arrived - core.ring.released > _LONGEST_LEAD):
        return

    for at in range(ENGINES):
        engine = core.engines[at]
        if watch.paces[at]:
            _shorten(core, jobs[engine.job], works[jobs[engine.job].work], int(watch.paces[at] * watches + 1e-6))
        # An engine that was quicker than its partners lived on a buffer's lead, and must now wait for them.
        worked = (engine.activity[WORKING] - watch.working[at]) * watches
        waited = worked * (1 - watch.paces[at] / watch.rounds[at]) if watch.paces[at] else 0.0
        engine.activity[WORKING] += round(worked - waited)
        awaited = (engine.activity[AWAITING_MEMORY] - watch.awaiting[at]) * watches
        engine.activity[AWAITING_MEMORY] += round(awaited + waited * (at > STORE))
    _pass_time(core, round((core.now - watch.since) * watches))


@unchecked
def _shorten(core: Core, job: Job, work: Work, rounds: int) -> None:
    beats = total(work.beats, job, work)
    job.rounds -= rounds
    if job.engine == STORE:
        core.writes += beats - total(work.beats, job, work)
    else:
        core.reads += beats - total(work.beats, job, work)


@unchecked
def _pass_time(core: Core, cycles: int) -> None:
    core.now, core.pass_free_at = core.now + cycles, core.pass_free_at + cycles
    for at in range(ENGINES):
        postpone(core.engines[at].results, 0, cycles)
    for queue in (core.passes, core.states_in, core.states_out, core.replies, core.load_beats):
        postpone(queue, 0, cycles)
