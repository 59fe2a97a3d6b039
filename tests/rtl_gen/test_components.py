"""The units as plain Amaranth components, in Amaranth's own simulator."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.back import rtlil
from amaranth.lib import stream, wiring
from amaranth.sim import Simulator

from kpugen.hw import KdaOp, KdaParams, MacParams
from kpugen.hw.core.vector_stages import vector_schedules
from kpugen.hw.formats.mx import FP8, quantize_mx
from kpugen.rtl_gen import KdaUnit, MacArray
from kpugen.rtl_gen.common.records import join, link
from kpugen.rtl_gen.common.stages import Stages
from kpugen.rtl_gen.core.vector.fp8_rounder import Fp8Rounder


def simulate(unit, bench):
    simulator = Simulator(unit)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize("arithmetic", ["heaps", "plain"])
def test_mac_array(arithmetic):
    mac = MacArray(MacParams(rows=2, cols=1, weights="int4", activations="int8", arithmetic=arithmetic))
    assert ("$mul" in rtlil.convert(MacArray(mac.params))) == (arithmetic == "plain")

    async def bench(context):
        context.set(
            mac.weights.payload, {"codes": [[9, 5]], "scales": [[3]], "zeros": [[7]], "exponent": -1, "last": 1}
        )
        context.set(mac.activations.payload, {"mantissas": [[10, -4]]})
        context.set(mac.weights.valid, 1)
        context.set(mac.activations.valid, 1)
        await context.tick().repeat(mac.params.latency)
        result = context.get(mac.results.payload)
        assert context.get(mac.results.valid)
        assert result.mantissas[0][0] * 2.0 ** result.exponents[0] == (2 * 10 + 2 * 4) * 3 / 2

    simulate(mac, bench)


def test_kda_unit_with_its_memory():
    kda = KdaUnit(KdaParams(heads=1, key_dim=1, value_dim=1, state_bits=12, vector_bits=8))
    token = {"q": [64], "q_exponent": -6, "k": [64], "k_exponent": -6, "v": [64], "alpha": [2048], "beta": 2048}

    async def bench(context):
        context.set(kda.commands.payload, {"op": KdaOp.STEP, "commit": 1, **token})
        context.set(kda.commands.valid, 1)
        context.set(kda.outputs.ready, 1)
        outputs = [(await context.tick().sample(kda.outputs.payload).until(kda.outputs.valid))[0] for _ in range(2)]
        # 0 moves half way to 64; then 32 decays to 16 and moves half way again.
        assert [output.mantissas[0] * 2.0**output.exponent for output in outputs] == [32, 40]

    simulate(kda, bench)


@pytest.mark.parametrize("bits", [19, 20, 24])
def test_the_fp8_rounder_gives_the_mx_rules_values(bits):
    rng, top = np.random.default_rng(bits), 1 << (bits - 1)
    # The limit of the round-up rule, a carry out of the range, ties, subnormals, and blocks that are not normalized.
    edges = [0, 1, -1, 7 * top // 8, 7 * top // 8 + 1, top - 1, -top, 17 * top // 32, -19 * top // 32]
    blocks = [np.append(rng.integers(-top, top, 31) >> rng.integers(1, bits, 31), edge) for edge in edges]
    blocks += [np.zeros(32, int), *(blocks[3] >> shift for shift in (1, 5, 15))]
    rounder = Fp8Rounder(bits, vector_schedules(3).fp8)

    async def bench(context):
        for block in blocks:
            context.set(rounder.mantissas, sum(int(x) % (1 << bits) << bits * at for at, x in enumerate(block)))
            got = [(context.get(rounder.rounded) >> bits * at) % (1 << bits) for at in range(32)]
            values = [(x - 2 * top * (x >= top)) << context.get(rounder.new_exponent) for x in got]
            assert values == quantize_mx(block, FP8, "round-up").values().tolist()

    simulator = Simulator(rounder)
    simulator.add_testbench(bench)
    simulator.run()


def test_streams_of_unequal_widths_cannot_be_joined():
    narrow, wide = (stream.Signature(bits).create() for bits in (8, 9))
    for connect, ends in ((link, (wide, narrow)), (link, (narrow, wide)), (join, (wide, wiring.flipped(narrow)))):
        m = Module()
        m._MustUse__silence = True
        with pytest.raises(wiring.ConnectionError, match="8"):
            connect(m, *ends)


def test_a_stage_register_cannot_be_made_under_a_condition():
    m, schedule = Module(), vector_schedules(12).sum
    m._MustUse__silence = True
    stages = Stages(m, schedule, Stages.always(schedule))
    stages["top"] = Signal(8)
    with pytest.raises(ValueError, match="top is first read under a condition"), m.If(Signal()):
        stages.at("write", "top")
