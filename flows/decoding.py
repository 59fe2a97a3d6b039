"""Decodes tokens on a chip's RTL, its exact model or the float reference."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ..hw.blocks import Floats
from ..hw.chip import ChipParams
from ..hw.designs import DesignSource
from ..hw.errors import InputError
from ..hw.floats import LOGIT_POINT
from ..hw.technology import DEFAULT_CLOCK_MHZ
from ..models.mapping.compiler import Compiled, compile_chip
from ..models.reference.decoder import cosine_gaps, decode, decode_layers
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ..toolchain.files import write_files
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, load_chip, output_file
from .layer_costs import LayerCost, layer_costs
from .model_files import model_files, open_layout
from .passes import Pass, Runner, inputs_of
from .prefixes import Prefix, prefix_bytes, read_prefix
from .profile import Profile, profile
from .workloads import FilePath, Tokens, guest_layout, open_job, read_ids, streaming_machine, with_tokens

Engine = Literal["rtl", "exact", "float"]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`tokens` counts the positions, from `first_position` on, without drafts that were wrong.

    Only the `rtl` engine has cycles, and only it can fail. A run with drafts has no profile.
    `worst_cosine_gap` is the largest `1 - cos` between a row of logits and the float reference's for the same inputs.
    `difference` names the first value in which the RTL left its exact model.
    """

    design: ChipParams
    engine: Engine
    tokens: int
    inputs: tuple[int, ...]
    argmaxes: tuple[int, ...]
    logits: Floats = field(repr=False, compare=False, metadata={"json": False})
    logits_file: Path | None
    worst_cosine_gap: float
    layers: tuple[LayerCost, ...] = ()
    first_position: int = 0
    accepted_drafts: int | None = None
    prefix_file: Path | None = None
    passed: bool = True
    difference: str | None = None
    memory: MemoryName | None = None
    clock_mhz: float = DEFAULT_CLOCK_MHZ
    cycles: int | None = None
    cycles_per_token: float | None = None
    tokens_per_s: float | None = None
    bytes_read_per_token: float | None = None
    profile: Profile | None = field(default=None, repr=False)


def run(
    design: DesignSource,
    *,
    image: FilePath | None = None,
    tokens: Tokens | None = None,
    generate: int = 0,
    engine: Engine = "rtl",
    logits: FilePath | None = None,
    checkpoint: FilePath | None = None,
    resume: FilePath | None = None,
    save: FilePath | None = None,
    drafts: Tokens | None = None,
    memory: MemoryName = "timed",
    seed: int = 0,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    progress: Progress = quiet,
) -> RunResult:
    """Decodes an image's tokens, or those given, and then `generate` more. `logits` names an `.npy` file to write.

    A streaming chip can run another `checkpoint` than its own, `save` the sequence, `resume` one, and check `drafts`
    of what follows the tokens. The seed decides the memory's delays, the power-up state, and any weights and tokens
    that are not given.
    """
    params = load_chip(design, "decodes")
    check_choice("engine", engine, get_args(Engine))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    if engine == "float" and (save is not None or drafts is not None):
        raise InputError("the float engine has no chip's state to save or to check drafts on; choose exact or rtl")
    seed, layout = check_seed(seed), open_layout(params)
    wishes = {"run another checkpoint": checkpoint, "resume": resume, "save its state": save, "check drafts": drafts}
    wishes = [wish for wish, option in wishes.items() if option is not None]
    job = open_job(layout, image, tokens, generate, seed) if checkpoint is None else None
    built = compiled = compile_chip(layout) if engine != "float" or wishes else None
    if built and wishes:
        streaming_machine(built, wishes[0])
        compiled = built if checkpoint is None else compile_chip(guest_layout(built, checkpoint))
    chosen: Any = compiled.layout if compiled else layout
    job = job or open_job(chosen, image, tokens, generate, seed, checkpoint)
    inputs = design, image, tokens, drafts, *model_files(params.model), *(model_files(checkpoint) if checkpoint else ())
    logits_file = None if logits is None else output_file(Path(logits), resume, *inputs)
    prefix_file = None if save is None else output_file(Path(save), *inputs)
    if logits_file and logits_file == prefix_file:
        raise InputError(f"the logits and the prefix would both be {logits_file}; give two names")

    workload: Any = job.workload
    prefix = None if resume is None else read_prefix(Path(resume), chosen, workload)
    before, guesses = (
        prefix.tokens if prefix else (),
        () if drafts is None else read_ids(drafts, chosen.network.vocabulary),
    )
    if prefix or guesses:
        prompt, more = (
            ((prefix.following,), max(0, generate - 1)) if prefix and tokens is None else (workload.prompt, generate)
        )
        workload = with_tokens(chosen, workload, prompt, more, len(before) + len(guesses))
        workload = replace(workload, context=prefix.context if prefix else None)

    files = {"design": params, "engine": engine, "clock_mhz": clock_mhz, "logits_file": logits_file}
    if engine == "float" or not (built and compiled):
        rows = decode(
            chosen.network, workload.parameters(), before + workload.prompt, len(before) + len(workload.tokens)
        )
        rows = rows[len(before) :]
        result = _result(inputs_of(workload, rows.argmax(axis=-1)), rows, rows.argmax(axis=-1), rows, files)
    else:
        runner = Runner(built, MEMORY_TIMINGS[memory] if engine == "rtl" else None, seed, progress)
        passes, accepted = (
            runner.speculate(compiled, workload, guesses)
            if guesses
            else ([runner.run(compiled, workload, job.image)], None)
        )
        measured = (
            {"memory": memory, **_measure(compiled, passes, clock_mhz, is_plain=not guesses)} if engine == "rtl" else {}
        )
        result = _compared(compiled, workload, before, passes, files | measured | {"accepted_drafts": accepted})
        if prefix_file and result.passed and (context := passes[-1].context):
            saved = Prefix(before + result.inputs, result.argmaxes[-1], context)
            write_files(prefix_file.parent, {prefix_file.name: prefix_bytes(saved, chosen, workload)})
            result = replace(result, prefix_file=prefix_file)
    if logits_file:
        np.save(content := io.BytesIO(), result.logits.astype(np.float32))
        write_files(logits_file.parent, {logits_file.name: content.getvalue()})
    return replace(result, first_position=len(before))


