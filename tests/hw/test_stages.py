from itertools import pairwise

import pytest

from kpugen.flows import predict
from kpugen.hw import AttnResParams, InputError, KdaParams, MacParams
from kpugen.hw.units.mac_stages import mac_schedule
from kpugen.hw.units.stages import Schedule, Step, balance, cut_within

STEPS = (("a", 3.0), ("b", 1.0), ("c", 1.0), ("d", 1.0), ("e", 2.0), ("f", 1.0))


def test_registers_even_out_the_stages():
    assert balance(STEPS, 3, ()).cuts == ("a", "d", "f")
    assert balance(STEPS, 3, ("b",)).cuts == ("b", "d", "f")
    assert balance(STEPS, 3, ()).registers("a", "e") == [0, 1]
    assert balance(STEPS, 3, ()).registers("b", "d") == []


@pytest.mark.parametrize("size", [{"rows": 1, "cols": 1, "weights": "mxfp4"}, {}, {"rows": 1024, "cols": 64}])
def test_every_depth_has_its_registers_and_the_loop_has_a_stage_to_itself(size):
    for depth in range(4, 13):
        design = MacParams(pipeline=depth, **size)
        cuts = mac_schedule(design).cuts
        assert len(cuts) == depth == design.timing["from the last tile to its result"]
        assert ("align", "accumulate") in pairwise(cuts)


def test_latency_can_be_read_on_the_class_and_on_a_design():
    assert (MacParams.latency, MacParams().latency, MacParams(pipeline=7).latency) == (3, 3, 7)
    assert (AttnResParams.latency, AttnResParams(registered_ports=True).latency) == (7, 9)


def test_the_cheapest_registers_keep_each_stage_within_its_delay():
    steps = (Step("a", 1, cost=5), Step("b", 1), Step("c", 1, cost=5), Step("d", 3), Step("e", 1))
    assert cut_within(steps, 2, ()).cuts == ("b", "c", "d")
    assert cut_within(steps, 5, ()).cuts == ("b",)
    assert cut_within(steps, 9, ("e",)).cuts == ("e",)


def test_a_branch_ends_with_the_stages_beside_it_and_keeps_its_own_registers():
    main = Schedule(("a", "b", "c", "d"), ("a", "b", "c"))
    short, long = Schedule(("x_0",), ()), Schedule(("x_0", "x_1", "x_2", "x_3"), ("x_0", "x_1", "x_2"))
    merged = main.beside(short, "b", "c")
    assert [merged.stage_of(step) for step in ("a", "b", "x_0", "c", "d")] == [0, 1, 2, 2, 3]
    merged = main.beside(long, "b", "c")
    assert [merged.stage_of(step) for step in ("a", "x_0", "x_1", "b", "x_2", "c", "x_3")] == [0, 1, 2, 3, 3, 4, 4]
    assert merged.part("x").cuts == ("0", "1", "2")


@pytest.mark.parametrize("kind", [KdaParams, AttnResParams])
def test_a_deeper_unit_has_more_latency_and_the_same_rate(kind):
    designs = [kind(pipeline=depth, memories_ports=1, registered_ports=True) for depth in range(3, 13)]
    latencies = [design.latency for design in designs]
    assert latencies == sorted(latencies)
    assert latencies[0] < latencies[1] < latencies[-1]
    assert {next(iter(design.timing.values())) for design in designs} == {33 if kind is KdaParams else 4}


@pytest.mark.parametrize("depth", [2, 13])
def test_other_depths_are_refused(depth):
    with pytest.raises(InputError, match="choose 3 to 12"):
        MacParams(pipeline=depth)


def test_predicted_area_has_the_added_registers():
    plain, deeper, deepest = (predict(MacParams(pipeline=n), recipe="area").area_um2.total for n in (3, 6, 12))
    assert plain < deeper < deepest
