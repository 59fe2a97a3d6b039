"""How a die's cores work through batches and prompts, and what they cost."""

from pathlib import Path

import numpy as np
import pytest

from kpugen import flows
from kpugen.hw import InputError, load_design
from kpugen.hw.technology.scaling import NODES

DOCS = Path(__file__).parents[2] / "docs"
SHARED_WEIGHTS, STATE_ELEMENTS = 12_155_092_992, 108_527_616
# Cycles are then nanoseconds.
ONE_CORE = {"die.cores": 1, "die.clock_mhz": 1000, "count": 1}


def estimate(tokens, sequences=256, array_batch=1, **keys):
    """Memory is never the limit."""
    step = {"step.tokens": tokens, "step.sequences": sequences, "mac.batch": array_batch}
    return flows.estimate("kimi-k3", "k3-mini", **ONE_CORE | {"mac.cols": 1, "port.bits": 2048} | step | keys)


def part(parts, name):
    return next(each for each in parts if each.name == name)


@pytest.mark.parametrize(
    ("model", "words", "run"),
    [
        ("k3-tales", "k3-serve", {"batch": 1, "context": 100}),
        ("k3-tales", "k3-serve", {"batch": 8, "context": 30}),
        ("k3-tales", "k3-serve", {"prompt": 40}),
        ("k3-tales", "k3-serve-fast", {"prompt": 40}),
        ("k3-tales", "k3-serve-fast port.bits=2048 memories.ports=1", {"batch": 8, "context": 30}),
        ("k3-tales", "k3-serve pipeline=1", {"batch": 8, "context": 30}),
        ("k3-tiny", "k3-mini program=memory", {"batch": 1, "context": 4}),
        ("configs/kimi-linear-48b-a3b.json", "k3-mini dense=int4 dense.group=32", {"batch": 2, "context": 4000}),
        ("configs/kimi-linear-48b-a3b.json", "k3-serve mac.rows=128 port.bits=2048", {"batch": 11, "context": 4000}),
        ("configs/kimi-linear-48b-a3b.json", "k3-serve step.sequences=3", {"batch": 8, "context": 50}),
        ("configs/llama-3.1-8b.json", "k3-serve step.tokens=16 dense.blocks=int4", {"prompt": 20}),
    ],
)
def test_one_core_takes_the_cycles_of_its_chip(data, model, words, run):
    model, (preset, *keys) = model if model == "k3-tales" else data / model, words.split()
    chip = flows.predict(load_design(preset, *keys, f"model={model}", "cache.positions=4096"), **run)
    die = flows.estimate(model, preset, *keys, **ONE_CORE | run)
    bound, time = (die.prefill.bound_ms, die.first_token_ms) if "prompt" in run else (die.bound_ms, die.step_ms)
    assert 1e6 * bound < chip.cycles == pytest.approx(1e6 * time, 0.05)


@pytest.mark.parametrize("keys", [{"weights_kept_kib": "all"}, {"weights_kept_kib": 900}, {"state_kept_kib": 1024}])
def test_what_a_core_keeps_is_not_read_again(keys):
    chip = load_design("k3-serve", "model=k3-tales", "cache.positions=64").replace(**keys)
    first, third = (flows.predict(chip, context=20, generate=steps).decode for steps in (1, 3))
    kept, plain = (flows.estimate("k3-tales", "k3-serve", **ONE_CORE | each, context=21) for each in (keys, {}))
    assert 2e6 * kept.step_ms == pytest.approx(third.cycles - first.cycles, 0.05) and kept.step_ms < plain.step_ms
    assert kept.die.sram_mm2 > plain.die.sram_mm2 and kept.power != plain.power


@pytest.mark.parametrize("kib", [300, 800])
def test_the_first_matrices_are_kept_whole_and_the_ring_fills_while_they_work(kib):
    """800 KiB lack a little for the head."""
    keys = {"mac_cols": 32, "dense": "int8", "weights_kept_kib": kib, "state_kept_kib": 4096}
    chip = load_design("k3-serve", "model=k3-tales", "cache.positions=64").replace(**keys)
    first, third = (flows.predict(chip, context=20, generate=steps).cycles for steps in (1, 3))
    die = flows.estimate("k3-tales", "k3-serve", **ONE_CORE | keys, context=21)
    assert 2e6 * die.step_ms == pytest.approx(third - first, 0.05)


