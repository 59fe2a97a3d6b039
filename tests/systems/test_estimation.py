import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpugen import flows, reports
from kpugen.hw import DeviceParams, InputError
from kpugen.hw.technology.assumptions import Assumptions
from kpugen.hw.technology.dies import DieParams
from kpugen.hw.technology.systems import SystemParams
from kpugen.models.systems.routing import fullest_rank
from kpugen.networks.census import Routing

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "devices"
TOKEN_BYTES, STATE_BYTES, HISTORY_BYTES, CACHE_BYTES = 136_990_317_568, 4 * 108_527_616, 2 * 7_630_848, 2 * 13_824
EXPERT_BYTES = 1_446_456_066_048


def k3(*overrides, device="b300", **keys):
    return flows.estimate("kimi-k3", device, *overrides, **keys)


def by_name(parts):
    return {part.name: part for part in parts}


@st.composite
def systems(draw):
    tp, pp, dp = (draw(st.sampled_from(sizes)) for sizes in ([1, 2, 6, 8, 16, 128], [1, 2, 5], [1, 3, 16]))

    def divisor(number):
        return draw(st.sampled_from([each for each in range(1, min(number, 896) + 1) if number % each == 0]))

    layout = {"tp": tp, "pp": pp, "dp": dp, "ep": divisor(tp * dp), "cp": divisor(tp)}
    return {
        **draw(st.sampled_from([layout, {"count": 16}])),
        "device": draw(st.sampled_from(["h100", "b300", "gb300", "k3-mini", EXAMPLES / "k3-die.toml"])),
        "batch": draw(st.integers(1, 3000)),
        "context": draw(st.integers(1, 1 << 20)),
        "dense": draw(st.sampled_from([None, "int8", "mxfp4"])),
        "cache": draw(st.sampled_from([None, "fp8"])),
        "moonep": draw(st.booleans()),
        "drafts": draw(st.sampled_from([0, 3])),
        "images": draw(st.sampled_from([0, 5])),
    }


@given(systems(), st.integers(0, 2), st.floats(1, 10))
def test_more_bandwidth_is_never_slower(system, which, factor):
    keys = ("memory_tb_s", "link_gb_s", "network_gb_s")
    if "k3" in str(system["device"]):
        keys = ("die.stack_tb_s", "die.link_gb_s", "die.network_gb_s")
    rate = (1, 500, 50)[which]
    slow, fast = flows.score_systems("kimi-k3", [system | {keys[which]: rate * each} for each in (1, factor)])
    assert fast.step_ms <= slow.step_ms
    if fast.layout == slow.layout:
        assert fast.bound_ms <= slow.bound_ms and fast.first_token_ms <= slow.first_token_ms


@given(systems())
def test_parts_add_up_and_nothing_beats_its_bound(system):
    result = flows.estimate("kimi-k3", **system)
    assert sum(part.ms for part in result.parts) == pytest.approx(result.step_ms)
    assert sum(part.ms for part in result.prefill.parts) == pytest.approx(result.first_token_ms)
    assert sum(result.power.values()) == pytest.approx(result.watts)
    assert result.joules_per_token * result.tokens_per_s == pytest.approx(result.watts)
    assert 0 < result.bound_ms <= result.step_ms and 0 < result.prefill.bound_ms <= result.first_token_ms
    assert result.missing_gb == pytest.approx(max(0, sum(result.memory.parts.values()) - result.memory.capacity_gb))
    assert result.fits == (result.missing_gb == 0)
    assert result.die or result.watts <= result.layout.count * {"h100": 700, "b300": 1100, "gb300": 1400}[result.device]


@given(systems())
def test_a_system_fits_once_it_has_what_it_lacks(system):
    system |= {"device": "h100", "reserved_share": 0}
    lacking = flows.score_systems("kimi-k3", [system | {"memory_gb": 1e-3}])[0]
    assert not lacking.fits
    sizes = [{"memory_gb": 1e-3 + lacking.missing_gb * share} for share in (0.999, 1.001)]
    assert [score.fits for score in flows.score_systems("kimi-k3", [system | size for size in sizes])] == [False, True]


def test_the_bound_at_batch_1_is_the_bytes_over_the_bandwidth():
    each = (TOKEN_BYTES + 2 * (STATE_BYTES + HISTORY_BYTES)) / 8 + 8192 * CACHE_BYTES
    assert k3(count=8, tp=8).bound_ms == pytest.approx(each / 7.75e9)
    assert k3(count=16, tp=8, pp=2).bound_ms == pytest.approx(each / 7.75e9)


