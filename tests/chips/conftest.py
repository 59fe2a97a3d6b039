from dataclasses import dataclass

import pytest

from kpugen.flows.generation import chip_rtl
from kpugen.flows.model_files import compile_design
from kpugen.hw import ChipParams
from kpugen.sim.chip.fast import build_simulator, simulate
from kpugen.sim.chip.memory import MEMORY_TIMINGS


@dataclass
class Built:
    design: ChipParams

    def __post_init__(self):
        self.compiled = compile_design(self.design)
        self.simulator = build_simulator(self.compiled.machine, chip_rtl(self.compiled, arithmetic="plain"))

    def __call__(self, *images, memory="timed", seed=0):
        return simulate(self.simulator, self.compiled.machine, images, MEMORY_TIMINGS[memory], seed)


@pytest.fixture(scope="session")
def build():
    return Built
