"""Plays a program's instructions through the core, a cycle at a time, with no values."""

from typing import Any, NamedTuple

import numpy as np

from ....hw.core.build import PROGRAM_LINE, Build, program_lines_ahead, state_queue_words
from ....hw.core.instructions import COMPUTING, Engine, Space
from ....hw.core.latencies import MemoryTiming
from ....hw.core.sizes import weight_banks
from ....hw.core.timeline import TIMELINE
from ...compiling import compiled
from .bypass import foresee_finishes
from .engines import attnres, kda, matrix
from .jobs import tables
from .sequencer import sequencer
from .skipping import Watch, keep_watch
from .state import ENGINES, NO_JOB, SEQUENCER, WORKING, Core, Jobs, Sizes, Works, dtype_of
from .transfers import load, open_port, store, weights
from .vector import vector
from .walk import Trace

# A core that does nothing for so many cycles never will.
_PATIENCE = 1 << 16


class Played(NamedTuple):
    """`reads` and `writes` are beats of the port, and `beats` those of each command in the `timeline`."""

    cycles: int
    reads: int
    writes: int
    timeline: np.ndarray
    beats: np.ndarray


def play(build: Build, trace: Trace, memory: MemoryTiming, *, skips: bool = True) -> Played:
    """Times a trace. Without `skips`, it plays every cycle of even the longest command."""
    jobs, works = tables(build, trace)
    cores: Any = np.zeros(1, dtype_of(Core))
    cores["now"], cores["ready_at"], cores["random"], cores["program"]["lines"] = 1, 1, 1, -1
    engines = jobs["engine"].copy()
    firsts = [next(iter(np.flatnonzero(engines == engine)), NO_JOB) for engine in Engine]
    cores["engines"]["job"] = cores["engines"]["oldest"] = firsts
    watches: Any = np.zeros(1, dtype_of(Watch))
    if not _play(cores, _sizes(build, memory), jobs, works, watches, skips):
        raise RuntimeError(f"the program waits for ever at instruction {jobs['step'][cores['job'][0]]}")
    commands = np.flatnonzero(engines != SEQUENCER)
    timeline = np.zeros(len(commands), TIMELINE)
    for name in set(TIMELINE.names or ()) & set(jobs.dtype.names or ()):
        timeline[name] = jobs[name].take(commands, axis=0)
    beats = works["beats"][jobs["work"][commands]]
    return Played(cores["now"].item(), cores["reads"].item(), cores["writes"].item(), timeline, beats)


def _sizes(build: Build, memory: MemoryTiming) -> Sizes:
    latencies = build.latencies
    unit = build.kda
    return Sizes(
        banks=build.banks,
        scratch_ports=build.scratch_ports,
        lanes=build.vector_lanes,
        batch=build.mac.batch,
        ring_words=build.ring_words,
        shared_weight_banks=weight_banks(build.ring_words, build.kept_words, 1) * (build.memory_ports == 1),
        port_bytes=build.port_bytes,
        line_bytes=PROGRAM_LINE * build.instruction_bytes,
        program_lines=build.program_lines,
        lines_ahead=program_lines_ahead(build.program_lines),
        program_ports=build.memory_ports,
        state_queue_words=state_queue_words(build.port_bytes, build.word_bytes(Space.STATE)) if unit else 0,
        head_words=unit.words_per_head if unit else 0,
        state_latency=unit.state_latency if unit else 0,
        kda_latency=unit.latency if unit else 0,
        bypassed=sum(1 << engine for engine in COMPUTING) * latencies.bypasses,
        branch_penalty=latencies.taken_branch - latencies.scalar,
        **{name: cycles for name, cycles in vars(latencies).items() if name in Sizes._fields},
        **vars(memory),
    )


@compiled
def _play(cores: list[Core], sizes: Sizes, jobs: Jobs, works: Works, watches: list[Watch], skips: bool) -> bool:
    """Says whether the program ended. Engines take their turns as the banks and the port rank them."""
    core, watch, worked = cores[0], watches[0], 0
    while core.job < len(jobs):
        for bank in range(sizes.banks):
            core.read_rows[bank] = -1
        core.writing, core.ends_round, released = 0, False, core.ring.released
        open_port(core, sizes)
        if sizes.bypassed:
            foresee_finishes(core, sizes, jobs, works)
        vector(core, sizes, jobs, works)
        matrix(core, sizes, jobs, works)
        kda(core, sizes, jobs, works)
        attnres(core, sizes, jobs, works)
        sequencer(core, sizes, jobs, works)
        load(core, sizes, jobs, works)
        store(core, sizes, jobs, works)
        weights(core, sizes, jobs, works, released)
        core.now += 1
        if skips and core.ends_round:
            keep_watch(core, sizes, jobs, works, watch)
        if not core.now & _PATIENCE - 1:
            earlier, worked = worked, 0
            for at in range(ENGINES):
                worked += core.engines[at].activity[WORKING]
            if worked == earlier and core.changed_at < core.now - _PATIENCE:
                return False
    return True
