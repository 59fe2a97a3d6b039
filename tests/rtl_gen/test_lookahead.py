"""The two-stage accumulator against the exact model, with sums so narrow that they often cancel or fill up."""

from collections import Counter

import numpy as np
import pytest
from amaranth.sim import Simulator

from kpugen.hw.formats.arithmetic import AccumulatorFormat
from kpugen.models.exact.arithmetic import NO_TOP, Sum, bit_length, shift, top_of
from kpugen.rtl_gen.common.lookahead import LookaheadAccumulator, halves_bits

LOWEST_TOP = -2048


@pytest.mark.parametrize(("terms", "start"), [(1, 0), (3, 0), (1, 5)])
def test_it_sums_as_the_model_does_through_gaps_and_stalls(terms, start):
    form = AccumulatorFormat(
        terms=terms, term_bits=4, exponent_bits=12, precision=3, start_total=start, start_top=start // 2
    )
    unit, rng, met = LookaheadAccumulator(form), np.random.default_rng(terms), Counter()
    bits = halves_bits(form)

    async def bench(context):
        model, pending, lean = None, None, 0
        for _ in range(1500):
            advance, valid, first = rng.random() < 0.8, rng.random() < 0.8, rng.random() < 0.08 or not lean
            mantissas = np.clip(rng.integers(-8, 8, terms) + lean, -8, 7) * (rng.random(terms) < 0.8)
            exponents = rng.integers(-1, 2, terms) + rng.choice([0, -70, 4, 64, -900], p=[0.9, 0.03, 0.03, 0.02, 0.02])
            tops = top_of(mantissas, exponents)
            lead = LOWEST_TOP if tops.max() == NO_TOP else int(tops.max())
            halves = shift(mantissas, lead - form.precision - 1 - exponents)
            context.set(unit.halves, sum(int(each) % 2**bits << at * bits for at, each in enumerate(halves)))
            context.set(unit.lead, lead)
            context.set(unit.first, bool(first))
            context.set(unit.take, bool(advance and valid))
            context.set(unit.pending, pending is not None)
            context.set(unit.add, bool(advance) and pending is not None)
            await context.tick()
            if not advance:
                continue
            if pending:
                starts, *added = pending
                if not starts:
                    met["cancelled"] += model.total == 0 and model.top > added[2].max() > NO_TOP
                    met["crowded"] += bit_length(model.total) > form.safe_bits
                model = (Sum.start(form) if starts else model).add(*added)
                assert (context.get(unit.total), context.get(unit.is_zero)) == (model.total, model.total == 0)
                assert model.total == 0 or context.get(unit.top) == model.top
            pending = (first, mantissas, exponents, tops) if valid else None
            if valid and first:
                lean = int(rng.choice([-5, -1, 1, 5]))

    simulator = Simulator(unit)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert min(met["cancelled"], met["crowded"]) > 0, met
