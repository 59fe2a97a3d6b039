"""The cases of a chip's bench that run random programs, with the memory that its exact model leaves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from ..hw.core.instructions import Store
from ..hw.core.latencies import MemoryTiming
from ..sim.chip.cases import ChipCase, Run
from ..sim.chip.memory import MEMORY_TIMINGS
from ..sim.core.listing import Assembled
from ..sim.core.program_generator import ARITHMETIC, EVERYTHING, hopping_programs, random_program
from .chip_cases import SLOW_HOST_CYCLES
from .chips.run_plans import Target

_QUICK_MEMORY = MemoryTiming(1, 2, 0)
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


def program_cases(target: Target, seed: int) -> dict[str, Callable[[], ChipCase]]:
    """Each case's maker, by name, since a case takes seconds to make. A program in logic leaves room for no other."""
    if target.compiled.build.rom:
        return {}
    if target.design.bus == "axi":
        return {"random_program": partial(_on_axi, target, seed)}
    makers = {name: partial(_on_native_port, target, seed, name) for name in _PROGRAM_CASES}
    return {**makers, "random_restarts": partial(_restarts, target, seed)}


def _on_axi(target: Target, seed: int) -> ChipCase:
    """That bench has its own delays and resets, and adds a base that takes half of the addresses."""
    program = random_program(target.compiled.build, f"{seed} axi", 10_000, target.design.port_address_bits - 1)
    return ChipCase("random_program", (_program_run(target, program, MEMORY_TIMINGS["stress"]),))


def _on_native_port(target: Target, seed: int, name: str) -> ChipCase:
    build, bits, (timing, kinds, works) = target.compiled.build, target.design.port_address_bits, _PROGRAM_CASES[name]
    programs = (random_program(build, f"{seed} {name} {at}", work, bits, kinds) for at, work in enumerate(works))
    runs = tuple(_program_run(target, each, timing) for each in programs)
    return ChipCase(name, runs, timing, eager=True, listens_after=SLOW_HOST_CYCLES)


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
