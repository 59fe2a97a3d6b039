"""The cases of a chip's bench that run seeded weights, with the memory that its exact model leaves."""

from dataclasses import replace

import numpy as np

from ..compiler.images.job import Request
from ..hw.core.registers import Status
from ..models.exact.core.program import run_program
from ..models.exact.core.sequencer import Issued
from ..sim.chip.cases import ChipCase, Run
from ..sim.chip.memory import MEMORY_TIMINGS
from .chips.chip_model import Loaded
from .chips.run_plans import Target

SLOW_HOST_CYCLES = 5


def run_of(target: Target, loaded: Loaded) -> Run:
    job = target.model.job(target.compiled, loaded, loaded.requests)
    image, positions = target.image_bytes(loaded), sum(each.tokens for each in loaded.requests)
    # That is far more than a step takes, even with its loops.
    patience = 2000 + 4 * target.design.step_tokens * max(each.finish for each in target.compiled.times.values())
    run = Run(
        image=b"",
        expected=b"",
        positions=positions,
        status_address=job.status_address,
        patience=patience,
        most_cycles=4 * (positions + 1) * patience + len(image),
        rewritten=job.rewritten,
        describe=lambda address: job.describe(address - job.base) if address >= job.base else f"the byte at {address}",
    )
    return with_image(target, run, image)


def with_image(target: Target, run: Run, image: bytes) -> Run:
    memory, issued = np.frombuffer(image, np.uint8).copy(), list[Issued]()
    answer = run_program(target.compiled.build, memory, issued.append)
    return replace(run, image=image, expected=memory.tobytes(), answer=answer, issued=issued)


def good_run(target: Target, seed: int, positions: int, prompt: int = 0, *, variant: bool = False) -> Run:
    """With a `prompt`, the positions after it are generated."""
    loaded = target.model.seeded(seed, positions := min(positions, target.network.max_positions), variant=variant)
    given = loaded.requests[0].prompt[: prompt or None]
    return run_of(target, replace(loaded, requests=(Request(given, positions - len(given)),)))


def bad_token_run(target: Target, seed: int, position: int, token: int) -> Run:
    """The steps before that of the bad id are decoded and written."""
    loaded = target.model.seeded(seed, position + 1)
    run = run_of(target, replace(loaded, requests=(Request((*loaded.requests[0].prompt[:position], token)),)))
    return replace(run, positions=position - position % target.design.step_tokens)


def model_cases(target: Target, seed: int) -> list[ChipCase]:
    network, one_token = target.network, good_run(target, seed, 1)
    unread = replace(one_token, positions=0)
    refused = (with_image(target, unread, image) for image in target.model.refused_images(one_token.image))
    bad_token = bad_token_run(target, seed, min(1, network.max_positions - 1), network.vocabulary)
    faults = (replace(one_token, fault=fault) for fault in (Status.READ_ERROR, Status.WRITE_ERROR, Status.ABORTED))
    cases = [
        ChipCase("idle_after_reset"),
        ChipCase("prompt_then_greedy", (good_run(target, seed + 1, 3, prompt=2),)),
        ChipCase("bad_headers", tuple(refused), listens_after=SLOW_HOST_CYCLES),
        ChipCase(
            "bad_token_then_stress",
            (bad_token, good_run(target, seed + 2, 2, variant=True)),
            MEMORY_TIMINGS["slow-stress"],
        ),
        ChipCase("reset_in_mid_run", (good_run(target, seed + 3, 2),), MEMORY_TIMINGS["stress"], interrupted=True),
    ]
    if target.design.step_sequences > 1 and network.max_positions > 2:
        loaded = target.model.seeded(seed + 4, 2)
        requests = Request(prompt := loaded.requests[0].prompt, 1), Request(prompt[1:], 1), Request(prompt[:1])
        cases.append(ChipCase("sequences_join_and_leave", (run_of(target, replace(loaded, requests=requests)),)))
    return cases + [ChipCase("bus_errors_and_abort", (*faults, one_token))] * (target.design.bus == "axi")