@pytest.mark.parametrize("words", ["k3-serve", "k3-serve-fast", "k3-serve pipeline=7 memories.ports=1"])
def test_one_core_has_the_clock_and_area_of_its_chip(words):
    words = [*words.split(), "model=k3-tales"]
    die = flows.estimate("k3-tales", *words, "die.node=45", "die.placed_share=1", "die.cores=1", count=1).die
    options = {"recipe": "area", "memories": "modelled", "clock_mhz": 0.99 * die.clock_mhz}
    chip = flows.predict(load_design(*words), context=1, **options)
    assert chip.effort == "medium" and die.clock_mhz == pytest.approx(chip.max_clock_mhz, 0.01)
    assert 1e6 * die.logic_mm2 == pytest.approx(chip.area_um2.logic, 0.01)
    assert 1e6 * die.sram_mm2 == pytest.approx(chip.area_um2.macro, 0.05)


@pytest.mark.parametrize(
    ("tokens", "sequences", "batch", "drafts", "steps"),
    [(1, 1, 8, 0, 8), (8, 8, 8, 0, 1), (8, 8, 9, 0, 2), (64, 2, 8, 0, 4), (8, 8, 4, 2, 2), (2, 2, 3, 3, 6)],
)
def test_weights_are_read_once_in_a_step(tokens, sequences, batch, drafts, steps):
    result, alone = estimate(tokens, sequences, batch=batch, drafts=drafts, layer_us=1), estimate(1, layer_us=1)
    for name, figure in (("shared experts", "size_bytes"), ("layer latency", "ms")):
        expected = steps * getattr(part(alone.parts, name), figure)
        assert getattr(part(result.parts, name), figure) == pytest.approx(expected)


def test_an_array_alone_takes_steps_of_its_batch():
    wide, narrow = (flows.estimate("kimi-k3", "mac", tp=8, batch=8, **{"mac.batch": each}) for each in (4, 1))
    assert 4 * part(wide.parts, "shared experts").size_bytes == part(narrow.parts, "shared experts").size_bytes


@pytest.mark.parametrize(("tokens", "batch", "tiles"), [(8, 1, 1), (8, 4, 1), (8, 5, 2), (8, 10, 3), (6, 12, 4)])
def test_a_batch_shares_a_tile(tokens, batch, tiles):
    result = estimate(tokens, array_batch=4, batch=batch)
    assert part(result.parts, "shared experts").ms == pytest.approx(tiles * 4 * SHARED_WEIGHTS / 32 / 1e6, 1e-3)


@pytest.mark.parametrize(("array_batch", "batch"), [(8, 2), (8, 256), (2, 100), (4, 256)])
def test_experts_batches_against_sampled_routings(array_batch, batch):
    scores = np.random.default_rng(2).random((20, batch, 896))
    tokens = (scores <= np.partition(scores, 15)[..., 15:16]).sum(1)
    experts = part(estimate(256, array_batch=array_batch, batch=batch).parts, "routed experts")
    weights = 92 * 3 * 3072 * 3584
    assert experts.ms == pytest.approx(np.ceil(tokens / array_batch).sum(1).mean() * weights / 32 / 1e6, 0.02)
    assert experts.size_bytes == pytest.approx((tokens > 0).sum(1).mean() * weights * 17 / 32, 0.02)


def test_a_prompt_goes_in_steps_and_its_recurrence_token_by_token():
    state = part(estimate(64, prompt=640, kda_lanes=16).prefill.parts, "recurrent state")
    assert state.ms == pytest.approx(640 * STATE_ELEMENTS / 16 / 1e6, 0.01)
    # A word of 16 mantissas of 24 bits and an exponent takes 50 bytes.
    assert state.size_bytes == pytest.approx(10 * 2 * (STATE_ELEMENTS * 50 / 16 + 4 * 7_630_848))


def test_accepted_drafts_are_replayed():
    results = [estimate(8, drafts=drafts, acceptance=1, kda_lanes=16) for drafts in (0, 3)]
    plain, drafted = (part(each.parts, "recurrent state").ms for each in results)
    assert 8 < drafted / plain < 9


