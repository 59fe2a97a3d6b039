"""Runs a whole core under Verilator."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...hw.core.instructions import Engine
from ...hw.core.timeline import NEVER, TIMELINE
from ...inputs.errors import ToolError
from ...models.exact.core.storage import Segments, sparse_memory
from ...toolchain.cache import scratch_folder
from ...toolchain.dialogue import Dialogue, converse
from ..chip.memory import MemoryTiming
from .simulator import Simulator

# A chip has hung if for this many cycles it moves no beat, and no engine works or finishes a command.
PATIENCE = 20_000


class Write(NamedTuple):
    """A beat that changed a watched range from `address` on, and the port's beats up to then."""

    cycle: int
    address: int
    reads: int
    writes: int


@dataclass(frozen=True)
class Simulated:
    """One run. Cycle 0 is the first after the start command, and the last is that of the answer.

    `memory` is the chip's own, not a copy. `activity` has each engine's cycles in each `Activity`. `timeline` has a
    `TIMELINE` record for each command in the order of dispatch, if it was asked for.
    """

    memory: np.ndarray
    answer: int
    cycles: int
    reads: int
    writes: int
    watched: tuple[Write, ...]
    activity: dict[Engine, tuple[int, ...]]
    timeline: np.ndarray


class SimulationError(ToolError):
    """The chip hung, or broke a rule of its ports. `run` has what happened up to then."""

    def __init__(self, message: str, run: Simulated) -> None:
        super().__init__(message)
        self.run = run


class LiveCore:
    """A core that stays powered from run to run. Between runs, the host may change its `memory`."""

    def __init__(self, harness: Dialogue, folder: Path, memory: np.ndarray, segments: Sequence[range]) -> None:
        self.memory, self._harness, self._folder, self._segments = memory, harness, folder, segments

    def run(
        self,
        *,
        watch: Sequence[range] = (),
        on_write: Callable[[Write], Sequence[range] | None] = lambda _: None,
        timeline: bool = False,
        checksums: bool = False,
        most_cycles: int = 1 << 62,
    ) -> Simulated:
        """Gives a start command and waits for the answer.

        The clock stands still while `on_write` hears of a watched write. It may return other ranges to watch.
        With `checksums`, the timeline has one of each command's writes to the scratchpad.
        """
        options = f"{most_cycles} {timeline or checksums:d} {checksums:d}"
        self._harness.say(f"{options} {_listed(self._segments)} {_listed(watch)}")
        watched = []
        while isinstance(reply := json.loads(self._harness.hear()), list):
            watched.append(Write(*reply))
            watch = watch if (others := on_write(watched[-1])) is None else others
            self._harness.say(_listed(watch))
        commands = np.fromfile(self._folder / "timeline", TIMELINE) if timeline or checksums else np.zeros(0, TIMELINE)
        run = Simulated(
            self.memory,
            **{name: reply[name] for name in ("answer", "cycles", "reads", "writes")},
            watched=tuple(watched),
            activity={Engine(engine): tuple(cycles) for engine, _, *cycles in reply["engines"]},
            timeline=commands[np.argsort(commands["dispatched"])],
        )
        if reply["failure"]:
            raise SimulationError(_described(reply), run)
        return run


def _listed(ranges: Sequence[range]) -> str:
    return " ".join([str(len(ranges)), *(f"{each.start} {each.stop}" for each in ranges)])


def _described(reply: dict[str, Any]) -> str:
    places = [f"the sequencer was at step {reply['step']}"]
    places += [f"{Engine(engine).name.lower()} at {step}" for engine, step, *_ in reply["engines"] if step != NEVER]
    return f"in cycle {reply['cycles']:,} of the simulation, {reply['failure']}; {', '.join(places)}"


@contextmanager
def powered(simulator: Simulator, segments: Segments, timing: MemoryTiming, seed: int = 0) -> Iterator[LiveCore]:
    """The chip may use no byte outside the segments. The seed decides the power-up state and the memory's delays."""
    extents = sorted((start + len(np.frombuffer(each, np.uint8)), start) for start, each in segments.items())
    with scratch_folder() as folder, tempfile.TemporaryFile() as file:
        memory = sparse_memory(segments, file)
        command = [simulator.program, *map(str, (*astuple(timing), seed, PATIENCE, file.fileno()))]
        with converse("the chip's simulation", command, folder, descriptors=[file.fileno()]) as harness:
            yield LiveCore(harness, folder, memory, [range(start, stop) for stop, start in extents])


def simulate(
    simulator: Simulator, segments: Segments, timing: MemoryTiming, seed: int = 0, **options: Any
) -> Simulated:
    """One run from power-up. The options are those of `LiveCore.run`."""
    with powered(simulator, segments, timing, seed) as core:
        return core.run(**options)
