import struct

import numpy as np
import pytest

from kpugen.hw import InputError
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import read_image, write_image
from kpugen.networks.reference.decoder import Decoder, decode

CASES = ["long", "short", "group64", "greedy"]


def logits(workload):
    return decode(workload.shape.network, workload.parameters(), workload.prompt, len(workload.tokens))


@pytest.mark.parametrize("case", CASES)
def test_images_are_written_back_byte_for_byte(data, case):
    image = (data / "nano" / case / "image.bin").read_bytes()
    assert write_image(read_image(image)) == image


@pytest.mark.parametrize("case", CASES)
def test_the_reference_gives_nano_kpus_logits(data, case):
    workload = read_image((data / "nano" / case / "image.bin").read_bytes())
    assert np.abs(logits(workload) - np.load(data / "nano" / case / "logits.npy")).max() < 1e-4


def test_the_reference_matches_nano_kpus_trace(data):
    workload = read_image((data / "nano" / "long" / "image.bin").read_bytes())
    expected = dict(np.load(data / "nano" / "long" / "trace.npz"))
    decoder = Decoder(workload.shape.network, workload.parameters())
    for position, token in enumerate(workload.tokens):
        decoder.step(token)
        for name in ("L0.kda.core", "L1.mla.ctx", "L0.moe.sel", "L1.moe.sel", "L0.out", "L1.out"):
            np.testing.assert_allclose(decoder.trace[name], expected[name][position], atol=1e-4, err_msg=name)


def test_seeded_workloads_are_like_the_benchmarks(data):
    theirs, ours = read_image((data / "nano" / "long" / "image.bin").read_bytes()), seeded_workload(0)
    assert ours.shape == theirs.shape
    for name, array in theirs.arrays.items():
        if array.size >= 64:
            ends = np.array([[each.min(), each.max()] for each in (array, ours.arrays[name])], float)
            assert np.abs(ends[0] - ends[1]).max() <= 0.2 * np.ptp(ends[0]), name
    assert logits(ours).std() == pytest.approx(logits(theirs).std(), rel=0.1)


def test_another_shape_survives_an_image():
    sizes = NanoSizes(
        layers=4, hidden=128, kda_heads=3, kda_head_dim=16, mla_heads=1, experts=5, top_k=3, vocabulary=30
    )
    workload = seeded_workload(1, 5, NanoShape(sizes, mla_mask=0b1100, group=64), prompt_length=2)
    again = read_image(write_image(workload))
    assert [layer.attention.prefix for layer in again.shape.network.layers] == ["kda", "kda", "mla", "mla"]
    np.testing.assert_array_equal(logits(again), logits(workload))


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (0, 0, "not a nano image"),
        (1, 2, "upgrade"),
        (2, 2**32 - 1, "for layers"),
        (3, 2**20, "lacks emb.q"),
        (3, 63, "must be even"),
        (13, 9, "for top_k; it must be 1 to 8"),
        (19, 65, "for tokens; it must be 1 to 64"),
        (20, 100, "group size"),
        (21, 0b01, "lacks L0.mla.wc.q"),
        (22, 2**30, "end of its descriptors"),
        (22, 10, "lacks"),
        (24, 0, "it must follow the header"),
        (24, 256, "ids must be under 512"),
    ],
)
def test_a_bad_header_is_named(word, value, message):
    image = bytearray(write_image(seeded_workload(0, 2)))
    struct.pack_into("<I", image, 4 * word, value)
    with pytest.raises(InputError, match=message):
        read_image(bytes(image))


@pytest.mark.parametrize("length", [0, 100, 5000])
def test_a_truncated_image_is_named(length):
    with pytest.raises(InputError, match="ends at byte"):
        read_image(write_image(seeded_workload(0, 2))[:length])