@pytest.mark.parametrize("name", ["configs/qwen3-next-80b-a3b", "configs/gpt-oss-20b", "reported/k3.1"])
def test_layers_that_no_chip_runs_take_about_their_bytes_time(data, name):
    result = flows.estimate(data / f"{name}.json", "k3-serve", **ONE_CORE, context=100)
    assert 1 < result.step_ms / result.bound_ms < 1.03


def test_batches_and_steps_cost_area():
    plain, stepped, batched = (each.die for each in (estimate(1, 1), estimate(64, 1), estimate(1, 1, array_batch=8)))
    assert batched.logic_mm2 > plain.logic_mm2
    # A lone core holds 64 tokens of K3's 9 sources, and more.
    assert stepped.sram_mm2 - plain.sram_mm2 > 63 * 9 * 7168 * 32 / 25e6


@pytest.mark.parametrize("word", ["arithmetic=plain", "dense.rounding=searched", "dense.calibration=a.txt"])
def test_a_key_that_a_core_ignores_is_refused(word):
    with pytest.raises(InputError, match="changes nothing"):
        flows.estimate("kimi-k3", "k3-mini", word)


def test_every_other_key_changes_something():
    others = {"model": "k3-tales", "dense": "int8", "program": "memory", "bus": "axi", "expert_activations": "mxfp8"}
    others |= {"mac.activations": "int19", "mac.queue": 0, "weights.kept_kib": 8, "cache.bits": 8, "dense.group": 32}
    others |= {"port.address_bits": 48, "kda.state_bits": 20, "cache.positions": 16, "state.kept_kib": 0}
    others |= {"memories.ports": 1}

    def figures(changes):
        result = flows.estimate("k3-mini", "k3-mini", "die.cores=2", *changes)
        return result.step_ms, result.die.area_mm2

    usual = figures([])
    for key, value in load_design("k3-mini").choices.items():
        if key not in ("arithmetic", "dense.rounding", "dense.calibration"):
            other = (
                "int4" if value == "auto" else value - 1 if key.endswith("_bits") or key == "vector.bits" else value * 2
            )
            assert figures([f"{key}={others.get(key, other)}"]) != usual, key


def test_a_design_file_that_states_those_keys_still_opens(data):
    assert flows.estimate("kimi-k3", data / "release-1" / "design-k3-mini.toml").fits


@pytest.mark.parametrize("device", ["k3-serve", "mac"])
def test_a_deeper_pipeline_is_larger_and_faster_until_the_control_limits_it(device):
    results = [flows.estimate("k3-mini", device, "die.node=45", "die.cores=2", pipeline=n) for n in (3, 7, 12)]
    least, deep, deepest = (each.die for each in results)
    assert least.logic_mm2 < deep.logic_mm2 < deepest.logic_mm2
    # OpenSTA gives the control about 1.95 ns.
    assert 2 * least.clock_mhz < deep.clock_mhz <= deepest.clock_mhz == pytest.approx(1000 / 1.95, 0.1)


def test_a_pipeline_is_the_same_in_a_preset_a_key_and_a_file(tmp_path):
    (file := tmp_path / "die.toml").write_text('design = "k3-serve"\npipeline = 6\n[die]\nnode = 7\n')
    ways = ["k3-serve-fast"], ["k3-serve", "pipeline=6"], ["k3-serve-fast", "pipeline=6"], [file]
    preset, *others = (flows.estimate("k3-mini", *words) for words in ways)
    assert all((each.die, each.step_ms) == (preset.die, preset.step_ms) for each in others)


def test_a_clock_that_the_core_cannot_reach_is_a_supposition():
    slow, fast = (flows.estimate("k3-mini", each, "die.clock_mhz=700").notes for each in ("k3-serve", "k3-serve-fast"))
    (note,) = set(slow) - set(fast)
    assert "its clock is a supposition" in note


def test_the_scale_is_that_which_was_synthesized():
    table = (DOCS / "dies.md").read_text().split("<!-- asap7 -->")[1].split("<!-- end -->")[0]
    lines = table.strip().splitlines()[2:]
    assert lines
    for line in lines:
        _, area, speed = line.strip("| ").split(" | ")
        assert NODES[7].logic_scale.best < float(area) < NODES[7].logic_scale.worst
        assert NODES[7].speed_scale.worst < float(speed) < NODES[7].speed_scale.best
