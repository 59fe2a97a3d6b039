"""How a die's cores work through batches and prompts."""

import numpy as np
import pytest

from kpugen import flows
from kpugen.hw import InputError

SHARED_WEIGHTS, CACHED, SCORE_PRODUCTS, STATE_BYTES = 12_155_092_992, 13_824, 24 * 96 * 1088, 4 * 108_527_616
# Cycles are then nanoseconds, and memory is never the limit.
ONE_CORE = {
    "die.cores": 1,
    "die.clock_mhz": 1000,
    "compute_efficiency": 1,
    "mac.cols": 1,
    "port.bits": 2048,
    "count": 1,
}


def estimate(tokens, sequences=256, array_batch=1, **keys):
    step = {"step.tokens": tokens, "step.sequences": sequences, "mac.batch": array_batch}
    return flows.estimate("kimi-k3", "k3-mini", **ONE_CORE | step | keys)


def part(parts, name):
    return next(each for each in parts if each.name == name)


@pytest.mark.parametrize(
    ("tokens", "sequences", "batch", "drafts", "steps"),
    [(1, 1, 8, 0, 8), (8, 8, 8, 0, 1), (8, 8, 9, 0, 2), (64, 2, 8, 0, 4), (8, 8, 4, 2, 2), (2, 2, 3, 3, 6)],
)
def test_weights_are_read_once_in_a_step(tokens, sequences, batch, drafts, steps):
    result, alone = estimate(tokens, sequences, batch=batch, drafts=drafts), estimate(1)
    for name, figure in (("shared experts", "size_bytes"), ("layer latency", "ms")):
        expected = steps * getattr(part(alone.parts, name), figure)
        assert getattr(part(result.parts, name), figure) == pytest.approx(expected)


def test_an_array_alone_takes_steps_of_its_batch():
    wide, narrow = (flows.estimate("kimi-k3", "mac", tp=8, batch=8, **{"mac.batch": each}) for each in (4, 1))
    assert 4 * part(wide.parts, "shared experts").size_bytes == part(narrow.parts, "shared experts").size_bytes


@pytest.mark.parametrize(("batch", "tiles"), [(1, 1), (4, 1), (5, 2)])
def test_a_batch_shares_a_tile(batch, tiles):
    result = estimate(8, array_batch=4, batch=batch)
    assert part(result.parts, "shared experts").ms == pytest.approx(tiles * 4 * SHARED_WEIGHTS / 32 / 1e6)


@pytest.mark.parametrize(("array_batch", "batch"), [(8, 2), (8, 256), (2, 100), (4, 256)])
def test_experts_batches_against_sampled_routings(array_batch, batch):
    scores = np.random.default_rng(2).random((20, batch, 896))
    tokens = (scores <= np.partition(scores, 15)[..., 15:16]).sum(1)
    experts = part(estimate(256, array_batch=array_batch, batch=batch).parts, "routed experts")
    weights = 92 * 3 * 3072 * 3584
    assert experts.ms == pytest.approx(np.ceil(tokens / array_batch).sum(1).mean() * weights / 32 / 1e6, 0.02)
    assert experts.size_bytes == pytest.approx((tokens > 0).sum(1).mean() * weights * 17 / 32, 0.02)


@pytest.mark.parametrize(("bits", "passes"), [(8, 2), (14, 4), (20, 4)])
def test_attention_takes_a_pass_of_the_array_for_each_4_bits(bits, passes):
    cache = part(estimate(1, array_batch=8, context=1000, cache_bits=bits).parts, "attention cache")
    assert (cache.ms, cache.size_bytes) == pytest.approx((SCORE_PRODUCTS * passes / 256e3, 1000 * CACHED * passes / 2))


def test_a_prompt_goes_in_steps_and_its_recurrence_token_by_token():
    state = part(estimate(64, prompt=640, kda_lanes=16).prefill.parts, "recurrent state")
    assert state.ms == pytest.approx(640 * STATE_BYTES / 4 / 16 / 1e6)
    # A word of 16 mantissas of 24 bits and an exponent takes 50 bytes.
    assert state.size_bytes == pytest.approx(10 * 2 * (STATE_BYTES / 4 * 50 / 16 + 2 * 7_630_848))


def test_batches_and_steps_cost_area():
    plain, stepped, batched = (each.die for each in (estimate(1, 1), estimate(64, 1), estimate(1, 1, array_batch=8)))
    assert stepped.sram_mm2 > plain.sram_mm2 and batched.logic_mm2 > plain.logic_mm2


@pytest.mark.parametrize("word", ["weights.kept_kib=all", "state.kept_kib=64", "program=auto"])
def test_a_key_that_a_core_ignores_is_refused(word):
    with pytest.raises(InputError, match="changes nothing"):
        flows.estimate("kimi-k3", "k3-mini", word)


def test_a_design_file_that_states_those_keys_still_opens(data):
    assert flows.estimate("kimi-k3", data / "release-1" / "design-k3-mini.toml").fits
