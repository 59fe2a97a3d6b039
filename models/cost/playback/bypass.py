"""A core whose computing engines start in the very cycle in which what they wait for finishes."""

from ...compiling import unchecked
from .engines import ATTNRES, KDA, MATRIX, result_row
from .state import Core, Jobs, Sizes, Works, entry, is_due, try_write
from .vector import VECTOR


@unchecked
def foresee_finishes(core: Core, sizes: Sizes, jobs: Jobs, works: Works) -> None:
    """Marks the jobs whose last writes will have their banks in this cycle, before any engine takes its turn."""
    for at in (VECTOR, MATRIX, KDA, ATTNRES):
        engine = core.engines[at]
        if is_due(engine.results, core.now):
            result = entry(engine.results, 0)
            row = result.row if at == VECTOR else result_row(at, engine.results, works[jobs[result.job].work])
            is_written = not result.count or try_write(core, sizes, row)
            if is_written and result.is_last and (at == VECTOR or engine.results.done + 1 >= result.count):
                jobs[engine.oldest].finished = core.now
    core.writing = 0
