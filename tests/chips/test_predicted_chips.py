"""The cost model keeps in step with the generator. Other tests build the same chips."""

import re
from collections import Counter

import numpy as np
import pytest

from kpugen.compiler.images.job import Request
from kpugen.flows import predict, run
from kpugen.flows.chips.model_files import compile_design
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.flows.hierarchy import instances_of
from kpugen.flows.runs.modelled_runs import model_run
from kpugen.flows.synthesis.activity import owners_of
from kpugen.hw.core.instructions import FIRST_INSTRUCTION, MOST_UNFINISHED, Engine
from kpugen.models.cost.area import inventory
from kpugen.models.cost.gates import Logic, Memory
from kpugen.sim.chip.memory import MEMORY_TIMINGS


def test_a_chip_that_was_not_fitted_has_the_predicted_cycles(tiny):
    assert predict(tiny).cycles == pytest.approx(run(tiny).cycles, rel=0.02)


def test_a_chip_that_was_not_fitted_has_the_predicted_work_and_reads(tiny):
    simulated, predicted = run(tiny), predict(tiny)
    assert predicted.bytes_read_per_token == simulated.bytes_read_per_token
    for unit in ("vector", "mac", "port writes"):
        assert predicted.busy[unit] == simulated.profile.units[unit]


def test_with_a_bypass_and_single_ports_a_command_waits_a_cycle_longer_for_weights(small):
    chip = Target(small.replace(pipeline=2, weights_kept_kib="all"))
    timeline = model_run(chip, [Request((0,))], MEMORY_TIMINGS["timed"], [1.0, 1.0]).timeline
    waits = np.array([each.waits[Engine.WEIGHTS] for each in chip.compiled.program])
    waits, loads = waits[timeline["step"] - FIRST_INSTRUCTION], np.flatnonzero(timeline["engine"] == Engine.WEIGHTS)
    awaited = np.searchsorted(loads, np.arange(len(timeline))) - 1 - waits
    does_wait = (waits < MOST_UNFINISHED) & (awaited >= 0)
    assert (timeline["valid"][does_wait] - timeline["finished"][loads[awaited[does_wait]]]).min() == 2


@pytest.mark.parametrize(("tokens", "generate"), [([[1, 2], [3], [4, 5, 6]], 3), (list(range(12)), 0)])
def test_a_batch_and_a_prompt_take_the_predicted_cycles(small, tokens, generate):
    simulated, predicted = (job(small, tokens=tokens, generate=generate) for job in (run, predict))
    assert predicted.cycles == pytest.approx(simulated.cycles, rel=0.02)


@pytest.mark.parametrize(
    ("chip", "changes"), [("tiny", {}), ("tiny", {"bus": "axi"}), ("small", {}), ("small", {"pipeline": 3})]
)
def test_each_unit_has_the_generators_macros_and_about_its_flip_flops(request, chip, changes):
    compiled = compile_design(request.getfixturevalue(chip).replace(**changes))
    bus = compiled.image.params.bus
    rtl = chip_rtl(compiled, arithmetic="plain")
    places, modules = instances_of(rtl), {module.name: module for module in rtl.modules}
    macros, flip_flops = Counter(), Counter()
    for place, unit in owners_of(places, "fetch").items():
        module = modules[places[place]]
        if module.macro_bits:
            macros[unit, module.macro_width, module.macro_bits, module.macro_ports] += 1
        else:
            flip_flops[unit] += sum(int(top or 0) + 1 for top in re.findall(r"\breg (?:\[(\d+):0\])?", module.verilog))

    parts = inventory(compiled.build, bus).items()
    memories = ((unit, part) for unit, own in parts for part in own if isinstance(part, Memory))
    assert Counter((unit, part.macro_width, part.bits, part.ports) for unit, part in memories) == macros
    # The model counts the registers inside adder trees, which the plain form does not have.
    if compiled.build.pipeline > 3:
        return
    counted = {
        unit: sum(part.count * part.gates.flip_flops for part in own if isinstance(part, Logic)) for unit, own in parts
    }
    # A register may hold a beat of which only a part is read. Synthesis removes the rest, so the model leaves it out.
    assert counted == pytest.approx(dict(flip_flops), rel=0.1, abs=8 * compiled.build.port_bytes)
