"""Compiled programs, run by the exact model and held to the float reference."""

import random

import numpy as np
import pytest

from kpugen.compiler.compiler import compile_chip
from kpugen.compiler.listing import listing
from kpugen.compiler.nano_layout import NanoLayout
from kpugen.hw import ChipParams, InputError, load_design
from kpugen.hw.core.isa import Op, flat_fields
from kpugen.hw.core.machine import store_word_bytes
from kpugen.models.exact.chip import decode_exactly
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.reference.decoder import cosine_gaps, decode


def compile_nano(params, shape):
    return compile_chip(NanoLayout(params, shape))


def drawn(seed):
    draw = random.Random(seed).choice
    while True:
        layers, experts = draw([1, 2, 4]), draw([1, 3, 12, 40])
        mla = (draw([1, 3]), draw([4, 16, 24]), draw([2, 16]), draw([8, 24, 64]), draw([16, 48, 128]))
        kda = (draw([1, 2, 6]), draw([2, 16, 24, 32]), draw([1, 3, 4]))
        moe = (experts, min(experts, draw([1, 2, 6])), draw([0, 1, 2]), draw([8, 32]))
        sizes = NanoSizes(layers, draw([6, 48, 64, 128, 192]), *mla, *kda, *moe, draw([1, 3]), draw([7, 200]), 40)
        shape = NanoShape(sizes, draw(range(1 << layers)), draw([32, 64, 128]))
        if not shape.misfit():
            choices = {"mac_rows": draw([32, 128]), "mac_cols": draw([1, 8, 64]), "vector_lanes": draw([4, 16, 32])}
            return ChipParams(**choices, attnres_lanes=draw([1, 8, 32])), shape


@pytest.mark.parametrize("seed", range(10))
def test_any_shape_on_any_chip_follows_the_reference(seed):
    params, shape = drawn(seed)
    compiled, workload = compile_nano(params, shape), seeded_workload(seed, 6, shape, prompt_length=4)
    expected = decode(shape.network, workload.parameters(), workload.prompt, 6)
    np.testing.assert_allclose(decode_exactly(compiled, [workload]).logits[0] / 2**18, expected, atol=2e-3)
    assert len(listing(compiled).splitlines()) > len(compiled.steps) + len(compiled.notes)


def test_workloads_decoded_together_give_the_bits_that_they_give_alone():
    compiled = compile_nano(load_design("nano"), NanoShape())
    workloads = [seeded_workload(seed, 3, prompt_length=seed) for seed in range(3)]
    together = decode_exactly(compiled, workloads).logits
    assert np.array_equal(together, [decode_exactly(compiled, [each]).logits[0] for each in workloads])


def test_a_tie_in_the_router_goes_to_the_lower_index():
    compiled, workload = compile_nano(load_design("nano"), NanoShape()), seeded_workload(0, 1)
    workload.arrays["L0.moe.router.s"][:] = 0
    workload.arrays["L0.moe.bias"][:] = [0, 5, 9, 5, 5, 0, 0, 0]
    assert decode_exactly(compiled, [workload]).picks[0, 0, :2].tolist() == [2, 1]


@pytest.mark.parametrize("kib", [0, 1, 30, 70, 100, 130])
def test_kept_weights_stay_within_the_capacity_and_use_most_of_it(kib):
    params = ChipParams(weights_kept_kib=kib)
    plan = compile_nano(params, NanoShape()).weights
    kept_kib = (plan.store_words - plan.ring_words) * store_word_bytes(params) / 1024
    # A layer's experts, 29 KiB, are kept together or not at all.
    assert kib - 29 < kept_kib <= kib
    assert (plan.ring_words == 0) == (kib == 130)


def test_a_program_does_not_grow_with_the_experts_or_the_positions():
    small, large = (
        compile_nano(ChipParams(), NanoShape(NanoSizes(experts=experts, max_positions=positions))).machine
        for experts, positions in ((8, 64), (200, 1024))
    )
    assert len(small.vector_program) == len(large.vector_program)
    assert len(small.fetch_program) == len(large.fetch_program)
    assert sum(each.op == Op.RECEIVE for each in large.fetch_program) >= 4


def test_words_hold_every_field():
    machine = compile_nano(ChipParams(), NanoShape()).machine
    program, code = machine.fetch_program, machine.fetch_code
    for instruction, word in zip(program, code.words, strict=True):
        for name, width in code.widths:
            assert word % (1 << width) == flat_fields(instruction)[name]
            word >>= width


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (NanoSizes(max_positions=1 << 20), "1,048,576 for max_positions, and the chip takes at most 4,096"),
        (NanoSizes(max_positions=4096, mla_heads=128), "elements in its attention cache"),
    ],
)
def test_a_model_past_the_limits_is_refused(sizes, message):
    with pytest.raises(InputError, match=message):
        compile_nano(ChipParams(), NanoShape(sizes))


@pytest.mark.parametrize("scale", [1, 32767, -32768])
def test_scales_at_their_limits_neither_wrap_nor_vanish(scale):
    workload = seeded_workload(1, 4)
    for name, array in workload.arrays.items():
        if name.endswith(".s"):
            array[:] = scale
    logits = decode_exactly(compile_nano(ChipParams(), NanoShape()), [workload]).logits[0].astype(float)
    expected = decode(workload.shape.network, workload.parameters(), workload.prompt, 4)
    assert cosine_gaps(logits, expected).max() <= 2e-5
