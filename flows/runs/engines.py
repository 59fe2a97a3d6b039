"""Decodes checked sequences on one of `run`'s engines, and compares the result with the float reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...compiler.images.job import Decoded, Job, Request, inputs_of
from ...hw.formats.blocks import Floats
from ...hw.formats.floats import LOGIT_POINT
from ...networks.context import Context
from ...networks.continuation import Continuation
from ...networks.reference.decoder import cosine_gaps, decode_layers, greedy
from ...sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ...sim.core.simulator import build_simulator
from ...toolchain.progress import Progress
from ..chips.chip_model import Loaded
from ..chips.run_plans import Target
from ..generation import chip_rtl
from .layer_costs import layer_costs
from .profile import profile
from .results import EngineName, RunResult, SequenceResult
from .run_warnings import accuracy_warnings, saturation_warnings
from .runner import ExactRun, Segments, run_exactly, run_rtl
from .timed_runs import TimedRun
from .writing import Hearer, Writing


class Outcome(NamedTuple):
    """`context` is the state and cache that the first sequence left on a chip. Only the RTL's run is `timed`."""

    result: RunResult
    context: Context | None = None
    timed: TimedRun | None = None


@dataclass(frozen=True)
class Decoding:
    """`before` holds the tokens of a resumed prefix. Without `writing`, each generated token is the argmax."""

    target: Target
    loaded: Loaded
    requests: tuple[Request, ...]
    before: tuple[int, ...]
    writing: Writing | None
    on_text: Hearer | None

    @cached_property
    def continuations(self) -> list[Continuation]:
        """The continuations choose each sequence's tokens, and keep its text."""
        return self.writing.continuations(self.requests, self.before, self.on_text) if self.writing else []

    def in_floats(self) -> Outcome:
        sequences, parameters, skipped = list[SequenceResult](), self.loaded.parameters(), len(self.before)
        for at, request in enumerate(self.requests):
            own = self.continuations[at] if self.continuations else None
            given, choose = self.before + request.prompt, own.choose if own else greedy
            rows = decode_layers(self.target.network, parameters, given, skipped + request.tokens, choose)[0][skipped:]
            inputs = (*request.prompt, *own.taken) if own else inputs_of(request.prompt, rows.argmax(-1))
            sequences.append(SequenceResult(inputs, tuple(rows.argmax(-1).tolist()), rows))
        return Outcome(self._result("float", sequences))

    def exactly(self, progress: Progress) -> Outcome:
        job, fixed = self._prepared(progress)
        progress("running the exact model")
        exact = run_exactly(self.target.compiled, fixed, job)
        return Outcome(self._compared(self._chip_result("exact", exact.sequences), exact), exact.sequences[0].context)

    def in_rtl(self, memory: MemoryName, seed: int, clock_mhz: float, progress: Progress) -> Outcome:
        target, design = self.target, self.target.design
        job, fixed = self._prepared(progress)
        arithmetic = design.arithmetic if "arithmetic" in design.model_fields_set else "plain"
        rtl = chip_rtl(target.built, progress=progress, arithmetic=arithmetic)
        simulator = build_simulator(target.built.build, rtl, design.bus, progress)
        twin = self.writing and self._job(self.writing.continuations(self.requests, self.before))
        run = run_rtl(target.compiled, fixed, job, simulator, MEMORY_TIMINGS[memory], seed, progress, twin)
        result, drafting = self._chip_result("rtl", run.sequences), run.timed.totals.phases["drafts"]
        result = replace(
            result,
            memory=memory,
            arithmetic=arithmetic,
            passed=run.difference is None,
            difference=run.difference,
            drafting=drafting if drafting.tokens else None,
            profile=None if run.difference else profile(run.timed, result.tokens),
            **run.timed.speed(result.tokens, clock_mhz),
        )
        return Outcome(self._compared(result, run.exact), run.sequences[0].context, run.timed)

    def _prepared(self, progress: Progress) -> tuple[Job, Segments]:
        progress("compiling the model for the chip")
        compiled = self.target.compiled
        if self.target.design.dense_rounding == "calibrated":
            progress("calibrating the weights")
        return self._job(self.continuations), self.target.model.fixed_segments(compiled, self.loaded)

    def _job(self, continuations: Sequence[Continuation]) -> Job:
        model, compiled = self.target.model, self.target.compiled
        if not continuations:
            return model.job(compiled, self.loaded, self.requests)
        return model.steered_job(
            compiled, self.requests, lambda at, logits: continuations[at].choose(np.ldexp(logits, -LOGIT_POINT))
        )

    def _result(self, engine: EngineName, sequences: list[SequenceResult]) -> RunResult:
        for at, each in enumerate(self.continuations):
            each.tell()
            stopped_at = each.following if each.has_stopped else None
            sequences[at] = replace(sequences[at], text=each.text, stopped_at=stopped_at)
        return RunResult(
            design=self.target.design,
            engine=engine,
            tokens=sum(len(each.inputs) for each in sequences),
            inputs=sequences[0].inputs,
            argmaxes=sequences[0].argmaxes,
            logits=sequences[0].logits,
            logits_file=None,
            worst_cosine_gap=0.0,
            sequences=tuple(sequences),
            first_position=len(self.before),
        )

    def _chip_result(self, engine: EngineName, decoded: Sequence[Decoded]) -> RunResult:
        sequences = [
            SequenceResult(each.inputs, tuple(each.argmaxes.tolist()), np.ldexp(each.logits, -LOGIT_POINT))
            for each in decoded
        ]
        result, first = self._result(engine, sequences), self.requests[0]
        return replace(result, accepted_drafts=len(result.inputs) - first.tokens if first.drafts else None)

    def _compared(self, result: RunResult, exact: ExactRun) -> RunResult:
        """Adds the errors and the warnings that the float reference shows, when it is given the same inputs."""
        network, parameters, skipped = self.target.network, self.loaded.parameters(), len(self.before)
        gaps, outputs, wanted = list[float](), list[list[Floats]](), list[Floats]()
        warnings = list(saturation_warnings(exact.saturations))
        for at, (sequence, modelled) in enumerate(zip(result.sequences, exact.sequences, strict=True)):
            # A faulty chip's argmax may be no token at all.
            tokens = [token % network.vocabulary for token in self.before + sequence.inputs]
            expected, layers = decode_layers(network, parameters, tokens, len(tokens))
            gaps.append(float(cosine_gaps(sequence.logits, expected[skipped:]).max()))
            end = skipped + min(len(sequence.inputs), len(modelled.inputs))
            own = [exact.outputs[at, position] for position in range(skipped, end)]
            found = accuracy_warnings(network, parameters, tokens, sequence.logits, np.array(own), expected[skipped:])
            warnings += (f"Sequence {at}: {each}" if len(result.sequences) > 1 else each for each in found)
            outputs += own
            wanted.append(layers[skipped:end])
        return replace(
            result,
            worst_cosine_gap=max(gaps),
            layers=layer_costs(self.target.compiled, np.array(outputs), np.concatenate(wanted), result.profile),
            saturations=exact.saturations.total(),
            warnings=tuple(warnings),
        )
