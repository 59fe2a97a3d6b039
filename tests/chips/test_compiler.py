"""Compiled programs, run by the exact model and held to the float reference."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from kpugen.compiler.images.nano import NanoImage
from kpugen.compiler.pipeline import compile_chip
from kpugen.compiler.printing import PASSES, listing
from kpugen.hw import ChipParams, InputError, load_design
from kpugen.hw.core.encoding import FieldWidths, decode, encode
from kpugen.hw.core.instructions import LoadRows, Op, Scalar, Vector
from kpugen.models.exact.core.program import execute, run_program
from kpugen.models.exact.core.storage import Storage
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import read_outputs, write_image
from kpugen.networks.reference import decoder


def compile_nano(params, shape=None):
    return compile_chip(NanoImage(params, shape or NanoShape()))


def memory_of(workload):
    return np.frombuffer(write_image(workload), np.uint8).copy()


def logits_of(compiled, workload):
    run_program(compiled.build, memory := memory_of(workload))
    return read_outputs(write_image(workload), memory.tobytes())[0] / 2**18


def expected_of(workload):
    return decoder.decode(workload.shape.network, workload.parameters(), workload.prompt, len(workload.tokens))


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
            return ChipParams(**choices, attnres_lanes=draw([1, 8, 32]), weights_kept_kib=draw([0, 9, 9999])), shape


@pytest.mark.parametrize("seed", range(10))
def test_any_shape_on_any_chip_follows_the_reference(seed):
    params, shape = drawn(seed)
    workload = seeded_workload(seed, 4, shape, prompt_length=3)
    np.testing.assert_allclose(logits_of(compile_nano(params, shape), workload), expected_of(workload), atol=3e-3)


def test_the_bits_are_the_same_whatever_is_kept_and_however_deep_the_pipeline():
    # By the last of these positions, the embedding has been copied to the chip.
    workload, nano = seeded_workload(2, 14), load_design("nano")
    changes = [{}, {"weights_kept_kib": 0}, {"weights_kept_kib": 120}, {"pipeline": 6}]
    chips = [compile_nano(nano.replace(**each)) for each in changes]
    assert [each.placement.keeps_embedding for each in chips] == [True, False, False, True]
    first, *others = (logits_of(each, workload) for each in chips)
    assert all(np.array_equal(first, each) for each in others)


def test_a_kept_expert_is_read_once_and_a_short_run_leaves_some_unread():
    def experts_read(positions):
        issued = execute(Storage(compiled.build, memory_of(seeded_workload(0, positions))))
        loads = (each for each in issued if isinstance(each.instruction, LoadRows))
        return [each.values.x for each in loads if compiled.lines[each.place - 1].name.endswith("e{}.g")]

    compiled = compile_nano(load_design("nano"))
    first, later = experts_read(1), experts_read(9)
    assert len(first) <= 8
    assert len(later) == len(set(later)) == 16


def test_a_tie_in_the_router_goes_to_the_lower_index():
    workload = seeded_workload(0, 1)
    workload.arrays["L0.moe.router.s"][:] = 0
    workload.arrays["L0.moe.bias"][:] = [0, 5, 9, 5, 5, 0, 0, 0]
    storage = Storage(compile_nano(load_design("nano")).build, memory_of(workload))
    next(each for each in execute(storage) if getattr(each.instruction, "op", None) is Op.NEXT_EXPERT)
    assert storage.picks[0].tolist() == [2, 1]


@pytest.mark.parametrize("kib", [0, 1, 30, 70, 100, 130])
def test_kept_weights_stay_within_the_capacity_and_use_most_of_it(kib):
    compiled = compile_nano(ChipParams(weights_kept_kib=kib))
    names = {name.format(expert) for name in compiled.placement.kept_matrices for expert in range(8)}
    kept_kib = sum(each.size_bytes for each in NanoShape().arrays() if each.name[:-2] in names) / 1024
    # A layer's experts, 26 KiB, are kept together or not at all.
    assert kib - 27 < kept_kib <= kib
    assert (compiled.build.ring_words == 0) == (kib == 130)


def test_a_program_does_not_grow_with_the_experts_or_the_positions():
    shapes = (NanoShape(NanoSizes(experts=count, max_positions=most)) for count, most in ((8, 128), (200, 1024)))
    small, large = (compile_nano(ChipParams(), shape).program for shape in shapes)
    assert sum(isinstance(each, Vector) for each in small) == sum(isinstance(each, Vector) for each in large)
    assert len(large) <= len(small) + 10


def test_an_instruction_lies_in_its_word_lowest_field_first():
    widths = FieldWidths(address=8, count=8, wide=32)
    add = Scalar(
        waits=(1, 2, 3, 4, 5, 6, 7), x=8, y=9, z=10, w=11, op=Op.MINIMUM, result=12, immediate=0xABCD, target=5
    )
    # From the top: target, immediate, result, op, w, z, y, x, the waits, and the opcode.
    word = 0x5_0000ABCD_C_3_B_A_9_8_7654321_0
    assert int.from_bytes(encode(add, widths), "little") == word
    with pytest.raises(OverflowError, match="immediate"):
        encode(replace(add, immediate=1 << 32), widths)


def test_every_instruction_survives_its_word():
    compiled = compile_nano(ChipParams())
    widths = compiled.build.widths
    assert [decode(encode(each, widths), widths) for each in compiled.program] == list(compiled.program)


def test_each_pass_prints_its_result():
    compiled = compile_nano(load_design("nano-lite"))
    lines = {
        "graph": r"L0.kda.q: tokens × 2 × 32 = Product x=L0.kda.input weights=L0.kda.q",
        "place": r"state: on the chip",
        "tile": r"while position < tokens",
        "schedule": r"L1.mla.wc: .* = matrix\(.*\)  # cycles \d+ to \d+",
        "allocate": r"L1.mla.wv.cache: window \d+ to \d+",
        "emit": r"L1.mla.wc +matrix weights=ring .*inputs=64 outputs=128 .* after vector:\d",
    }
    assert list(lines) == list(PASSES)
    for name, pattern in lines.items():
        assert re.search(pattern, listing(compiled, name)), name


def test_compiling_again_gives_the_same_program():
    image = NanoImage(ChipParams(), NanoShape())
    assert compile_chip(image).program == compile_chip(image).program == compile_nano(ChipParams()).program


@pytest.mark.parametrize(
    ("choices", "sizes", "message"),
    [
        ({}, NanoSizes(max_positions=1 << 20), "1,048,576 for max_positions, and the chip takes at most 4,096"),
        ({}, NanoSizes(max_positions=4096, mla_heads=128), "elements in its attention cache"),
        ({"step_tokens": 2}, NanoSizes(), "decoded one token at a time"),
    ],
)
def test_a_model_past_the_limits_is_refused(choices, sizes, message):
    with pytest.raises(InputError, match=message):
        compile_nano(ChipParams(**choices), NanoShape(sizes))


@pytest.mark.parametrize("scale", [1, 32767, -32768])
def test_scales_at_their_limits_neither_wrap_nor_vanish(scale):
    workload = seeded_workload(1, 4)
    for name, array in workload.arrays.items():
        if name.endswith(".s"):
            array[:] = scale
    assert decoder.cosine_gaps(logits_of(compile_nano(ChipParams()), workload), expected_of(workload)).max() <= 2e-5
