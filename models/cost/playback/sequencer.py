"""A cycle of the sequencer and its program cache."""

from ....hw.core.build import PROGRAM_LINE
from ....hw.core.timeline import NEVER
from ...compiling import unchecked
from .state import NO_JOB, SEQUENCER, Core, Job, Jobs, Sizes, Works, entry, has_finished, has_waited, lateness
from .transfers import has_reply, take_reply, try_ask

UNFILLED = 1 << 62


@unchecked
def sequencer(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    job = jobs[core.job]
    line = job.step // PROGRAM_LINE
    takes_beat = has_reply(core, SEQUENCER)
    is_there = not sizes.program_lines or _fetch(core, sizes, line)
    if is_there and core.now >= core.ready_at and _may_run(core, sizes, jobs, job):
        _run(core, sizes, jobs, works)
    # A cache with one port cannot read the next instruction while it writes a beat.
    if takes_beat and sizes.program_ports == 1 and core.ready_at == core.now + 1:
        core.ready_at += 1


@unchecked
def _run(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    job = jobs[core.job]
    job.dispatched = core.changed_at = core.now
    core.job, core.ready_at = core.job + 1, core.now + (works[job.work].steps if job.engine == SEQUENCER else 1)
    if core.job < len(jobs):
        jumps = jobs[core.job].step != job.step + 1
        core.ready_at += sizes.branch_penalty * jumps
        if jumps or jobs[core.job].step // PROGRAM_LINE != job.step // PROGRAM_LINE:
            core.program.ahead = 0


@unchecked
def _may_run(core: Core, sizes: Sizes, jobs: Jobs, job: Job) -> bool:
    if job.engine == SEQUENCER:
        return has_waited(sizes, jobs, job, core.now)
    has_slot = job.frees_slot == NO_JOB or NEVER < jobs[job.frees_slot].taken < core.now
    return has_slot and has_finished(jobs, job.frees_count, core.now - 1 - lateness(sizes, job.engine))


@unchecked
def _fetch(core: Core, sizes: Sizes, line: int) -> bool:
    """Plays a cycle of the program cache, and says whether it holds the line."""
    cache, slots = core.program, sizes.program_lines - 1
    if has_reply(core, SEQUENCER):
        if entry(core.replies, 0).is_last:
            # Its instructions take as long to be shown as a branch's target does.
            cache.filled[entry(core.replies, 0).row] = core.now + 1 + sizes.branch_penalty
        take_reply(core)
    wanted, is_asking = line + cache.ahead, cache.unasked > 0
    if is_asking:
        cache.unasked -= try_ask(core, sizes, SEQUENCER, cache.slot, cache.unasked == 1)
    # Nothing is fetched ahead until the image has been accepted.
    may_fetch = not is_asking and (not cache.ahead or core.replies.left > 0)
    if cache.lines[wanted & slots] != wanted and cache.filled[wanted & slots] != UNFILLED and may_fetch:
        cache.slot = wanted & slots
        cache.lines[cache.slot], cache.filled[cache.slot] = wanted, UNFILLED
        cache.unasked = (wanted * sizes.line_bytes % sizes.port_bytes + sizes.line_bytes - 1) // sizes.port_bytes + 1
    if cache.lines[wanted & slots] == wanted:
        cache.ahead = min(cache.ahead + 1, sizes.lines_ahead)
    return cache.lines[line & slots] == line and cache.filled[line & slots] <= core.now
