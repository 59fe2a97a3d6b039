"""Decodes tokens on a chip's RTL, its exact model or the float reference."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ..compiler.compiler import Compiled
from ..hw.core.chip import ChipParams
from ..hw.designs import DesignSource
from ..hw.formats.blocks import Floats, Ints
from ..hw.formats.floats import LOGIT_POINT
from ..hw.params import Arithmetic
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..inputs.errors import InputError
from ..networks.description import Network
from ..networks.reference.decoder import cosine_gaps, decode, decode_layers
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ..toolchain.files import write_files
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, load_chip, output_file
from .layer_costs import LayerCost, layer_costs
from .model_files import model_files
from .passes import Pass, Runner, inputs_of
from .prefixes import Prefix, prefix_bytes
from .profile import Profile, profile
from .run_plans import RunPlan, Target, plan_run
from .workloads import FilePath, Tokens

Engine = Literal["rtl", "exact", "float"]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`tokens` counts the positions, from `first_position` on, without drafts that were wrong.

    Only the `rtl` engine has cycles, and only it can fail. A run with drafts has no profile.
    `worst_cosine_gap` is the largest `1 - cos` between a row of logits and the float reference's for the same inputs.
    `difference` names the first value in which the RTL left its exact model.
    `arithmetic` is the form of the Verilog that was simulated.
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
    arithmetic: Arithmetic | None = None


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
    that are not given. The RTL is simulated with plain arithmetic, which is quicker, unless the design states a form.
    """
    params = load_chip(design, "decodes")
    check_choice("engine", engine, get_args(Engine))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    if engine == "float" and (save is not None or drafts is not None):
        raise InputError("the float engine has no chip's state to save or to check drafts on; choose exact or rtl")
    seed, target = check_seed(seed), Target(params, checkpoint)
    saved_layout = None if save is None else target.require_streaming("save its state")
    plan = plan_run(target, image=image, tokens=tokens, generate=generate, resume=resume, drafts=drafts, seed=seed)
    inputs = design, image, tokens, drafts, *model_files(params.model), *(model_files(checkpoint) if checkpoint else ())
    logits_file = None if logits is None else output_file(Path(logits), resume, *inputs)
    prefix_file = None if save is None else output_file(Path(save), *inputs)
    if logits_file and logits_file == prefix_file:
        raise InputError(f"the logits and the prefix would both be {logits_file}; give two names")

    stated: dict[str, Any] = {
        "design": params,
        "engine": engine,
        "clock_mhz": clock_mhz,
        "first_position": len(plan.before),
    }
    if engine == "float":
        result = RunResult(**stated, **_in_floats(target.layout.network, plan), logits_file=logits_file)
    else:
        arithmetic = params.arithmetic if "arithmetic" in params.model_fields_set else "plain"
        runner = Runner(target.built, MEMORY_TIMINGS[memory] if engine == "rtl" else None, seed, progress, arithmetic)
        if plan.drafts:
            passes, stated["accepted_drafts"] = runner.speculate(target.compiled, plan.workload, plan.drafts)
        else:
            passes = [runner.run(target.compiled, plan.workload, plan.image)]
        if engine == "rtl":
            stated |= {"memory": memory, "arithmetic": arithmetic}
            stated |= _measure(target.compiled, passes, clock_mhz, is_plain=not plan.drafts)
        compared = _compared(target.compiled, plan, passes, stated.get("profile"))
        result = RunResult(**stated, **compared, logits_file=logits_file)
        if prefix_file and saved_layout and result.passed and (context := passes[-1].context):
            prefix = Prefix(plan.before + result.inputs, result.argmaxes[-1], context)
            write_files(prefix_file.parent, {prefix_file.name: prefix_bytes(prefix, saved_layout, plan.workload)})
            result = replace(result, prefix_file=prefix_file)
    if logits_file:
        np.save(content := io.BytesIO(), result.logits.astype(np.float32))
        write_files(logits_file.parent, {logits_file.name: content.getvalue()})
    return result


def _decoded(inputs: tuple[int, ...], rows: Floats, argmaxes: Ints, expected: Floats) -> dict[str, Any]:
    ids = {"tokens": len(inputs), "inputs": inputs, "argmaxes": tuple(argmaxes.tolist())}
    return ids | {"logits": rows, "worst_cosine_gap": float(cosine_gaps(rows, expected).max())}


def _in_floats(network: Network, plan: RunPlan) -> dict[str, Any]:
    workload, first = plan.workload, len(plan.before)
    rows = decode(network, workload.parameters(), plan.before + workload.prompt, first + len(workload.tokens))[first:]
    return _decoded(inputs_of(workload, rows.argmax(axis=-1)), rows, rows.argmax(axis=-1), rows)


def _compared(compiled: Compiled, plan: RunPlan, passes: Sequence[Pass], spent: Profile | None) -> dict[str, Any]:
    """With the float reference for the same inputs."""
    network, shown, first = compiled.layout.network, [each for each in passes if each.inputs], len(plan.before)
    inputs = tuple(token for each in shown for token in each.inputs)
    logits, argmaxes, outputs = (
        np.concatenate([getattr(each, name) for each in shown]) for name in ("logits", "argmaxes", "layers")
    )
    # A faulty chip's argmax may be no token at all.
    sequence = [token % network.vocabulary for token in plan.before + inputs]
    expected, layers = decode_layers(network, plan.workload.parameters(), sequence, len(sequence))
    costs = layer_costs(compiled, outputs, layers[first:], spent)
    return _decoded(inputs, np.ldexp(logits, -LOGIT_POINT), argmaxes, expected[first:]) | {"layers": costs}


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
