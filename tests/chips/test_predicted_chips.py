"""The cost model keeps in step with the generator. Other tests build the same chips."""

import pytest

from kpugen.flows import predict, run
from kpugen.flows.cost_fitting import design_inventory
from kpugen.flows.generation import build_rtl
from kpugen.hw import load_design
from kpugen.models.cost.gates import Memory


def test_a_chip_that_was_not_fitted_has_the_predicted_cycles_and_reads(tiny):
    simulated, predicted = run(tiny), predict(tiny)
    assert predicted.cycles == pytest.approx(simulated.cycles, rel=0.01)
    assert predicted.bytes_read_per_token == simulated.bytes_read_per_token
    for unit in ("vector", "mac", "port writes"):
        assert predicted.busy[unit] == simulated.profile.units[unit]


def test_the_macros_have_the_generators_sizes(tiny):
    for design in (tiny, load_design("nano-lite")):
        parts = (part for own in design_inventory(design).values() for part in own)
        built = {module.macro_bits for module in build_rtl(design).modules if module.macro_bits}
        assert {part.bits for part in parts if isinstance(part, Memory)} == built