def _result(
    inputs: tuple[int, ...], rows: Floats, argmaxes: Any, expected: Floats, others: dict[str, Any]
) -> RunResult:
    gap = float(cosine_gaps(rows, expected).max())
    ids = {"tokens": len(inputs), "inputs": inputs, "argmaxes": tuple(argmaxes.tolist())}
    return RunResult(**ids, logits=rows, worst_cosine_gap=gap, **others)


def _compared(
    compiled: Compiled, workload: Any, before: tuple[int, ...], passes: Sequence[Pass], others: dict[str, Any]
) -> RunResult:
    """With the float reference for the same inputs."""
    network, shown = compiled.layout.network, [each for each in passes if each.inputs]
    inputs = tuple(token for each in shown for token in each.inputs)
    logits, argmaxes, outputs = (
        np.concatenate([getattr(each, name) for each in shown]) for name in ("logits", "argmaxes", "layers")
    )
    # A faulty chip's argmax may be no token at all.
    sequence = [token % network.vocabulary for token in before + inputs]
    expected, layers = (
        each[len(before) :] for each in decode_layers(network, workload.parameters(), sequence, len(sequence))
    )
    costs = layer_costs(compiled, outputs, layers, others.get("profile"))
    return _result(inputs, np.ldexp(logits, -LOGIT_POINT), argmaxes, expected, others | {"layers": costs})


def _measure(compiled: Compiled, passes: Sequence[Pass], clock_mhz: float, *, is_plain: bool) -> dict[str, Any]:
    runs, tokens = [each.simulated for each in passes if each.simulated], sum(len(each.inputs) for each in passes)
    cycles, reads = sum(each.cycles for each in runs), sum(each.reads for each in runs)
    difference = next((each.difference for each in passes if each.difference), None)
    return {
        "passed": difference is None,
        "difference": difference,
        "cycles": cycles,
        "cycles_per_token": round(cycles / tokens, 2),
        "tokens_per_s": round(tokens * clock_mhz * 1e6 / cycles, 1),
        "bytes_read_per_token": round(reads * compiled.machine.params.port_bytes / tokens, 1),
        "profile": profile(compiled, runs[0].activity, tokens) if is_plain and not difference else None,
    }