def test_the_search_equals_trying_every_layout():
    system = {"device": "h200", "count": 16, "batch": 32, "context": "256k"}
    keys = ("tp", "pp", "dp", "ep", "cp")
    layouts = [system | dict(zip(keys, each, strict=True)) for each in itertools.product([1, 2, 4, 8, 16], repeat=5)]
    valid = [score for score in flows.score_systems("kimi-k3", layouts) if not isinstance(score, InputError)]
    best = flows.estimate("kimi-k3", **system)
    assert best.fits and best.layouts_tried == len(valid) > sum(score.fits for score in valid)
    assert best.step_ms == pytest.approx(min(score.step_ms for score in valid if score.fits))


def test_without_a_count_it_takes_the_least_power_of_two_that_fits():
    assert [k3(device=name).layout.count for name in ("b300", "b200", "h100")] == [8, 16, 32]
    assert k3(tp=4, pp=3).layout.count == 12


def test_tensor_parallelism_splits_state_and_copies_the_cache():
    copied, split = (k3(count=8, tp=8, cp=cp, context="1M", batch=2).memory.parts for cp in (1, 8))
    assert copied["attention cache"] == pytest.approx(2 * CACHE_BYTES * 2**20 / 1e9)
    assert split["attention cache"] == pytest.approx(copied["attention cache"] / 8)
    assert split["recurrent state"] == copied["recurrent state"] == pytest.approx((STATE_BYTES + HISTORY_BYTES) / 4e9)


def test_a_layer_has_two_all_reduces_and_the_network_is_slower():
    instant = {"link_gb_s": 1e9, "network_gb_s": 1e9, "link_us": 2, "network_us": 30, "count": 16, "tp": 16}
    one, two = (by_name(k3(nodes=nodes, **instant).parts)["all-reduces"].ms for nodes in (1, 2))
    assert (one, two) == pytest.approx((2 * 93 * 4 * 2e-3, 2 * 93 * (3 * 2 + 30) * 1e-3), rel=1e-3)


def test_tokens_travel_to_experts_in_the_latent_width():
    result = k3("link_us=0", "link_efficiency=1", device="gb300", tp=1, dp=16, ep=16, batch=1 << 16)
    sent = 92 * 4096 * 16 * 3584 * (33 / 32 + 2) * 15 / 16
    assert by_name(result.parts)["expert exchanges"].ms == pytest.approx(sent / 900e6, rel=0.01)


