"""Decodes tokens on a chip's RTL, its exact model or the float reference."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ...compiler.images.job import Job, Request, inputs_of
from ...hw.core.chip import ChipParams
from ...hw.designs import DesignSource
from ...hw.formats.blocks import Floats
from ...hw.formats.floats import LOGIT_POINT
from ...hw.params import Arithmetic
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...inputs.errors import InputError
from ...networks.continuation import Continuation
from ...networks.reference.decoder import cosine_gaps, decode_layers, greedy
from ...sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ...sim.core.simulator import build_simulator
from ...toolchain.files import write_files
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_clock, check_seed, load_chip, output_files
from ..chips.chip_model import Loaded
from ..chips.model_files import design_inputs
from ..chips.run_plans import FilePath, Prompts, Target, Tokens, read_ids, several
from ..generation import chip_rtl
from .layer_costs import LayerCost, layer_costs
from .prefixes import Prefix, check_prefix_file, prefix_bytes, read_prefix
from .profile import Profile, profile
from .run_warnings import accuracy_warnings, design_warnings, saturation_warnings
from .runner import ExactRun, SimulatedRun, run_exactly, run_rtl
from .timed_runs import PhaseCost
from .trace import trace_json
from .writing import Hearer, Stops, Writing

Engine = Literal["rtl", "exact", "float"]


@dataclass(frozen=True)
class SequenceResult:
    """The input of each position, and its logits with their argmax.

    `text` is a prompt with what was generated. A sequence that ended early has the token that it `stopped_at`, which
    no position took.
    """

    inputs: tuple[int, ...]
    argmaxes: tuple[int, ...]
    logits: Floats = field(repr=False, compare=False, metadata={"json": False})
    text: str | None = None
    stopped_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`inputs`, `argmaxes` and `logits` are those of the first of the `sequences`.

    `tokens` counts the positions of them all, from `first_position` on, without drafts that were wrong.
    Only the `rtl` engine has cycles, and only it can fail. `prefill` is the steps of the given tokens, `decode` those
    of the generated ones, and `drafting` the check of drafts with its replay.
    `worst_cosine_gap` is the largest `1 - cos` between a row of logits and the float reference's for the same inputs.
    `difference` names the first instruction in which the RTL left its exact model.
    `arithmetic` is the form of the Verilog that was simulated. `warnings` tell of results that are far from the
    float reference's, and of a checkpoint that was run in part. `saturations` counts the rows of vectors and the
    AttnRes mixes that left their range.
    """

    design: ChipParams
    engine: Engine
    tokens: int
    inputs: tuple[int, ...]
    argmaxes: tuple[int, ...]
    logits: Floats = field(repr=False, compare=False, metadata={"json": False})
    logits_file: Path | None
    worst_cosine_gap: float
    sequences: tuple[SequenceResult, ...] = ()
    layers: tuple[LayerCost, ...] = ()
    first_position: int = 0
    accepted_drafts: int | None = None
    prefix_file: Path | None = None
    trace_file: Path | None = None
    passed: bool = True
    difference: str | None = None
    memory: MemoryName | None = None
    clock_mhz: float = DEFAULT_CLOCK_MHZ
    cycles: int | None = None
    cycles_per_token: float | None = None
    tokens_per_s: float | None = None
    bytes_read_per_token: float | None = None
    prefill: PhaseCost | None = None
    decode: PhaseCost | None = None
    drafting: PhaseCost | None = None
    profile: Profile | None = field(default=None, repr=False)
    arithmetic: Arithmetic | None = None
    saturations: int | None = None
    warnings: tuple[str, ...] = ()


