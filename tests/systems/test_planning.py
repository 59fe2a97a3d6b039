"""`plan`, against a search that skips nothing and a simulation that solves nothing."""

import heapq
import itertools
import json
import math
import re
from collections import deque
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from kpugen import flows, reports
from kpugen.flows.systems.fleet_search import CORE_KEYS
from kpugen.hw import InputError, load_design
from kpugen.models.systems.queues import Queue

ROOT = Path(__file__).parents[2]
DIE = ROOT / "examples" / "devices" / "k3-die.toml"
SMALL = {"users": 40, "speed": 30, "first_token": 2, "prompt": 8192, "output": 1024, "max_count": 16}


def planned(device="b300", *overrides, model="kimi-k3", **keys):
    return flows.plan(model, device, *overrides, **SMALL | keys).fleets[0]


def simulated_first_tokens(rate, replicas, bundle, busy, latency, requests=200_000):
    """A router gathers prompts into bundles, and gives each to the replica that is free soonest."""
    free, gathered, times = [0.0] * replicas, deque(), []
    for now in np.cumsum(np.random.default_rng(5).exponential(1 / rate, requests)).tolist():
        gathered.append(now)
        if len(gathered) == bundle:
            start = max(now, free[0])
            heapq.heapreplace(free, start + busy)
            times += [start + latency - gathered.popleft() for _ in range(bundle)]
    return np.array(times[requests // 20 :])


@pytest.mark.parametrize(
    ("load", "replicas", "bundle"),
    [(0.04, 1, 1), (0.3, 1, 1), (0.8, 1, 1), (0.7, 3, 1), (0.95, 40, 1), (0.2, 2, 4), (0.9, 2, 8), (0.9, 3, 100)],
)
def test_the_queue_against_simulated_arrivals(load, replicas, bundle):
    rate = load * replicas * bundle / 2
    wait = Queue(requests_per_s=rate, replicas=replicas, bundle=bundle, busy=2).wait(0.95)
    assert wait == pytest.approx(np.quantile(simulated_first_tokens(rate, replicas, bundle, 2, 0), 0.95), 0.08, 1e-6)


@pytest.mark.parametrize("wait", [0, 0.4, 1, 2.7])
def test_one_server_against_erlangs_formula(wait):
    terms = ((0.6 * (k - wait)) ** k / math.factorial(k) * math.exp(0.6 * (wait - k)) for k in range(int(wait) + 1))
    assert Queue(requests_per_s=0.6, replicas=1, bundle=1, busy=1).share_within(wait) == pytest.approx(0.4 * sum(terms))


@pytest.mark.parametrize(
    ("device", "keys"),
    [
        ("b300", {"pools": "shared"}),
        ("b300", {"pools": "separate", "first_token": 0.8, "users": 300}),
        ("gb300", {"users": 10_000, "speed": 50, "prompt": "32k", "max_count": 72}),
        ("h200", {"users": 2000, "speed": 20, "prompt": 500, "output": 200, "first_token": 1}),
        (DIE, {"users": 3000, "first_token": 3, "max_count": 72, "search_core": False, "cached": 4096}),
    ],
)
def test_simulated_arrivals_confirm_a_fleets_first_token(device, keys):
    result = flows.plan("kimi-k3", device, **SMALL | keys)
    fleet, pool = result.fleets[0], result.fleets[0].pools[0]
    times = simulated_first_tokens(
        result.requests_per_s, pool.replicas, pool.bundle, pool.busy_ms / 1000, pool.prompt_ms / 1000
    )
    assert fleet.first_token_ms == pytest.approx(1000 * np.quantile(times, 0.95), 0.15)
    assert (
        fleet.first_token_ms <= 1000 * result.target.first_token and fleet.tokens_per_s_per_user >= result.target.speed
    )


def brute_force(device, counts, users, speed, first_token, prompt, output):
    """The fewest devices of a shared fleet and of a separate one, from `estimate` and simulated arrivals alone.

    It is for layouts without a pipeline or groups, whose prompts go one at a time.
    """
    rate, fewest = users * speed / output, dict.fromkeys(("prefill", "decode", "shared"), math.inf)
    for count, ep, cp in itertools.product(counts, [1, 2, 4, 8], [1, 2, 4, 8]):
        system = {"device": device, "count": count, "tp": count, "ep": ep, "cp": cp, "prompt": prompt, "request_ms": 0}
        system |= {"context": prompt + output // 2}
        scores = flows.score_systems("kimi-k3", [system | {"batch": batch} for batch in range(1, users + 2)])
        busy = scores[0].first_token_ms / 1000
        loads = {replicas: rate * busy / replicas for replicas in range(1, 30)}
        quick = next(
            replicas
            for replicas, load in loads.items()
            if load < 0.99
            and np.quantile(simulated_first_tokens(rate, replicas, 1, busy, busy, 20_000), 0.95) <= first_token
        )
        for replicas, load in loads.items():
            alone, joined = scores[math.ceil(users / replicas) - 1 :][:2]
            meets = {
                "prefill": replicas >= quick,
                "decode": alone.fits and alone.tokens_per_s_per_user >= speed,
                "shared": replicas >= quick and joined.fits and (1 - load) * alone.tokens_per_s_per_user >= speed,
            }
            fewest |= {role: min(fewest[role], replicas * count) for role in meets if meets[role]}
    return {"shared": fewest["shared"], "separate": fewest["prefill"] + fewest["decode"]}


@pytest.mark.parametrize(
    "target",
    [(40, 30, 2, 8192, 1024), (100, 60, 0.9, 8192, 2048), (150, 10, 6, 32_768, 512), (60, 25, 60, 200_000, 8192)],
)
def test_a_plan_equals_a_search_of_estimates(target, monkeypatch):
    """Free energy makes the cheapest fleet the smallest, and an instant network leaves the hand-over out."""
    from kpugen.models.systems import replicas

    every = replicas.candidates
    monkeypatch.setattr(replicas, "candidates", lambda system: (rows := every(system))[rows[:, 0] == rows[:, 1]])
    keys = dict(zip(SMALL, (*target, 8), strict=True)) | {"request_ms": 0, "network_gb_s": 1e9}
    found = {
        pools: planned("b300", "price.kwh=0", pools=pools, **keys).count for pools in ("shared", "separate", "any")
    }
    expected = brute_force("b300", [8], *target)
    assert found == expected | {"any": min(expected.values())}


@pytest.mark.parametrize(
    ("device", "keys"),
    [
        ("b300", {"users": 200, "first_token": 1}),
        ("h200", {"users": 300, "speed": 15, "prompt": 2000, "output": 300, "drafts": 2}),
        (DIE, {"users": 100, "first_token": 9, "max_count": 9, "search_core": False}),
    ],
)
def test_the_search_equals_trying_every_number_of_every_replica(device, keys, monkeypatch):
    from kpugen.models.systems import pools

    def exhaustive(options, ceiling):
        target, rows, tried = options.target, np.arange(len(options.replicas)), np.arange(1.0, 25)
        every = options.take(np.repeat(rows, len(tried)), np.tile(tried, len(rows)))
        slack, costs = target.first_token - every.latency, every.dollars_per_s
        is_valid = every.fits & (every.load <= 0.99) & (slack >= 0) & (costs < ceiling)
        is_valid &= (every.speed >= target.speed) | (options.role == "prefill")
        for row in sorted(np.flatnonzero(is_valid), key=costs.__getitem__):
            if options.role == "decode" or every.queue(row, every.replicas[row]).share_within(slack[row]) >= 0.95:
                return every.take(np.array([row]))

    found = [planned(device, pools=each, **keys) for each in ("shared", "separate")]
    monkeypatch.setattr(pools, "cheapest_pool", exhaustive)
    expected = [planned(device, pools=each, **keys) for each in ("shared", "separate")]
    assert all(each.count for each in expected)
    assert [each.dollars_per_hour for each in found] == pytest.approx([each.dollars_per_hour for each in expected])


def test_a_pool_is_what_estimate_says_and_costs_its_devices_and_energy():
    prices = ["price.device=30000", "price.host=5064", "price.lifetime_years=4", "price.kwh=0.1", "price.pue=1.5"]
    fleet = planned("b300", *prices, pools="separate", users=200, max_count=8, first_token=0.7)
    prefill, decode = fleet.pools
    step = flows.estimate("kimi-k3", "b300", batch=decode.batch, context=8704, **asdict(decode.layout))
    prompt = flows.estimate("kimi-k3", "b300", context=8192, **asdict(prefill.layout))
    assert fleet.tokens_per_s_per_user == pytest.approx(step.tokens_per_s_per_user)
    assert decode.batch * decode.replicas >= 200 and fleet.count == 8 * (prefill.replicas + decode.replicas)
    assert 0 < prefill.prompt_ms - prompt.first_token_ms < 20
    assert fleet.dollars_per_hour == pytest.approx(fleet.count + 0.15 * fleet.watts / 1000)
    assert fleet.dollars_per_million_tokens == pytest.approx(fleet.dollars_per_hour / (200 * 30 * 3.6e-3))
    assert [sum(fleet.cost_parts.values()), *fleet.cost_range.values()] == pytest.approx(
        [fleet.dollars_per_million_tokens] * 3
    )
    assert decode.watts <= step.watts * decode.replicas and 275 < prefill.watts / prefill.count < 1100
    assert fleet.joules_per_token == pytest.approx((prefill.watts + decode.watts) / 6000)


def test_prefix_hits_and_drafts_make_a_fleet_smaller():
    keys = {"users": 1000, "speed": 50, "pools": "separate"}
    plain, hit, drafted = (planned(**keys, **more).pools for more in ({}, {"cached": 6000}, {"drafts": 2}))
    assert hit[0].count < plain[0].count and drafted[1].count < plain[1].count


def test_short_prompts_are_read_together():
    assert planned(users=2000, prompt=200, output=100, pools="separate").pools[0].bundle >= 16


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"speed": 1000}, "one user gets at best"),
        ({"first_token": 0.01}, "a first token takes at best"),
        ({"max_count": 4}, "no replica of up to 4 holds"),
        ({"prompt": "15M", "max_count": 8, "cache": "fp32", "memory_gb": 240}, "no replica"),
    ],
)
def test_a_target_out_of_reach_has_no_count_and_says_why(keys, cause, capsys, tmp_path):
    result = flows.plan("kimi-k3", "b300", **SMALL | keys)
    (fleet,) = json.loads(reports.to_json(result))["fleets"]
    assert fleet["count"] is fleet["dollars_per_million_tokens"] is None and cause in fleet["limit"]
    reports.print_result(result)
    assert cause in capsys.readouterr().out