@pytest.mark.parametrize(("tokens", "ranks"), [(1, 16), (8, 2), (32, 8), (200, 64)])
def test_the_fullest_rank_against_sampled_routings(tokens, ranks):
    scores = np.random.default_rng(1).random((30_000 // (tokens + 50), tokens, 896), np.float32)
    chosen = scores <= np.partition(scores, 15)[..., 15:16]
    by_rank = chosen.reshape(len(chosen), tokens, ranks, -1)
    sampled = by_rank.any(1).sum(-1).max(-1).mean(), by_rank.sum((1, 3)).max(-1).mean()
    routing = Routing(layers=1, experts=896, chosen=16, width=1)
    assert np.concatenate(fullest_rank(routing, np.array([tokens]), np.array([ranks]))) == pytest.approx(sampled, 0.04)


def test_moonep_evens_out_tokens_for_memory_and_copies():
    system = {"device": "gb300", "tp": 1, "dp": 16, "ep": 16, "batch": 1 << 16, "context": 16, "expert_skew": 2}
    plain, even = k3(**system), k3(**system, moonep=True)
    operations = [by_name(each.parts)["routed experts"].operations for each in (plain, even)]
    assert operations == pytest.approx([2 * 4096 * 97_240_743_936, 4096 * 97_240_743_936])
    assert even.memory.needed_gb - plain.memory.needed_gb == pytest.approx(2 * EXPERT_BYTES / 92 / 16e9)
    assert "expert copies" in by_name(even.parts).keys() - by_name(plain.parts)


def test_prefill_runs_the_recurrence_between_chunks_and_cp_shortens_it():
    alone, split = (by_name(k3(tp=8, cp=cp, prompt=8192).prefill.parts) for cp in (1, 8))
    assert alone["recurrence over chunks"].ms == pytest.approx(69 * 128 * 1e-3)
    assert split["recurrence over chunks"].ms == pytest.approx(69 * 2 * 16 * 1e-3)
    assert split["recurrent state"].operations > alone["recurrent state"].operations
    assert "context exchanges" in split.keys() - alone
    assert alone["shared experts"].operations == 2 * 12_155_092_992 * 8192 / 8


def test_checkpoint_spacing_trades_memory_for_recomputation():
    close, far = (k3(tp=8, context="64k", cached=60_000, checkpoint_every=each) for each in ("1k", "32k"))
    assert (close.prefill.reused, far.prefill.reused) == (58 * 1024, 32_768)
    assert close.first_token_ms < far.first_token_ms < k3(tp=8, context="64k").first_token_ms
    saved = [each.memory.parts["state checkpoints"] for each in (close, far)]
    assert saved == pytest.approx([count * (STATE_BYTES + HISTORY_BYTES) / 8e9 for count in (64, 2)])


def test_drafts_keep_inputs_and_not_states():
    plain, drafted = k3(tp=8), k3(tp=8, drafts=3, acceptance=0.5)
    assert drafted.tokens_per_step == 1.875 and k3(tp=8, drafts=3, acceptance=1).tokens_per_step == 4
    assert drafted.tokens_per_s_per_user == pytest.approx(1875 / drafted.step_ms) and drafted.step_ms > plain.step_ms
    assert drafted.memory.parts["draft inputs"] < drafted.memory.parts["recurrent state"] / 10
    before, after = (by_name(each.parts)["recurrent state"] for each in (plain, drafted))
    assert after.size_bytes == before.size_bytes and after.operations == pytest.approx(before.operations * 5.875)


def test_images_cost_the_encoder_and_their_tokens():
    prefill = k3(tp=8, prompt=100, images=8, image_size=448).prefill
    assert prefill.tokens == 100 + 8 * 256
    tower, projector = 27 * 14_680_064 + 588 * 1024, 4096 * (4096 + 7168)
    products = 1024 * tower + 256 * projector + 27 * 2 * 1536 * 1024**2
    assert by_name(prefill.parts)["vision encoder"].operations == 2 * products


@pytest.mark.parametrize(("dense", "passes"), [("int16", 4), ("int8", 2), ("mxfp4", 1)])
def test_cores_take_the_passes_of_their_rtl(dense, passes):
    result = k3("die.cores=10", "die.clock_mhz=100", "mac.cols=1", device="k3-mini", tp=8, dense=dense)
    cycles = 12_155_092_992 / 8 * passes / (10 * 32)
    assert by_name(result.parts)["shared experts"].ms == pytest.approx(cycles / 100e3 / 0.9, 1e-3)
    assert result.peak_tb_s == pytest.approx(10 * 64 * 100e6 / 1e12)


def test_a_die_scales_logic_and_sram_but_not_phys():
    old, new = (k3(device="k3-mini", count=8, die_node=node, die_cores=100) for node in (45, 7))
    assert old.die.phy_mm2 == new.die.phy_mm2 == pytest.approx(8 * 10.45 + 40)
    best = new.range["best"].die
    assert best.logic_mm2 / old.die.logic_mm2 == pytest.approx(0.059)
    assert best.sram_mm2 / old.die.sram_mm2 == pytest.approx(1 / 0.41 / 25)
    assert new.range["best"].score.step_ms < new.step_ms < new.range["worst"].score.step_ms
    assert any("interconnect is assumed" in note for note in new.notes)


@pytest.mark.parametrize(("lanes", "bits", "stored"), [(16, 24, "int25"), (16, 12, "int13"), (1, 12, "int24")])
def test_a_dies_state_takes_its_words_exponents_and_padding(lanes, bits, stored):
    """A word also holds a 10-bit exponent, and ends on a byte, so one 12-bit element takes 24 bits."""
    assert k3(device="k3-mini", count=8, kda_lanes=lanes, kda_state_bits=bits).system.state == stored


def test_every_figure_has_a_source_and_can_be_overridden():
    for device in ("b300", "k3-mini"):
        for each in k3(device=device, tp=8).assumptions:
            assert each.source
            again = by_name(k3(f"{each.name}={each.value}", device=device, tp=8).assumptions)
            assert again[each.name].value == each.value
    changed = by_name(k3("LAYER_US=1", memory_gb=500, tp=8).assumptions)
    assert [changed[name].source for name in ("layer_us", "memory_gb", "link_us")] == ["given", "given", "fitted"]


def test_device_files(tmp_path):
    assert k3(device=EXAMPLES / "faster-b300.toml", tp=16).step_ms == k3(memory_tb_s=12, domain=16, tp=16).step_ms
    assert k3(device=EXAMPLES / "k3-die.toml", tp=8).design.mac_rows == 128
    assert by_name(k3(device=EXAMPLES / "accelerator.toml").parts)["layer latency"].ms == pytest.approx(0.93)
    sheet = {"memory_gb": 400, "memory_tb_s": 2.5, "bf16_pflops": 1, "watts": 500}
    text = "".join(f"{key.upper()} = {value}\r\n" for key, value in sheet.items())
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    assert k3(device=tmp_path / "mine.toml") == k3(device=DeviceParams(name="mine", **sheet))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memory_gb = 80", "memory_tb_s is missing"),
        ('device = "b300"\nmemory_tbs = 9', "did you mean memory_tb_s"),
        ('device = "b300"\nmemory_tb_s = 0', "too small"),
        ('device = "b300"\nmemory_tb_s = nan', "memory_tb_s=nan"),
        ('device = "b30"', "did you mean b300"),
        ("format_version = 2", "upgrade"),
        ('design = "nano"\n[die]\nnode = 3', "45, 16, 10, 7 or 5"),
    ],
)
def test_a_bad_device_file(tmp_path, text, message):
    (tmp_path / "device.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        k3(device=tmp_path / "device.toml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"count": 8, "tp": 3}, "no layout of 8 devices has tp=3"),
        ({"count": 8, "tp": 4, "cp": 8}, "cp divides tp"),
        ({"pp": 94}, "93 layers"),
        ({"count": 10**9}, "too large"),
        ({"tp": 16_384, "dp": 16_384}, "16,384"),
        ({"batch": 0}, "too small"),
        ({"context": "8q"}, "context=8q"),
        ({"context": 100, "cached": 200}, "more than the prompt"),
        ({"count": 4, "nodes": 8}, "more than count"),
        ({"cache": "fp7"}, "not a known format"),
        ({"contxt": 1}, "did you mean context"),
        ({"die.node": 7}, "give a design"),
        ({"device": "b3000"}, "did you mean b300"),
        ({"device": "kda"}, "multiplies no matrices"),
        ({"device": "k3-mini", "dense": "bf16"}, "int16"),
        ({"device": "k3-mini", "experts": "fp8"}, "the MAC array has no"),
        ({"device": "k3-mini", "die.area_mm2": 100}, "no core"),
    ],
)
def test_a_bad_system(keys, message):
    with pytest.raises(InputError, match=message):
        k3(**keys)


