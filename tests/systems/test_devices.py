"""Devices' figures, their places in nodes, and their prices."""

import math

import pytest

from kpugen import flows
from kpugen.hw import InputError
from kpugen.models.systems.pricing import good_dies

SHARED_EXPERT_OPERATIONS = 2 * 12_155_092_992


def k3(device, *overrides, **keys):
    return flows.estimate("kimi-k3", device, *overrides, **keys)


def part(parts, name):
    return next(each for each in parts if each.name == name)


@pytest.mark.parametrize(("device", "gib"), [("h100", 80), ("h200", 141), ("b200", 180)])
def test_a_data_sheets_gb_are_gib(device, gib):
    assert k3(device, tp=8).memory.capacity_gb == pytest.approx(gib * 2**30 / 1e9, 1e-3)


def test_k3_fits_one_node_of_mi355x():
    result = k3("mi355x")
    assert (result.layout.count, result.memory.capacity_gb, result.peak_tb_s) == (8, 288, 8)


@pytest.mark.parametrize(
    ("device", "dense", "engine", "pflops"),
    [
        ("b300", "int4", "", 2.25),
        ("b300", "int8", "", 2.25),
        ("b300", "mxfp4", "", 4.5),
        ("b300", "nvfp4", "", 14),
        ("b300", "fp8", "", 4.5),
        ("b300", "nvfp4", "vLLM Marlin", 2.25),
        ("h200", "mxfp4", "vLLM 2026-08 Marlin MoE", 0.99),
        ("h200", "nvfp4", "", 0.99),
    ],
)
def test_weights_that_are_widened_multiply_at_the_16_bit_rate(device, dense, engine, pflops):
    result = k3(device, tp=8, batch=8192, dense=dense, engine=engine, compute_efficiency=1)
    assert part(result.parts, "shared experts").ms == pytest.approx(SHARED_EXPERT_OPERATIONS * 1024 / pflops / 1e12)


@pytest.mark.parametrize(
    ("device", "layout", "nodes"),
    [
        ("b300", {"tp": 4, "pp": 3}, 2),
        ("b300", {"tp": 4, "pp": 3, "nodes": 2}, 2),
        ("b300", {"tp": 6, "pp": 4}, 4),
        ("b300", {"tp": 2, "dp": 2, "ep": 4, "pp": 5}, 3),
        ("gb300", {"tp": 8, "dp": 4, "ep": 32, "pp": 3}, 2),
    ],
)
def test_a_group_that_fits_a_node_is_not_split(device, layout, nodes):
    quick, slow = (k3(device, **{"dp": 1, **layout}, network_us=each) for each in (0, 1000))
    assert quick.layout.nodes == nodes
    assert {each.name for each in slow.parts if each not in quick.parts} == {"pipeline hops"}


def test_a_group_that_is_spread_over_nodes_on_purpose_pays_for_it():
    together, apart = (part(k3("b300", tp=8, pp=1, dp=1, nodes=each).parts, "all-reduces").ms for each in (1, 2))
    assert apart > 2 * together


@pytest.mark.parametrize(("keys", "count"), [({}, 8), ({"tp": 2}, 8), ({"tp": 3}, 6)])
def test_nodes_without_a_count_are_all_used(keys, count):
    layout = flows.estimate("k3-mini", "b300", nodes=5, **keys).layout
    assert (layout.count, layout.nodes) == (count, 5)


def test_more_nodes_than_a_whole_layout_has_devices_are_refused():
    with pytest.raises(InputError, match="nodes=5 is more than the layout's 2 devices"):
        flows.estimate("k3-mini", "b300", nodes=5, tp=2, pp=1, dp=1)


@pytest.mark.parametrize("keys", [{"prompt": "16M"}, {"prompt": 100, "images": 4096, "image_size": 2048}])
def test_a_prompt_needs_room_for_its_cache(keys):
    result = k3("b300", count=8, tp=8, **keys)
    assert result.memory.parts["attention cache"] == pytest.approx(result.prefill.tokens * 2 * 13_824 / 1e9)
    assert not result.fits and any("prompt is longer than the model's" in note for note in result.notes)


def test_a_lone_die_has_no_links():
    alone, linked = (flows.estimate("k3-mini", "k3-mini", "die.cores=4", *more) for more in ([], ["die.links=true"]))
    assert alone.layout.count == 1 and alone.step_ms == linked.step_ms
    assert (linked.die.area_mm2 - alone.die.area_mm2, linked.watts - alone.watts) == pytest.approx((40, 50))
    assert not k3("k3-mini", "die.links=false").fits
    with pytest.raises(InputError, match="works alone"):
        k3("k3-mini", "die.links=false", tp=2)


def test_lpddr():
    die = flows.estimate("k3-mini", "k3-mini", "die.hbm=lpddr5x", "die.stacks=4").die
    assert (die.hbm_tb_s, die.memory_gb) == pytest.approx((4 * 8 * 8533e6 / 1e12, 128), 1e-3)


def test_an_hour_costs_its_share_of_the_purchase_and_its_energy():
    prices = ["price.device=30000", "price.host=5064", "price.lifetime_years=4", "price.kwh=0.1", "price.pue=1.5"]
    result = k3("b300", *prices, tp=8, batch=32)
    assert result.dollars_per_hour == pytest.approx(8 + 0.15 * result.watts / 1000)
    assert result.dollars_per_million_tokens == pytest.approx(result.dollars_per_hour / result.tokens_per_s / 3.6e-3)


def test_a_die_costs_its_silicon_memory_and_package():
    prices = {"wafer": 9000, "defects_cm2": 0, "memory_gb": 10, "package": 120, "markup": 2, "host": 0, "kwh": 0}
    result = k3("k3-mini", *(f"price.{key}={each}" for key, each in prices.items()), "price.lifetime_years=1", tp=8)
    # About 65 dies of a reticle's size fit a wafer.
    assert result.dollars_per_hour * 8766 / 8 == pytest.approx(2 * (9000 / 65 + 2880 + 120), 1e-3)
    assert good_dies(100, 1) / good_dies(100, 0) == pytest.approx((1 - 1 / math.e) ** 2)


@pytest.mark.parametrize(("device", "key"), [("b300", "price.wafer"), ("k3-mini", "price.device")])
def test_a_price_that_changes_nothing_is_refused(device, key):
    with pytest.raises(InputError, match=f"no parameter {key}"):
        k3(device, f"{key}=1")


@pytest.mark.parametrize("name", ["accelerator", "faster-b300", "k3-die"])
def test_the_first_releases_device_files_open(data, name):
    result = k3(data / "release-1" / f"{name}.toml", calibration=data / "release-1" / "calibration.json")
    assert result.fits and result.dollars_per_million_tokens > 0