def test_memory_can_be_the_limit():
    assert planned(users=400, speed=1, prompt="256k", output="64k", first_token=300, pools="separate").limit == (
        "decode: memory capacity"
    )


def test_it_is_not_the_limit_of_one_device_with_room_to_spare(data):
    fleet = planned(model=data / "configs" / "llama-3.1-8b.json", users=1)
    assert (fleet.count, fleet.limit) == (1, "memory bandwidth")


def test_a_small_dense_model_and_a_lone_die(data):
    llama = data / "configs" / "llama-3.1-8b.json"
    assert planned("h100", model=llama, users=4).count == 1
    lone = planned(
        DIE, "die.links=false", "die.hbm=lpddr5x", model=llama, users=2, speed=5, first_token=30, search_core=False
    )
    assert {pool.layout.count for pool in lone.pools} == {1} and lone.die.phy_mm2 < 40


def test_a_key_goes_to_the_devices_that_have_it():
    keys = SMALL | {"search_core": False, "first_token": 10}
    gpu, die = flows.plan("kimi-k3", ["b300", DIE], "die.stacks=10", "memory_gb=400", "price.kwh=1", **keys).fleets
    assert die.die.memory_gb == 360
    given = [{each.name for each in fleet.assumptions if each.source == "given"} for fleet in (gpu, die)]
    assert given[0] == {"memory_gb", "price.kwh"} and {"die.stacks", "price.kwh"} < given[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"users": 0}, "users=0 is too small"),
        ({"users": None}, "users is missing"),
        ({"speed": "fast"}, "speed=fast"),
        ({"first_token": math.nan}, "first_token=nan"),
        ({"prompt": "16M"}, "add up to over"),
        ({"pools": "both"}, "any, shared or separate"),
        ({"cached": 9000}, "more than the prompt"),
        ({"tp": 8}, "plan chooses tp"),
        ({"images": 2}, "no images"),
        ({"die.stacks": 2}, "give a design"),
        ({"device": []}, "0 devices"),
        ({"device": ["b300", "b30"]}, "did you mean b300"),
    ],
)
def test_a_bad_plan(keys, message):
    with pytest.raises(InputError, match=message):
        planned(**keys)


