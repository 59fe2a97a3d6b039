from itertools import pairwise
from random import Random

import pytest
from amaranth.sim import Simulator

from kpugen.flows import verify
from kpugen.flows.generation import build_rtl
from kpugen.hw import InputError, MacParams, load_design
from kpugen.hw.axi import READ_GATHERING, WRITE_GATHERING
from kpugen.rtl_gen.axi.bursts import BurstGatherer
from kpugen.rtl_gen.units import build_unit


def simulate(block, bench):
    simulator = Simulator(block)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def gather(addresses, beat_bytes, gathering, chance):
    gatherer, random, bursts = BurstGatherer(32, beat_bytes, gathering), Random(0), []

    async def bench(context):
        context.set(gatherer.base_page, 5)
        left, offering, held = list(addresses), False, None
        while left or context.get(gatherer.is_open):
            offering = bool(left) and (offering or random.random() < chance)
            context.set(gatherer.beats.valid, offering)
            context.set(gatherer.beats.payload.addr, left[0] if offering else random.getrandbits(32))
            context.set(gatherer.bursts.ready, taken := random.random() < chance)
            burst = gatherer.bursts.payload
            shown = context.get(gatherer.bursts.valid) and (context.get(burst.addr), context.get(burst.len) + 1)
            assert not held or shown == held
            held = None if taken else shown
            bursts.extend([shown] if shown and taken else [])
            if offering and context.get(gatherer.beats.ready):
                left, offering = left[1:], False
            await context.tick()

    simulate(gatherer, bench)
    return [(address - 5 * 4096, beats) for address, beats in bursts]


def test_a_burst_ends_at_its_longest_at_a_gap_and_at_a_4_kb_boundary():
    addresses = [*range(4096 - 20 * 16, 4096 + 32, 16), 4096 + 16, 8192 + 32]
    expected = [(4096 - 320, 16), (4096 - 64, 4), (4096, 2), (4096 + 16, 1), (8192 + 32, 1)]
    assert gather(addresses, 16, READ_GATHERING, 1) == expected


@pytest.mark.parametrize(("beat_bytes", "gathering"), [(16, READ_GATHERING), (128, WRITE_GATHERING)])
def test_bursts_hold_every_beat_in_order_under_stalls(beat_bytes, gathering):
    random, addresses = Random(1), []
    for _ in range(40):
        start = 4096 * random.randint(1, 3) - beat_bytes * random.randrange(24)
        addresses += range(start, start + beat_bytes * random.randint(1, 24), beat_bytes)
    bursts = gather(addresses, beat_bytes, gathering, 0.6)
    assert [start + beat_bytes * at for start, beats in bursts for at in range(beats)] == addresses
    assert all(start % 4096 + beat_bytes * beats <= 4096 for start, beats in bursts)
    assert any(b - a == beat_bytes and b % 4096 == 0 for a, b in pairwise(addresses))


def test_tdata_has_each_field_from_a_byte_boundary():
    design = MacParams(rows=1, cols=1, weights="int4", bus="axi")
    ports = {port.name: port.width for port in build_rtl(design).top.ports}
    streams = {"s_axis_weights": 48, "s_axis_activations": 32, "m_axis_results": 48}
    expected = {f"{name}_t{part}": 1 for name in streams for part in ("valid", "ready")}
    expected |= {f"{name}_tdata": bits for name, bits in streams.items()}
    assert ports == expected | {"clk": 1, "rst_n": 1, "s_axis_weights_tlast": 1}

    unit, results = build_unit(design), []

    async def bench(context):
        context.set(unit.rst_n, 1)
        # The code 7, the scale 2, the zero point 1 and the exponent 0, with noise in the padding.
        context.set(unit.s_axis_weights_t.payload, {"data": 0xFC00_F1_0002_F7, "last": 1})
        context.set(unit.s_axis_activations_t.payload.data, 0x0003_0064)
        for stream in (unit.s_axis_weights_t, unit.s_axis_activations_t):
            context.set(stream.valid, 1)
        results.extend(
            await context.tick().sample(unit.m_axis_results_t.payload.data).until(unit.m_axis_results_t.valid)
        )

    simulate(unit, bench)
    mantissa, exponent = results[0] & 0xFFFFFF, (results[0] >> 24) - 1024
    assert mantissa * 2.0**exponent == (7 - 1) * 2 * 100 * 2**3


@pytest.mark.parametrize(
    "words", ["mac rows=3 cols=2", "kda heads=2 key_dim=3 value_dim=2 lanes=3", "attnres width=3 sources=2 lanes=2"]
)
def test_a_units_bench_passes_through_axi_stream(words):
    result = verify(load_design(*words.split(), "bus=axi"), simulator="icarus", only="reset")
    assert result.passed and any(case.beats_checked for case in result.cases)


def test_a_tdata_too_wide_is_refused():
    with pytest.raises(InputError, match="bits wide, and the most is 65,535"):
        build_unit(MacParams(rows=1, cols=1024, batch=2, output_bits=32, bus="axi"))
