import pytest

from kpugen.flows import predict
from kpugen.hw import load_design
from kpugen.models.cost.fitting import Sample, fit_areas
from kpugen.models.cost.gates import Gates, Logic


def test_the_fit_finds_known_costs_and_counts_a_strange_module_to_its_parent():
    samples = []
    for flip_flops, selects in ((10, 500), (300, 20), (100, 100), (40, 900)):
        parts = [Logic("mac", 1, Gates(flip_flops, selects)), Logic("dot", 3, Gates(addends=selects))]
        areas = {("mac",): 7.0 * flip_flops, ("mac", "new"): 2.0 * selects, ("mac", "new", "dot32"): 27.0 * selects}
        samples.append(Sample({"mac": parts}, areas))
    usual, kinds = fit_areas(samples)
    assert kinds == {"dot": pytest.approx({"addends": 9}), "mac": pytest.approx({"flip_flops": 7, "selects": 2})}
    assert usual["addends"] == pytest.approx(9)


def test_axi_adds_its_logic_and_its_queues_of_data():
    native, axi = (predict(load_design("nano-lite", f"bus={bus}"), tokens=[1]).area_um2 for bus in ("native", "axi"))
    # 16 written beats of 128 bits and 16 strobes, and the fewest read beats that a macro has, at 2^20 bits to a mm².
    assert axi.macro - native.macro == pytest.approx((16 * 144 + 8 * 128) * 1e6 / 2**20, abs=0.2)
    assert axi.logic > native.logic


def test_a_prediction_says_that_it_leaves_out_axis_cycles():
    assert "native bus" in predict(load_design("nano-lite", "bus=axi"), tokens=[1]).notes[0]
