"""The outer loop of a checkpoint's program, which reads the host's records and does what each one asks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

from ...hw.core.chip import DONE_RESPONSE, STATUS_BAD_TOKEN, STATUS_DONE, STATUS_END_TOKEN, ChipParams
from ...hw.core.instructions import ELEMENT_BYTES, Load, Op, Space
from ..expressions import ONE, ZERO, Expression, Variable, of, table
from ..program import TABLE, Code, Fence, below, equal
from .image import CONTEXTS, STORE_ARGMAX, STORE_STATUS, STORE_WORD, Image, Run, Sections
from .records import FIRST_RECORD, PAGE_WORDS, RUN_WORDS, SATURATIONS, STEP_WORDS, Mode, RecordFormat

_ARENA = {"offset": Image.arena.span()}
_MODE = table(STEP_WORDS.index("mode"))


class RecordLoop:
    """The table holds the current record, and then each slot's latest argmax.

    A token's logits take `logits_bytes`, and its entry in the log takes `log_bytes`.
    """

    def __init__(
        self, params: ChipParams, records: RecordFormat, vocabulary: int, *, logits_bytes: int, log_bytes: int
    ) -> None:
        self._params, self._records, self._vocabulary = params, records, vocabulary
        self._logits_bytes, self._log_bytes = logits_bytes, log_bytes
        self._tokens, self._record = Variable("tokens", params.step_tokens), Variable("record")
        self.step_tokens = ONE if params.step_tokens == 1 else of(self._tokens)
        self.table_entries = records.words + params.step_sequences

    def id_of(self, token: Expression) -> Expression:
        return table(token + self._records.first_id)

    @contextmanager
    def each_run(self, code: Code) -> Iterator[Run]:
        with self._each_run_and_words(code) as (run, _):
            yield run

    def write(self, code: Code, sections: Sections) -> None:
        """Writes the whole program."""
        self._read_record(code, ZERO)
        code.add(*sections.setup)
        with code.when(~equal(_MODE, Mode.END)), code.repeat_while(~equal(_MODE, Mode.END)):
            self._open_step(code, sections)
            with code.when(equal(_MODE, Mode.STEP)) as otherwise:
                code.add(*sections.step, Fence())
                self._store_argmaxes(code)
                with code.into(otherwise), code.when(equal(_MODE, Mode.REPLAY)) as neither:
                    code.add(*sections.replay)
                    with code.into(neither):
                        self._stop_or_wait(code, sections)
            with self._each_run_and_words(code) as (run, words), code.when(~equal(words["leaves"], 0)):
                sections.leave(run)
            code.add(Fence())
            self._read_record(code, of(self._record) + ELEMENT_BYTES * self._records.words)
            # This takes no time, since the sequencer has to wait for the record.
            count, store = code.read_saturations(), replace(STORE_WORD, offset=SATURATIONS)
            code.add(code.command("saturations", store, reads=_ARENA, z=count), Fence())
        _end(code, STATUS_DONE)

    @contextmanager
    def _each_run_and_words(self, code: Code) -> Iterator[tuple[Run, dict[str, Expression]]]:
        params, runs = self._params, self._records.runs
        with code.count("run", table(STEP_WORDS.index("runs")) if runs > 1 else 1) as index:
            typical = defaultdict(int, count=max(1, params.step_tokens // runs), position=params.cache_window)
            first = index + self._records.first_run
            words = {name: table(first + at * runs, typical[name]) for at, name in enumerate(RUN_WORDS)}
            words |= {name: words[name] * self._records.page_bytes for name in PAGE_WORDS}
            words |= {"first": ZERO} if runs == 1 else {}
            words |= {"count": ONE} if params.step_tokens == 1 else {}
            words |= {"slot": ZERO} if params.step_sequences == 1 else {}
            words["logits"] += words["written"] * self._logits_bytes
            words["log"] += words["logged"] * self._log_bytes
            yield Run(**{field.name: words[field.name] for field in fields(Run)}), words

    def _argmax_entry(self, run: Run) -> Expression:
        return run.slot + self._records.words

    def _read_record(self, code: Code, address: Expression) -> None:
        load = Load(offset=FIRST_RECORD, space=Space.SCALAR, records=self._records.words, record_bytes=ELEMENT_BYTES)
        record = code.assign(self._record, address)
        command = code.command("record", load, reads=_ARENA | CONTEXTS, writes={"table": TABLE}, x=record)
        code.add(replace(command, ends_step=address != ZERO), Fence())

    def _open_step(self, code: Code, sections: Sections) -> None:
        """Feeds argmaxes back, loads the sequences that arrive, and ends the run at an id past the vocabulary."""
        if self.step_tokens.terms:
            code.assign(self._tokens, table(STEP_WORDS.index("tokens")))
        with self._each_run_and_words(code) as (run, words):
            with code.when(~equal(words["feeds"], 0)):
                code.write_table(run.first + self._records.first_id, table(self._argmax_entry(run)))
            with code.when(~equal(words["arrives"], 0)):
                sections.arrive(run)
        with code.count("token", self.step_tokens) as token, code.when(~below(self.id_of(token), self._vocabulary)):
            _end(code, STATUS_BAD_TOKEN)

    def _store_argmaxes(self, code: Code) -> None:
        """The next record is read only after them, since a host that samples writes it when it sees the last."""
        store = replace(STORE_ARGMAX, offset=ELEMENT_BYTES * self._vocabulary)
        with self.each_run(code) as run, code.count("token", run.count) as offset:
            argmax = code.read_picks(Variable("argmax"), Op.PICK, x=run.first + offset)
            row = run.logits + offset * self._logits_bytes
            code.add(code.command("argmax", store, reads=_ARENA, writes=CONTEXTS, x=row, z=argmax))
            code.write_table(self._argmax_entry(run), argmax)

    def _stop_or_wait(self, code: Code, sections: Sections) -> None:
        with code.when(equal(_MODE, Mode.STOP)):
            has_ended = code.assign(variable := Variable("has ended"), 0)
            with (
                self.each_run(code) as run,
                code.count("token", run.count) as offset,
                code.when(equal(self.id_of(run.first + offset), table(self._argmax_entry(run)))),
            ):
                code.assign(variable, 1)
            with code.when(~equal(has_ended, 0)):
                with self.each_run(code) as run:
                    sections.leave(run)
                _end(code, STATUS_END_TOKEN)
        with code.when(equal(_MODE, Mode.WAIT)), code.repeat_while(equal(_MODE, Mode.WAIT)):
            load = Load(offset=FIRST_RECORD, space=Space.SCALAR, record_bytes=ELEMENT_BYTES)
            code.add(code.command("mode", load, reads=_ARENA, writes={"table": TABLE}, x=of(self._record)), Fence())


def _end(code: Code, status: int) -> None:
    code.add(Fence(), code.command("status", STORE_STATUS, reads=_ARENA, z=status))
    code.end(DONE_RESPONSE)