def test_sizes_as_people_write_them():
    texts = ("8k", "8K", " 8 Ki", "8192", "8,192", "8_192", "8192.0", 8192.0, "0.0078125M")
    assert {SystemParams(context=text).context for text in texts} == {8192}
    assert (SystemParams(prompt="1M").prompt, SystemParams(batch="1.5k").batch) == (1 << 20, 1536)
    for text in ("8.192", "8.000", "1.3k", "8,19"):
        with pytest.raises(InputError, match=r"context=.* is (ambiguous|not a whole number)"):
            SystemParams(context=text)


def test_many_scores_keep_their_order_and_their_errors():
    points = [{"device": "h200", "count": 16}, {"device": "b300", "tp": 0}, {"device": "b300", "cache": "fp8"}, {}]
    first, wrong, third, empty = flows.score_systems("kimi-k3", points)
    assert (first.step_ms, third.step_ms) == pytest.approx(
        (k3(device="h200", count=16).step_ms, k3(cache="fp8").step_ms)
    )
    assert isinstance(wrong, InputError) and isinstance(empty, InputError)


def test_the_pages_example_runs():
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "systems.md").read_text(), re.S)
    exec(block, {})


def test_the_devices_page_has_its_current_keys():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("systems.md", "dies.md"))
    for kind in (DeviceParams, DieParams, Assumptions):
        for name, field in kind.model_fields.items():
            assert re.search(rf"`{kind.key_of(name)}` \|[^|]*\| {re.escape(field.description)} \|", page), name


def test_plots(tmp_path):
    result = k3(count=8, name="$1^{$<b>", curves=True)
    files = reports.write_plots(result, tmp_path)
    assert {file.stem for file in files} == {"roofline", "parts", "batch", "context", "throughput"}
    assert all(file.read_bytes().startswith({".png": b"\x89PNG", ".svg": b"<?xml"}[file.suffix]) for file in files)
    assert result.curves.by_context[-1].context == 1 << 20 and not result.curves.by_batch[-1].fits


def test_the_commands(kpugen):
    quick = "import sys\nsys.modules['amaranth'] = sys.modules['matplotlib'] = sys.modules['scipy'] = None"
    done = kpugen("estimate", "kimi-k3", "--device", "B200", "--count", 8, "--tp", 8, "--context", "1M", prelude=quick)
    assert (
        done.returncode == 0 and f"NOT FIT, by {k3(device='b200', tp=8, context='1M').missing_gb:.1f} GB" in done.stdout
    )
    counts = json.loads(kpugen("inspect", "kimi-k3", "--json", prelude=quick).stdout)
    assert counts["parameters"]["active"] == 104_189_614_848


def test_every_result_prints(data, capsys):
    die = k3(device="k3-mini", count=8, drafts=2, cached=100)
    for result in (
        die,
        flows.inspect("kimi-k3", batch=8),
        flows.estimate(data / "configs" / "llama-3.1-8b.json", "h100"),
    ):
        reports.print_result(result)
    assert "interconnect is assumed" in capsys.readouterr().out
    assert {"step_ms", "bound_ms", "tokens_per_s", "fits", "range"} <= json.loads(reports.to_json(die)).keys()
