"""Random programs on a whole chip, and what `verify` makes of them."""

from pathlib import Path

import pytest

from kpugen.flows import verify
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.flows.program_cases import program_cases
from kpugen.flows.verification import chip_bench, chosen_cases
from kpugen.hw import load_design
from kpugen.sim.chip.bins import chip_bins
from kpugen.sim.chip.hierarchy import PARTS
from kpugen.sim.chip.inner_benches import inner_benches
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.core.program_generator import hopping_programs, random_program
from kpugen.sim.core.simulation import simulate
from kpugen.sim.core.simulator import build_simulator
from kpugen.sim.equivalence import prove_harmless_in_chip
from kpugen.sim.faults import FaultTrial
from kpugen.sim.mutation import draw_faults

EXAMPLE = Path(__file__).parents[2] / "examples" / "chip-small.toml"


def by_address(layout, content):
    segments = {}
    for addresses in layout:
        segments[addresses.start], content = content[: len(addresses)], content[len(addresses) :]
    return segments


def test_a_pipelined_chip_stores_what_the_exact_model_does(small):
    compiled = Target(small).compiled
    simulator = build_simulator(compiled.build, chip_rtl(compiled, arithmetic="plain"))
    for program in (random_program(compiled.build, "one", 12_000, 32), *hopping_programs(compiled.build, "two", 32)):
        run = simulate(simulator, by_address(program.layout, program.image), MEMORY_TIMINGS["stress"])
        stored = b"".join(run.memory[each.start : each.stop].tobytes() for each in program.layout)
        assert run.answer == program.answer
        assert stored == program.expected != program.image


@pytest.mark.slow
def test_the_programs_use_every_choice_of_every_instruction():
    chip = Target(load_design(EXAMPLE))
    cases = chosen_cases(chip, 0, "random_")
    missed = {name for name, count in chip_bins(chip.compiled.build, cases).items() if not count}
    assert missed == {"status: done", "status: bad header", "status: bad token"}
    assert not any(chip_bins(chip.compiled.build, []).values())
    assert not program_cases(Target(load_design("nano-lite")), 0)


@pytest.mark.slow
def test_coverage_is_given_for_each_part():
    # One short program may end before it has used every engine.
    idle, busy = (verify(EXAMPLE, coverage=True, only=name).coverage for name in ("idle", "_memory"))
    assert [part.name for part in busy.parts] == list(PARTS)
    assert all(less.line.percent + 20 < more.line.percent for less, more in zip(idle.parts, busy.parts, strict=True))
    assert idle.bins["store: its queue is full"] == 0 < busy.bins["store: its queue is full"]


@pytest.mark.slow
def test_the_bench_catches_a_broken_wait_and_a_proof_clears_a_needless_enable():
    chip = Target(load_design(EXAMPLE))
    rtl = chip_rtl(chip.compiled)
    faults = draw_faults(rtl, 10**6, 0)
    # No load of weights needs a store, so only a wait that was added at random can show this one.
    stuck = next(
        each
        for each in faults
        if (each.module, each.expression.register, each.old) == ("chip_weights_queue", "owed0_2", " - ")
    )
    needless = next(each for each in faults if (each.expression.register, each.new) == ("read_z", "1'd1"))
    assert FaultTrial(rtl, chip_bench(chip), [chosen_cases(chip, 0, "random_")], [stuck, needless]).catches(stuck)
    assert prove_harmless_in_chip(rtl, needless) == "same behaviour"


@pytest.mark.slow
def test_the_inner_benches_pass_on_the_chips_modules_and_catch_subtle_faults():
    chip = Target(load_design(EXAMPLE))
    rtl = chip_rtl(chip.compiled)
    faults = draw_faults(rtl, 10**6, 0)
    # Only a routed command straight after a reset needs the one, and the other is below the rounding of most mixes.
    hidden = {
        "vector": next(each for each in faults if (each.expression.register, each.new) == ("lowest_token", "1'd0")),
        "exp2": next(each for each in faults if (each.module, each.old) == ("chip_exp2", "13'hb8a")),
    }
    benches = {each.name: each for each in inner_benches(chip.compiled.build, rtl, 0)}
    assert set(PARTS) - set(benches) == {"scratchpad", "port"}
    assert hidden.keys() <= benches.keys()
    for name, inner in benches.items():
        planted = [hidden[name]] if name in hidden else []
        trial = FaultTrial(inner.rtl, inner.bench, [inner.cases], planted)
        assert all(map(trial.catches, planted))
