from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpugen.flows import predict
from kpugen.hw import load_design
from kpugen.models.cost.fitting import Sample, fit_areas
from kpugen.models.cost.gates import Gates, Logic
from kpugen.models.cost.port import cut
from kpugen.models.cost.runs import Run


@given(st.integers(4, 7), st.integers(0, 3), st.data())
def test_a_copy_is_cut_as_a_walk_over_its_bytes_cuts_it(beat_bits, smaller, data):
    beat, chunk, width = 1 << beat_bits, 1 << beat_bits - smaller, data.draw(st.integers(1, 70))
    source, place, runs = (data.draw(st.integers(*span)) for span in ((0, beat - 1), (0, chunk - 1), (1, 40)))
    stride, pitch = (width + data.draw(st.integers(0, 40)) for _ in range(2))
    places = [
        (run, (source + run * stride + at) // beat, (place + run * pitch + at) // chunk)
        for run in range(runs)
        for at in range(width)
    ]
    expected = len(set(places)), len(list(groupby(each[1] for each in places)))
    assert cut(beat, chunk, source, place, width, runs, stride, pitch) == (*expected, 0, places[-1][1])


@given(st.integers(1, 4096), st.integers(0, 4096))
def test_samples_stand_for_every_position_once(tokens, prompt_length):
    samples = Run(tokens, prompt_length).samples()
    assert sum(samples.values()) == tokens
    assert samples[0] == 1 and max(samples) < tokens and len(samples) < 50


def test_the_fit_finds_known_costs_and_counts_a_strange_module_to_its_parent():
    samples = []
    for flip_flops, selects in ((10, 500), (300, 20), (100, 100), (40, 900)):
        parts = [Logic("mac", 1, Gates(flip_flops, selects)), Logic("dot", 3, Gates(addends=selects))]
        areas = {("mac",): 7.0 * flip_flops, ("mac", "new"): 2.0 * selects, ("mac", "new", "dot32"): 27.0 * selects}
        samples.append(Sample({"mac": parts}, areas))
    usual, kinds = fit_areas(samples)
    assert kinds == {"dot": pytest.approx({"addends": 9}), "mac": pytest.approx({"flip_flops": 7, "selects": 2})}
    assert usual["addends"] == pytest.approx(9)


def test_axi_adds_its_logic_and_its_queue_of_write_data():
    native, axi = (predict(load_design("nano-lite", f"bus={bus}"), tokens=[1]).area_um2 for bus in ("native", "axi"))
    # 16 beats of 128 bits and 16 strobes, at 2^20 bits to a mm².
    assert axi.macro - native.macro == pytest.approx(16 * 144 * 1e6 / 2**20, abs=0.2)
    assert axi.logic > native.logic


def test_a_prediction_says_that_it_leaves_out_axis_cycles():
    assert "native bus" in predict(load_design("nano-lite", "bus=axi"), tokens=[1]).notes[0]
