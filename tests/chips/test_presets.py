"""The two preset chips on nano-kpu's cases, whose logits come from its own reference."""

import numpy as np
import pytest

from kpugen.flows import predict, run
from kpugen.hw import load_design
from kpugen.networks.nano_image import read_header

CASES = ("long", "short", "group64", "greedy")
MOST_CYCLES_PER_TOKEN = {"nano": 500, "nano-lite": 4803}


@pytest.mark.parametrize("preset", ["nano", "nano-lite"])
def test_one_build_meets_the_benchmarks_rules(preset, data, build):
    results = {case: run(preset, image=data / "nano" / case / "image.bin") for case in CASES}
    for case, result in results.items():
        assert (result.passed, result.difference) == (True, None)
        logits, expected = result.logits, np.load(data / "nano" / case / "logits.npy").astype(float)
        cosines = (logits * expected).sum(axis=1) / np.linalg.norm(logits, axis=1) / np.linalg.norm(expected, axis=1)
        assert (1 - cosines).max() <= 2e-5
        chosen = expected[np.arange(result.tokens), result.argmaxes]
        assert np.all(expected.max(axis=1) - chosen <= 0.01 * expected.std(axis=1))
        assert result.argmaxes == tuple(logits.argmax(axis=1))

    long = results["long"]
    assert long.cycles_per_token <= MOST_CYCLES_PER_TOKEN[preset]
    assert results["greedy"].cycles <= 1.05 * long.cycles
    assert long.bytes_read_per_token >= (62_250 if preset == "nano-lite" else 62_250 / 48)
    assert sum(part.total for part in long.profile.parts) == pytest.approx(long.cycles_per_token, abs=0.1)
    # The matrices alone have 131,200 multiply-adds.
    assert long.profile.units["mac"] * long.design.mac.multiply_adds >= 131_200
    assert predict(preset, image=data / "nano" / "long" / "image.bin").cycles == pytest.approx(long.cycles, rel=0.02)

    chip = build(load_design(preset))
    image = (data / "nano" / ("long" if preset == "nano" else "short") / "image.bin").read_bytes()
    memories = enumerate(("timed", "slow", "stress", "slow-stress"))
    timed, slow, *stressed = (chip(image, memory, seed, watch=[range(len(image))]) for seed, memory in memories)
    assert all(np.array_equal(other.memory, timed.memory) for other in (slow, *stressed))
    assert timed.watched[-1].address == read_header(image)[1].status_address
    assert slow.cycles <= 1.1 * timed.cycles