@pytest.mark.parametrize(
    ("words", "is_deeper"), [((), True), (("die.clock_mhz=500",), False), (("pipeline=4",), False)]
)
def test_the_pipeline_is_searched_unless_it_or_the_clock_is_given(words, is_deeper):
    sizes = load_design("k3-serve").choices
    fixed = [f"{key}={sizes[key]}" for key in CORE_KEYS if key not in ("pipeline", "memories.ports")]
    keys = {"users": 100_000, "speed": 500, "first_token": 5, "prompt": 100, "output": 100, "max_count": 1}
    device = load_design("k3-serve", "pipeline=4")
    core = flows.plan("k3-tales", device, *fixed, *words, "die.area_mm2=130", **keys).fleets[0].core
    assert core["pipeline"] > 4 if is_deeper else core["pipeline"] == 4


def test_the_core_is_searched_and_written(tmp_path, monkeypatch):
    monkeypatch.setattr("kpugen.flows.systems.fleet_search.MOST_CORES", 4)
    keys = SMALL | {"users": 500, "speed": 10, "first_token": 60, "max_count": 8}
    result = flows.plan("kimi-k3", "k3-mini", "mac.cols=16", "die.stacks=7", **keys)
    (fleet,) = result.fleets
    assert fleet.count < planned("k3-mini", "mac.cols=16", search_core=False, **keys).count / 2
    assert (fleet.core["mac.cols"], fleet.cores_tried) == (16, 4) and fleet.core["step.tokens"] > 1
    files = {file.name: file for file in reports.write_plan(result, tmp_path)}
    assert load_design(files["core.toml"]) == fleet.design and files["plan.png"].read_bytes().startswith(b"\x89PNG")
    again = flows.plan("kimi-k3", files["die.toml"], search_core=False, **keys)
    assert again.fleets[0].dollars_per_hour == fleet.dollars_per_hour
    with pytest.raises(InputError, match="also an input"):
        reports.write_plan(again, tmp_path)
    files["die.toml"].write_text('design = "k3-serve"')
    with pytest.raises(InputError, match="was not written by kpugen"):
        reports.write_plan(result, tmp_path)


def test_the_command(kpugen, tmp_path):
    words = "--users 10 --speed 20 --first-token 1,5 --prompt 1k --output 1k --max-count 16 -o out --json"
    done = kpugen("plan", "kimi-k3", "--device", "B300,h100", "gb300", "price.kwh=0.2", *words.split())
    result = json.loads(done.stdout)
    assert [(each["device"], each["count"]) for each in result["fleets"]] == [("b300", 8), ("h100", None), ("gb300", 6)]
    assert result["target"]["first_token"] == 1.5 and (tmp_path / "out" / "plan.svg").exists()


def test_the_pages_example_runs():
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "planning.md").read_text(), re.S)
    exec(block, {})