def run(
    design: DesignSource,
    *,
    image: FilePath | None = None,
    tokens: Prompts | None = None,
    prompt: str | Iterable[str] | None = None,
    generate: int = 0,
    temperature: float | None = None,
    top_p: float | None = None,
    stop: Stops = (),
    engine: Engine = "rtl",
    logits: FilePath | None = None,
    checkpoint: FilePath | None = None,
    resume: FilePath | None = None,
    save: FilePath | None = None,
    drafts: Tokens | None = None,
    memory: MemoryName = "timed",
    seed: int = 0,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    trace: FilePath | None = None,
    on_text: Hearer | None = None,
    progress: Progress = quiet,
) -> RunResult:
    """Decodes an image's tokens, or those given, and then `generate` more.

    `tokens` is a file or a list of ids, or a list of those for several sequences. `logits` names an `.npy` file to
    write, or an `.npz` for several. A chip for a checkpoint can run another `checkpoint` than its own, `save` a
    sequence, `resume` one, and check `drafts` of what follows the tokens. `trace` names a timeline to write.

    A `prompt` is a text, or a list of them, in place of tokens. It ends early at the model's end tokens, and any
    sequence does at the ids and texts in `stop`. `on_text` is told the first sequence's text as the engine produces it.
    Tokens are sampled at a `temperature` above 0, which is 1 if only `top_p` is given.

    The seed decides the memory's delays, the power-up state, sampling, and any weights and tokens that are not given.
    The RTL is simulated with plain arithmetic, which is quicker, unless the design states a form.
    """
    params = load_chip(design, "decodes")
    check_choice("engine", engine, get_args(Engine))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    if engine == "float" and (save is not None or drafts is not None):
        raise InputError("the float engine has no chip's state to save or to check drafts on; choose exact or rtl")
    if engine != "rtl" and trace is not None:
        raise InputError(f"the {engine} engine counts no cycles, so it has no trace; choose --engine rtl")
    if prompt is not None and (tokens is not None or image is not None):
        raise InputError("a prompt takes the place of tokens and an image; give one kind or the other")
    seed, target, prompts = check_seed(seed), Target(params, checkpoint), None if tokens is None else several(tokens)
    writing = Writing.of(target, prompt, temperature, top_p, stop, seed, resumes=resume is not None)
    if writing and drafts is not None:
        raise InputError("drafts are checked against argmaxes to the end; give tokens, with no sampling and no stop")
    prompts = (writing and writing.ids) or prompts
    given = target.given_requests(image, prompts, generate)
    for wish, option in (("save its state", save), ("resume", resume), ("check drafts", drafts)):
        if option is not None:
            target.model.require(wish)
            if len(given) > 1:
                raise InputError(f"a run can {wish} for one sequence, and this one has {len(given)}; give one")
    if len(given) > 1 and logits is not None and Path(logits).suffix.lower() != ".npz":
        raise InputError(f"the logits of several sequences are an .npz file; change the name {logits}")
    # Weights are slow to load, so the other files are refused first.
    guesses = () if drafts is None else read_ids(drafts, target.network.vocabulary)
    target.check_lengths([Request(guesses)])
    if resume is not None:
        check_prefix_file(Path(resume))
    loaded = target.load(image, given, generate, seed)
    inputs = design, image, drafts, *(prompts or ()), *design_inputs(params, checkpoint)
    files = output_files({"the logits": logits, "the prefix": save, "the trace": trace}, inputs, {"the prefix": resume})

    first, *others = loaded.requests
    prefix = (
        None
        if resume is None
        else read_prefix(Path(resume), target, loaded, rebuild=engine != "float", progress=progress)
    )
    if prefix:
        first = first if given else Request((prefix.following,), max(0, generate - 1), continues=True)
    requests, before = (
        (replace(first, context=prefix and prefix.context, drafts=guesses), *others),
        prefix.tokens if prefix else (),
    )
    target.check_lengths(requests)
    stated: dict[str, Any] = {"design": params, "engine": engine, "clock_mhz": clock_mhz, "first_position": len(before)}
    contents = dict[str, str | bytes]()
    written = writing.continuations(requests, before, on_text) if writing else []
    if engine == "float":
        stated |= _sequences(_with_texts(_in_floats(target, loaded, requests, before, written), written), 0.0)
    else:
        progress("compiling the model for the chip")
        compiled = target.compiled
        if params.dense_rounding == "calibrated":
            progress("calibrating the weights")
        job, fixed = _job(target, loaded, requests, written), target.model.fixed_segments(compiled, loaded)
        if engine == "exact":
            progress("running the exact model")
            exact = run_exactly(compiled, fixed, job)
            sequences = exact.sequences
        else:
            arithmetic = params.arithmetic if "arithmetic" in params.model_fields_set else "plain"
            rtl = chip_rtl(target.built, progress=progress, arithmetic=arithmetic)
            simulator = build_simulator(target.built.build, rtl, params.bus, progress)
            twin = writing and _job(target, loaded, requests, writing.continuations(requests, before))
            simulated = run_rtl(compiled, fixed, job, simulator, MEMORY_TIMINGS[memory], seed, progress, twin)
            exact, sequences = simulated.exact, simulated.sequences
            stated |= {"memory": memory, "arithmetic": arithmetic} | _measured(simulated, clock_mhz)
            contents |= {"the trace": trace_json(simulated.timed, clock_mhz, "simulated")} if trace is not None else {}
        results = [
            SequenceResult(each.inputs, tuple(each.argmaxes.tolist()), np.ldexp(each.logits, -LOGIT_POINT))
            for each in sequences
        ]
        stated |= _compared(target, loaded, _with_texts(results, written), before, exact, stated.get("profile"))
        stated["accepted_drafts"] = len(results[0].inputs) - requests[0].tokens if guesses else None
        if save is not None and stated.get("passed", True) and (context := sequences[0].context):
            following = written[0].following if written else results[0].argmaxes[-1]
            contents["the prefix"] = prefix_bytes(
                Prefix(before + results[0].inputs, following, context), target, loaded
            )
    unused = [f"The {engine} engine counts no cycles, so the {memory} memory changes nothing."]
    stated["warnings"] = (
        *target.model.warnings,
        *design_warnings(params),
        *unused * (engine != "rtl" and memory != "timed"),
        *stated.get("warnings", ()),
    )
    if logits is not None:
        contents["the logits"] = _logits_bytes(stated["sequences"])
    for name, content in contents.items():
        write_files(files[name].parent, {files[name].name: content})
    stated |= {"logits_file": None} | {f"{name.removeprefix('the ')}_file": files[name] for name in contents}
    return RunResult(**stated)


