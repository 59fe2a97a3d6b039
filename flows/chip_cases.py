"""The cases of a chip's bench, with the memory that its exact model leaves: seeded weights, and random programs."""

from dataclasses import replace
from random import Random

import numpy as np

from ..compiler.images.job import Request
from ..hw.core.instructions import Store
from ..hw.core.latencies import MemoryTiming
from ..hw.core.registers import Status
from ..models.exact.core.program import run_program
from ..models.exact.core.sequencer import Issued
from ..sim.chip.cases import ChipCase, Run
from ..sim.chip.memory import MEMORY_TIMINGS
from ..sim.core.listing import Assembled
from ..sim.core.program_generator import ARITHMETIC, EVERYTHING, hopping_programs, random_program
from .chips.chip_model import Loaded
from .chips.run_plans import Target

_QUICK_MEMORY, _SLOW_HOST_CYCLES = MemoryTiming(1, 2, 0), 5
# Each case's memory, its kinds of burst and the work in each of its programs. The first is short, to fail quickly.
_PROGRAM_CASES = {
    "random_program": (MEMORY_TIMINGS["timed"], EVERYTHING, (2500,)),
    "random_programs_on_quick_memory": (_QUICK_MEMORY, EVERYTHING, (6000, 12_000, 12_000)),
    "random_program_on_busy_memory": (MemoryTiming(4, 30, 60), EVERYTHING, (4000,)),
    "random_program_on_distant_memory": (MemoryTiming(150, 40, 5), EVERYTHING, (4000,)),
    "random_arithmetic": (_QUICK_MEMORY, ARITHMETIC, (30_000, 30_000)),
}
# Each of these has a short program of its own for resets to cut off, so that they often find its engine busy.
_CUT_BURSTS = (*["products", "recurrences", "mixes"] * 3, *["vectors", "transfers"] * 2, "scalars")
_SHORT_WORK, _RESETS_OF_EACH = 300, 3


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


def chip_cases(target: Target, seed: int) -> list[ChipCase]:
    return model_cases(target, seed) + program_cases(target, seed)


def model_cases(target: Target, seed: int) -> list[ChipCase]:
    network, one_token = target.network, good_run(target, seed, 1)
    unread = replace(one_token, positions=0)
    refused = (with_image(target, unread, image) for image in target.model.refused_images(one_token.image))
    bad_token = bad_token_run(target, seed, min(1, network.max_positions - 1), network.vocabulary)
    faults = (replace(one_token, fault=fault) for fault in (Status.READ_ERROR, Status.WRITE_ERROR, Status.ABORTED))
    cases = [
        ChipCase("idle_after_reset"),
        ChipCase("prompt_then_greedy", (good_run(target, seed + 1, 3, prompt=2),)),
        ChipCase("bad_headers", tuple(refused), listens_after=_SLOW_HOST_CYCLES),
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


def _program_run(target: Target, program: Assembled, timing: MemoryTiming) -> Run:
    commands = [each.instruction for each in program.issued if each.instruction.engine is not None]
    return Run(
        image=program.image,
        expected=program.expected,
        layout=program.layout,
        answer=program.answer,
        issued=program.issued,
        positions=sum(isinstance(each, Store) and each.ends_position for each in commands),
        status_address=program.status_address,
        # All that wait in the queues may run one after another, with no request.
        patience=1000 + sum(target.compiled.build.queue_depths) * program.longest,
        most_cycles=2000 + 8 * program.work + (timing.latency + timing.jitter) * len(commands),
    )


def program_cases(target: Target, seed: int) -> list[ChipCase]:
    """A chip whose program lies in logic can run no other."""
    build, bits = target.compiled.build, target.design.port_address_bits
    if build.rom:
        return []
    if target.design.bus == "axi":
        # That bench has its own delays and resets, and adds a base that takes half of the addresses.
        program = random_program(build, f"{seed} axi", 10_000, bits - 1)
        return [ChipCase("random_program", (_program_run(target, program, MEMORY_TIMINGS["stress"]),))]
    cases = []
    for name, (timing, kinds, works) in _PROGRAM_CASES.items():
        programs = (random_program(build, f"{seed} {name} {at}", work, bits, kinds) for at, work in enumerate(works))
        cases.append(
            ChipCase(
                name,
                tuple(_program_run(target, each, timing) for each in programs),
                timing,
                eager=True,
                listens_after=_SLOW_HOST_CYCLES,
            )
        )
    return [*cases, _restarts(target, seed)]


def _restarts(target: Target, seed: int) -> ChipCase:
    """Nothing of one run may reach the next, whether it ended or was cut off."""
    build, bits, random = target.compiled.build, target.design.port_address_bits, Random(seed)
    programs = [random_program(build, f"{seed} last", 2500, bits)]
    programs += hopping_programs(build, str(seed), bits)
    runs = []
    for number, kind in enumerate(_CUT_BURSTS):
        program = random_program(build, f"{seed} {kind} {number}", _SHORT_WORK, bits, [kind])
        whole = _program_run(target, program, _QUICK_MEMORY)
        for _ in range(_RESETS_OF_EACH):
            runs += [replace(whole, reset_after=random.randint(program.work // 3, program.work * 3 // 4)), whole]
    runs += [_program_run(target, each, _QUICK_MEMORY) for each in programs]
    return ChipCase("random_restarts", tuple(runs), _QUICK_MEMORY)
