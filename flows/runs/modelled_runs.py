"""Runs on the cycle model. One that is too long to play whole is worked out from a sample of its steps and layers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...compiler.images.batching import batches
from ...compiler.images.job import Job, Request, Step
from ...compiler.pipeline import Compiled
from ...compiler.program import Scope
from ...hw.core.chip import ChipParams
from ...hw.core.instructions import FIRST_INSTRUCTION, ROW, Engine
from ...hw.formats.blocks import round_up
from ...models.cost.playback.player import Played, play
from ...models.cost.playback.walk import Picker, Trace, uniform_picker, walk
from ...networks.context import Context
from ...sim.chip.memory import MemoryTiming
from ..chips.run_plans import Target
from .routing import reference_picker
from .timed_runs import SampledRun, TimedRun

# A longer run is sampled, which bounds the model's time and memory.
MOST_INSTRUCTIONS = 150_000
_SAMPLED_WINDOWS = 6
# Steps of a kind that has at most this share of its phase's steps are not worth playing.
_RARE_SHARE = 0.01


class _Kind(NamedTuple):
    is_generated: bool
    runs: int
    tokens: int


def with_fewer_layers(target: Target) -> tuple[Target, list[float]]:
    """Cuts a model that is too large to run down to a few layers. Also returns how many layers each stands for."""
    few, layers = target.model.sample(), Counter(target.network.layers)
    if few is target.model:
        return target, [1.0] * layers.total()
    chosen = few.image(target.design).network.layers
    kept = {
        name: getattr(target.design, name) * len(chosen) // layers.total()
        for name in ("state_kept_kib", "weights_kept_kib")
    }
    return Target(target.design.replace(**kept), model=few), [layers[each] / chosen.count(each) for each in chosen]


def model_run(
    target: Target,
    requests: Sequence[Request],
    timing: MemoryTiming,
    layer_weights: Sequence[float],
    *,
    routes: bool = False,
) -> TimedRun:
    """Times the requests on the cycle model.

    With `routes`, tokens that share a step take the experts that the float reference gives them, if it can run.
    """
    compiled = target.compiled
    design, is_whole = target.design, set(layer_weights) <= {1.0}
    fewest_steps = sum(each.tokens for each in requests) // design.step_tokens
    # A run can be sampled only if its steps can start from a context.
    most = 4 * MOST_INSTRUCTIONS if compiled.image.has_contexts else np.inf
    if most == np.inf or (is_whole and fewest_steps * len(compiled.program) < most):
        job, run = target.model.job(compiled, None, requests), TimedRun(compiled)
        picker = reference_picker(target, requests, job) if routes else None
        for steps, trace in _walks(compiled, job, picker, most):
            if trace is None:
                break
            _play(run, steps, trace, timing)
        else:
            return run
    return _sampled(target, requests, timing, layer_weights)


def _walks(
    compiled: Compiled, job: Job, picker: Picker | None = None, most: float = np.inf
) -> Iterator[tuple[list[Step], Trace | None]]:
    picker = picker or uniform_picker(compiled.build.ranks)
    for content, steps in job.rehearse():
        yield steps, walk(compiled.build, compiled.program, content, job.base, picker, most)


def _play(run: TimedRun, steps: list[Step], trace: Trace, timing: MemoryTiming) -> Played:
    played = play(run.compiled.build, trace, timing)
    run.add(steps, played.cycles, played.reads, played.writes, played.timeline)
    return played


def _kinds_of_steps(design: ChipParams, requests: Sequence[Request]) -> dict[_Kind, tuple[float, int]]:
    """Returns each kind's number of steps and their mean position. A rare kind joins the commonest of its phase."""
    positions = defaultdict[_Kind, list[float]](list)
    for runs in batches(requests, design.step_tokens, design.step_sequences):
        request, taken = requests[runs[0][0]], runs[0][2]
        is_generated = request.continues or taken.start >= len(request.prompt)
        kind = _Kind(is_generated, len(runs), sum(len(each) for *_, each in runs))
        positions[kind].append(sum(requests[at].position + each.start for at, _, each in runs) / len(runs))
    counts = defaultdict[_Kind, float](float)
    for kind, own in positions.items():
        phase = Counter({each: len(positions[each]) for each in positions if each.is_generated == kind.is_generated})
        played = phase.most_common(1)[0][0] if len(own) <= _RARE_SHARE * phase.total() else kind
        counts[played] += len(own) * kind.tokens / played.tokens
    return {kind: (count, round(fmean(positions[kind]))) for kind, count in counts.items()}


def _sampled(
    target: Target, requests: Sequence[Request], timing: MemoryTiming, layer_weights: Sequence[float]
) -> SampledRun:
    """Plays one step of each kind, at the kind's mean position.

    A step past `_SAMPLED_WINDOWS` windows of the cache is played at an earlier position, and its attention scaled up.
    """
    compiled, design, run = target.compiled, target.design, SampledRun(target.compiled)
    layers, kinds = {f"L{at}": weight for at, weight in enumerate(layer_weights)}, _kinds_of_steps(design, requests)
    by_layer = np.array([layers.get(line.part.partition(".")[0], 1.0) for line in compiled.lines])
    scopes, window = np.array([line.scope for line in compiled.lines]), round_up(design.cache_window, ROW)
    for (continues, runs, tokens), (count, position) in kinds.items():
        nearer = min(position, _SAMPLED_WINDOWS * window + position % window)
        lengths = (len(range(at, tokens, runs)) for at in range(runs))
        sample = [Request((0,) * length, context=Context(nearer, b"", b""), continues=continues) for length in lengths]
        ((steps, trace),) = _walks(compiled, target.model.job(compiled, None, sample))
        assert trace
        played, seen = _play(run, steps, trace, timing), (tokens / runs + 1) / 2
        by_window = np.where(scopes == Scope.WINDOW, (position + seen) / (nearer + seen), 1)
        weights = by_layer * by_window * np.where(scopes == Scope.START, 1 / len(kinds), count)
        run.counts.append(count)
        run.line_weights.append(weights)
        run.beats.append(_whole_beats(played, weights, count * by_layer[scopes != Scope.START].mean()))
    return run


def _whole_beats(played: Played, line_weights: np.ndarray, program_weight: float) -> tuple[float, float]:
    """Returns the reads and the writes that a step stands for. Reads that no command made fetched the program."""
    is_store = played.timeline["engine"] == Engine.STORE
    beats = played.beats * line_weights[played.timeline["step"] - FIRST_INSTRUCTION]
    program = played.reads - played.beats[~is_store].sum()
    return beats[~is_store].sum() + program * program_weight, beats[is_store].sum()