def _logits_bytes(sequences: Sequence[SequenceResult]) -> bytes:
    arrays, content = {str(at): each.logits.astype(np.float32) for at, each in enumerate(sequences)}, io.BytesIO()
    if len(arrays) > 1:
        np.savez(content, allow_pickle=False, **arrays)
    else:
        np.save(content, arrays["0"])
    return content.getvalue()


def _sequences(results: Sequence[SequenceResult], gap: float) -> dict[str, Any]:
    tokens = sum(len(each.inputs) for each in results)
    first = {name: getattr(results[0], name) for name in ("inputs", "argmaxes", "logits")}
    return first | {"sequences": tuple(results), "tokens": tokens, "worst_cosine_gap": gap}


def _job(target: Target, loaded: Loaded, requests: Sequence[Request], written: Sequence[Continuation]) -> Job:
    if not written:
        return target.model.job(target.compiled, loaded, requests)
    return target.model.steered_job(
        target.compiled, requests, lambda at, logits: written[at].choose(np.ldexp(logits, -LOGIT_POINT))
    )


def _with_texts(results: list[SequenceResult], written: Sequence[Continuation]) -> list[SequenceResult]:
    for at, each in enumerate(written):
        each.tell()
        results[at] = replace(results[at], text=each.text, stopped_at=each.following if each.has_stopped else None)
    return results


def _in_floats(
    target: Target,
    loaded: Loaded,
    requests: Sequence[Request],
    before: tuple[int, ...],
    written: Sequence[Continuation],
) -> list[SequenceResult]:
    results, parameters = list[SequenceResult](), loaded.parameters()
    for at, request in enumerate(requests):
        given, choose = before + request.prompt, written[at].choose if written else greedy
        rows = decode_layers(target.network, parameters, given, len(before) + request.tokens, choose)[0][len(before) :]
        inputs = (*request.prompt, *written[at].taken) if written else inputs_of(request.prompt, rows.argmax(-1))
        results.append(SequenceResult(inputs, tuple(rows.argmax(-1).tolist()), rows))
    return results


def _compared(
    target: Target,
    loaded: Loaded,
    results: Sequence[SequenceResult],
    before: tuple[int, ...],
    exact: ExactRun,
    spent: Profile | None,
) -> dict[str, Any]:
    """With the float reference for the same inputs."""
    gaps, outputs, wanted, parameters = list[float](), list[Any](), list[Floats](), loaded.parameters()
    warnings = list(saturation_warnings(exact.saturations))
    for at, (result, own) in enumerate(zip(results, exact.sequences, strict=True)):
        # A faulty chip's argmax may be no token at all.
        sequence = [token % target.network.vocabulary for token in before + result.inputs]
        expected, layers = decode_layers(target.network, parameters, sequence, len(sequence))
        gaps.append(float(cosine_gaps(result.logits, expected[len(before) :]).max()))
        positions = range(len(before), len(before) + min(len(result.inputs), len(own.inputs)))
        outputs += (streams := [exact.outputs[at, position] for position in positions])
        found = accuracy_warnings(
            target.network, parameters, sequence, result.logits, np.array(streams), expected[len(before) :]
        )
        warnings += (f"Sequence {at}: " * (len(results) > 1) + each for each in found)
        wanted.append(layers[positions.start : positions.stop])
    return _sequences(results, max(gaps)) | {
        "layers": layer_costs(target.compiled, np.array(outputs), np.concatenate(wanted), spent),
        "saturations": exact.saturations.total(),
        "warnings": tuple(warnings),
    }


def _measured(run: SimulatedRun, clock_mhz: float) -> dict[str, Any]:
    timed, tokens = run.timed, sum(len(each.inputs) for each in run.sequences)
    drafting = timed.totals.phases["drafts"]
    return {
        "passed": run.difference is None,
        "difference": run.difference,
        **timed.speed(tokens, clock_mhz),
        "drafting": drafting if drafting.tokens else None,
        "profile": None if run.difference else profile(timed, tokens),
    }
