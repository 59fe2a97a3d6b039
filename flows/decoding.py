"""Decodes tokens on a chip's RTL, its exact model or the float reference."""

import io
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
from ..models.exact.chip import decode_exactly
from ..models.mapping.compiler import Compiled
from ..models.network.nano_image import describe_address, read_outputs, with_outputs
from ..models.reference.decoder import cosine_gaps, decode
from ..sim.chip.differences import first_difference
from ..sim.chip.fast import Simulated, build_simulator, simulate
from ..sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ..toolchain.files import write_files
from ..toolchain.process import run_together
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, output_file
from .generation import build_rtl
from .profile import Profile, profile
from .workloads import FilePath, Job, Tokens, compile_design, open_job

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
        raise InputError(f"{params.kind} is a unit, and only a chip decodes; choose {' or '.join(CHIPS)}")
    check_choice("engine", engine, get_args(Engine))
    check_choice("memory", memory, MEMORY_TIMINGS)
    check_clock(clock_mhz)
    seed, compiled = check_seed(seed), compile_design(params)
    job = open_job(compiled, image, tokens, generate, seed)
    file = None if logits is None else output_file(Path(logits), design, params.model, image, tokens)
    workload, measured = job.workload, {}
    reference = partial(decode, workload.shape.network, workload.parameters(), positions=len(workload.tokens))
    if engine == "float":
        rows = reference(workload.prompt)
        argmaxes = rows.argmax(axis=-1)
    elif engine == "exact":
        progress("running the exact model")
        exact = decode_exactly(compiled, [workload])
        rows, argmaxes = np.ldexp(exact.logits[0], -LOGIT_POINT), exact.argmaxes[0]
    else:
        simulated, difference = _simulate(compiled, job, memory, seed, progress)
        written, argmaxes = read_outputs(job.image, simulated.memory)
        rows, count = np.ldexp(written, -LOGIT_POINT), len(argmaxes)
        measured: dict[str, Any] = {
            "passed": difference is None,
            "difference": difference,
            "memory": memory,
            "cycles": simulated.cycles,
            "cycles_per_token": round(simulated.cycles / count, 2),
            "tokens_per_s": round(count * clock_mhz * 1e6 / simulated.cycles, 1),
            "bytes_read_per_token": round(simulated.reads * params.port_bytes / count, 1),
            "profile": None if difference else profile(compiled, simulated.activity, count),
        }
    inputs = (*workload.prompt, *argmaxes[len(workload.prompt) - 1 : -1].tolist())
    # A faulty chip's argmax may be no token at all.
    expected = rows if engine == "float" else reference([token % len(rows[0]) for token in inputs])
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


def _simulate(
    compiled: Compiled, job: Job, memory: MemoryName, seed: int, progress: Progress
) -> tuple[Simulated, str | None]:
    """Also says how the RTL differs from the exact model, which runs beside it."""
    machine = compiled.machine
    simulator = build_simulator(machine, build_rtl(machine.params, progress=progress), progress)
    progress(f"simulating {len(job.workload.tokens)} tokens")
    on_rtl = partial(simulate, simulator, machine, [job.image], MEMORY_TIMINGS[memory], seed)
    jobs: list[Any] = [on_rtl, partial(decode_exactly, compiled, [job.workload])]
    (simulated,), exact = run_together(jobs)
    expected = with_outputs(job.image, exact.logits[0], exact.argmaxes[0])
    if (simulated.memory, simulated.response) == (expected, DONE_RESPONSE):
        return simulated, None
    progress("looking for the first step that differs")
    if found := first_difference(compiled, job.workload, on_rtl(keep_rows=True)[0].rows):
        return simulated, str(found)
    wrong = np.flatnonzero(np.frombuffer(simulated.memory, np.uint8) != np.frombuffer(expected, np.uint8))
    place = describe_address(job.image, int(wrong[0])) if len(wrong) else "the answer"
    return simulated, f"no step that ran differs, but {place} does"
