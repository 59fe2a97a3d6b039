"""Decodes tokens on a chip's RTL, its exact model or the float reference."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ..hw.blocks import Floats
from ..hw.chip import DONE_RESPONSE, ChipParams
from ..hw.designs import CHIPS, DesignSource, load_design
from ..hw.errors import InputError
from ..hw.floats import LOGIT_POINT
from ..hw.technology import DEFAULT_CLOCK_MHZ
from ..models.exact.chip import Decoded, decode_exactly
from ..models.mapping.compiler import Compiled, compile_chip
from ..models.mapping.layout import Workload
from ..models.network.nano_image import describe_address, read_outputs, with_outputs
from ..models.reference.decoder import cosine_gaps, decode_layers
from ..sim.chip.differences import first_difference
from ..sim.chip.fast import Simulated, build_simulator, simulate
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ..toolchain.files import write_files
from ..toolchain.process import run_together
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, output_file
from .generation import build_rtl
from .layer_costs import LayerCost, LayerOutputs
from .profile import Profile, profile
from .workloads import FilePath, Tokens, model_files, open_job, open_layout

Engine = Literal["rtl", "exact", "float"]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`tokens` counts the positions. Only the `rtl` engine has cycles, and only it can fail.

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
    memory: MemoryName = "timed",
    seed: int = 0,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    progress: Progress = quiet,
) -> RunResult:
    """Decodes an image's tokens, or those given, and then `generate` more. `logits` names an `.npy` file to write.

    The seed decides the memory's delays, the power-up state and, if there is no image, the weights and tokens.
    """
    params = load_design(design)
    if not isinstance(params, ChipParams):
        raise InputError(f"{params.kind} is a unit, and only a chip decodes; choose {', '.join(CHIPS)}")
    check_choice("engine", engine, get_args(Engine))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    seed, layout = check_seed(seed), open_layout(params)
    job = open_job(layout, image, tokens, generate, seed)
    file = None if logits is None else output_file(Path(logits), design, image, tokens, *model_files(params))
    workload, outputs, measured = job.workload, None, dict[str, Any]()
    reference = partial(decode_layers, layout.network, workload.parameters(), positions=len(workload.tokens))
    if engine == "float":
        rows = reference(workload.prompt)[0]
        argmaxes = rows.argmax(axis=-1)
    else:
        compiled = compile_chip(layout)
        outputs = LayerOutputs(compiled)
        model = partial(decode_exactly, compiled, [workload], outputs)
        if engine == "exact":
            progress("running the exact model")
            exact = model()
            written, argmaxes = exact.logits[0], exact.argmaxes[0]
        else:
            content = job.image or layout.write_image(workload)
            simulated, difference = _simulate(compiled, workload, content, model, memory, seed, progress)
            written, argmaxes = read_outputs(content, simulated.memory)
            measured = {"memory": memory, **_measure(compiled, simulated, difference, len(argmaxes), clock_mhz)}
        rows = np.ldexp(written, -LOGIT_POINT)
    inputs = (*workload.prompt, *argmaxes[len(workload.prompt) - 1 : -1].tolist())
    expected = rows
    if outputs:
        # A faulty chip's argmax may be no token at all.
        expected, layers = reference([token % layout.network.vocabulary for token in inputs])
        measured["layers"] = outputs.costs(layers, measured.get("profile"))
    if file:
        np.save(content := io.BytesIO(), rows.astype(np.float32))
        write_files(file.parent, {file.name: content.getvalue()})
    return RunResult(
        design=params,
        engine=engine,
        tokens=len(inputs),
        inputs=inputs,
        argmaxes=tuple(argmaxes.tolist()),
        logits=rows,
        logits_file=file,
        worst_cosine_gap=float(cosine_gaps(rows, expected).max()),
        clock_mhz=clock_mhz,
        **measured,
    )


def _measure(
    compiled: Compiled, simulated: Simulated, difference: str | None, tokens: int, clock_mhz: float
) -> dict[str, Any]:
    return {
        "passed": difference is None,
        "difference": difference,
        "cycles": simulated.cycles,
        "cycles_per_token": round(simulated.cycles / tokens, 2),
        "tokens_per_s": round(tokens * clock_mhz * 1e6 / simulated.cycles, 1),
        "bytes_read_per_token": round(simulated.reads * compiled.machine.params.port_bytes / tokens, 1),
        "profile": None if difference else profile(compiled, simulated.activity, tokens),
    }


def _simulate(
    compiled: Compiled,
    workload: Workload,
    image: bytes,
    model: Callable[[], Decoded],
    memory: MemoryName,
    seed: int,
    progress: Progress,
) -> tuple[Simulated, str | None]:
    """Also says how the RTL differs from the exact model, which runs beside it."""
    machine = compiled.machine

    def on_rtl(keep_rows: bool = False) -> list[Simulated]:
        simulator = build_simulator(machine, build_rtl(machine.params, progress=progress), progress)
        progress(f"simulating {len(workload.tokens)} tokens")
        return simulate(simulator, machine, [image], MEMORY_TIMINGS[memory], seed, keep_rows=keep_rows)

    jobs: list[Any] = [on_rtl, model]
    (simulated,), exact = run_together(jobs)
    expected = with_outputs(image, exact.logits[0], exact.argmaxes[0])
    if (simulated.memory, simulated.response) == (expected, DONE_RESPONSE):
        return simulated, None
    progress("looking for the first step that differs")
    if found := first_difference(compiled, workload, on_rtl(keep_rows=True)[0].rows):
        return simulated, str(found)
    wrong = np.flatnonzero(np.frombuffer(simulated.memory, np.uint8) != np.frombuffer(expected, np.uint8))
    place = describe_address(image, int(wrong[0])) if len(wrong) else "the answer"
    return simulated, f"no step that ran differs, but {place} does"
