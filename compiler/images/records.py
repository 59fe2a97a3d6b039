"""The records in which a host tells a checkpoint's program what each step is to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...hw.core.instructions import ELEMENT_BYTES

# The arena starts with the status word and the count of saturations, and the records follow them.
SATURATIONS, FIRST_RECORD = ELEMENT_BYTES, 2 * ELEMENT_BYTES
STEP_WORDS = ("mode", "tokens", "runs", "logs")
PAGE_WORDS = ("source", "sink", "cache", "logits", "log")
FLAG_WORDS = ("feeds", "arrives", "leaves")
RUN_WORDS = ("first", "count", "position", "slot", "capacity", "written", "logged", *FLAG_WORDS, *PAGE_WORDS)
# A cache's capacity is a multiple of this, so that each of its arrays starts on a whole word.
CAPACITY_STEP = 4


class Mode(IntEnum):
    """A replay takes only the recurrent state through tokens whose inputs to it are in the log.

    The last three decode nothing. At a `STOP`, if a run's ids include its slot's latest argmax, all the record's runs
    leave and the program ends. At a `WAIT`, the chip reads the mode until the host has changed it to `PASS`. The runs
    of a `PASS` only arrive or leave.
    """

    END = 0
    STEP = 1
    REPLAY = 2
    STOP = 3
    WAIT = 4
    PASS = 5


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """Tokens of the host's `sequence`, from `position` on. If it `feeds`, the first is the latest argmax of its `slot`.

    The state is read from `source` and written to `sink`. A chip that keeps it reads it only if the sequence
    `arrives`, and writes it only if it `leaves`. The first token has row `written` of the `logits`, and entry `logged`
    of the `log`. All five addresses count from the arena, and lie on pages.
    """

    sequence: int
    tokens: tuple[int, ...]
    position: int
    slot: int
    capacity: int
    written: int
    logged: int = 0
    feeds: bool = False
    arrives: bool = False
    leaves: bool = False
    source: int
    sink: int
    cache: int
    logits: int
    log: int = 0


@dataclass(frozen=True)
class StepRecord:
    """With `logs`, a step also writes what a replay of it needs. Only the host cares whether it `is_generated`."""

    runs: tuple[RunRecord, ...]
    mode: Mode = Mode.STEP
    logs: bool = False
    is_generated: bool = False

    @property
    def tokens(self) -> int:
        return sum(len(run.tokens) for run in self.runs)


@dataclass(frozen=True)
class RecordFormat:
    """A record is 32-bit words: `STEP_WORDS`, the ids of the step's tokens, and each of `RUN_WORDS` for every run.

    Addresses are given in pages. Records lie end to end, and the one after the last has only the mode `END`.
    """

    tokens: int
    runs: int
    page_bytes: int

    first_id = len(STEP_WORDS)

    @property
    def first_run(self) -> int:
        return self.first_id + self.tokens

    @property
    def words(self) -> int:
        return self.first_run + self.runs * len(RUN_WORDS)

    def pack(self, steps: list[StepRecord]) -> bytes:
        records = np.zeros((len(steps) + 1, self.words), "<u4")
        for record, step in zip(records, steps, strict=False):
            record[: self.first_id], first = (step.mode, step.tokens, len(step.runs), step.logs), 0
            for words, run in zip(record[self.first_run :].reshape(-1, self.runs).T, step.runs, strict=False):
                count = len(run.tokens)
                given = vars(run) | {name: getattr(run, name) // self.page_bytes for name in PAGE_WORDS}
                words[:] = [(given | {"first": first, "count": count})[name] for name in RUN_WORDS]
                record[self.first_id + first :][:count], first = run.tokens, first + count
        return records.tobytes()

    def runs_in(self, content: bytes) -> Iterator[tuple[dict[str, int], tuple[int, ...]]]:
        """The words and the ids of each run of the steps with which `content` starts."""
        size = ELEMENT_BYTES * self.words
        for record in np.frombuffer(content[: len(content) // size * size], "<u4").reshape(-1, self.words):
            if record[0] == Mode.END:
                return
            if record[0] != Mode.STEP:
                continue
            for words in record[self.first_run :].reshape(-1, self.runs).T[: record[STEP_WORDS.index("runs")]].tolist():
                run = dict[str, int](zip(RUN_WORDS, words, strict=True))
                yield run, tuple(record[self.first_id + run["first"] :][: run["count"]].tolist())
