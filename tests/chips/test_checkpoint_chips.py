"""Chips for checkpoints in K3's and Kimi-Linear's forms."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kpugen.compiler.images.job import Request
from kpugen.flows import generate, run, verify
from kpugen.flows.chips.checkpoint_model import K3Model
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.runs.runner import run_exactly
from kpugen.hw import InputError, load_design
from kpugen.hw.formats.mx import FP8, quantize_mx
from kpugen.networks.k3_workload import K3_MINI
from kpugen.networks.layers.dense import Dense
from kpugen.networks.reference.decoder import cosine_gaps, decode
from kpugen.networks.variations import KIMI_LINEAR_MINI, VARIATIONS, VERY_SMALL, restacked

MINI = load_design("k3-mini", "step.tokens=4")


def seeded(network, positions, design=MINI, *, packed_experts=True):
    target = Target(design, model=K3Model("seeded", network, packed_experts))
    return target, target.model.seeded(0, positions)


def logits_of(target, loaded):
    job = target.model.job(target.compiled, loaded, loaded.requests)
    fixed = target.model.fixed_segments(target.compiled, loaded)
    return run_exactly(target.compiled, fixed, job).sequences[0].logits / 2**18


def expected_of(target, loaded):
    (request,) = loaded.requests
    return decode(target.network, loaded.parameters(), request.prompt, request.tokens)


def test_k3_tiny_gives_moonshots_logits_in_rtl(kpugen, data, tmp_path):
    folder = data / "k3-tiny"
    done = kpugen("run", "k3-mini", f"model={folder}", "--tokens", folder / "tokens.npy", "--logits", "out", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"]) == (0, True)
    assert result["cycles_per_token"] <= 31_000
    logits, expected = np.load(tmp_path / "out").astype(float), np.load(folder / "logits.npy").astype(float)
    assert cosine_gaps(logits, expected).max() <= 1e-4
    layers = result["layers"]
    assert [layer["name"] for layer in layers] == [f"L{index}" for index in range(8)]
    assert all(0 < layer["error"] < 1e-3 for layer in layers)
    # The layers are all but the embedding and the head.
    assert 0.9 < sum(layer["weight_bytes"] for layer in layers) / result["bytes_read_per_token"] < 1
    assert 0.9 < sum(layer["cycles"] for layer in layers) / result["cycles_per_token"] < 1


@pytest.mark.parametrize("name", ["k3-tiny", "k3-tales"])
def test_k3_serve_gives_a_checkpoints_published_logits(data, name):
    result = run(load_design("k3-serve", f"model={data / name}"), tokens=data / name / "tokens.npy", engine="exact")
    assert cosine_gaps(result.logits, np.load(data / name / "logits.npy").astype(float)).max() <= 1e-4


@pytest.mark.parametrize("name", VARIATIONS)
def test_other_shapes_follow_the_reference(name):
    target, loaded = seeded(VARIATIONS[name], 3, packed_experts=name != "Kimi-Linear")
    loaded = replace(loaded, requests=(replace(loaded.requests[0], generate=1),))
    np.testing.assert_allclose(logits_of(target, loaded), expected_of(target, loaded), atol=2e-3)


def test_a_sum_that_is_too_long_for_one_instruction_follows_the_reference():
    target, loaded = seeded(VERY_SMALL.with_sizes(Dense, width=9000), 2)
    np.testing.assert_allclose(logits_of(target, loaded), expected_of(target, loaded), atol=2e-3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_windows_follow_scores_of_any_size(sign):
    """These extra channels move all of a head's scores together by hundreds, which would overflow their powers."""
    target, loaded = seeded(VERY_SMALL, 1, MINI.replace(cache_window=32, step_tokens=40))
    weights, loaded = loaded.weights, replace(loaded, requests=(Request((1,) * 40),))
    weights.tensors["L1.mla.wq_r"] = sign * 20 * np.sign(weights.values("L1.mla.wq_r"))
    weights.tensors["L1.mla.wk_r"] = 20 * np.sign(weights.values("L1.mla.wk_r"))
    assert cosine_gaps(logits_of(target, loaded), expected_of(target, loaded)).max() < 1e-4


def test_a_softplus_decay_is_right_at_any_rate():
    target, loaded = seeded(KIMI_LINEAR_MINI, 4, packed_experts=False)
    rates = np.concatenate([np.linspace(-20, 20, 60), [-1e4, -200, 200, 1e4]])
    loaded.weights.tensors.update(
        {"L0.kda.f2": np.zeros((64, 32)), "L0.kda.dtb": rates, "L0.kda.A": np.array([16, 0.01])}
    )
    np.testing.assert_allclose(logits_of(target, loaded), expected_of(target, loaded), atol=1e-3)


@pytest.mark.parametrize("network", [K3_MINI, KIMI_LINEAR_MINI])
def test_mxfp8_activations_reach_the_routed_experts_alone(network):
    """The expected values come from the float reference's own inputs to each block, rounded by the MX rules."""
    # The cache's rounding would tip some activations to their next FP8 value.
    network = restacked(network, "kda", "kda")
    target, loaded = seeded(network, 1, MINI.replace(expert_activations="mxfp8"))
    workload = loaded.weights

    class Rounding(dict):
        def __getitem__(self, name):
            values = super().__getitem__(name)
            return TakesFp8(values) if ".moe.e" in name else values

    class TakesFp8:
        def __init__(self, matrix):
            self.matrix = matrix

        def __matmul__(self, x):
            return self.matrix @ quantize_mx(x.T, FP8, "round-up").values().T

    logits = logits_of(target, loaded)
    rounded, plain = (decode(network, kind(workload.parameters()), workload.prompt, 1) for kind in (Rounding, dict))
    assert np.abs(logits - rounded).max() < 2e-3 < np.abs(logits - plain).max() / 10


def test_what_a_chip_cannot_take_is_refused(data, tmp_path):
    (tmp_path / "config.json").write_bytes((data / "configs" / "kimi-k3.json").read_bytes())
    for design, options, message in (
        (MINI.replace(model=str(tmp_path / "config.json")), {}, "has over 1,073,741,824 parameters"),
        (MINI, {"image": "image.bin"}, "there is no file image.bin"),
        (MINI, {"tokens": [1] * 129}, "or raise cache.positions"),
        (load_design("nano", "dense=int4"), {}, "is for checkpoints"),
        (load_design("nano", "expert_activations=mxfp8"), {}, "is for checkpoints"),
    ):
        with pytest.raises(InputError, match=message):
            run(design, **options)
    with pytest.raises(InputError, match="has over 1,073,741,824 parameters"):
        verify(MINI.replace(model="kimi-k3"))
    with pytest.raises(InputError, match="a drop-in runs nano images"):
        generate(MINI, tmp_path, drop_in=True)


def test_a_bias_that_the_router_cannot_rank_is_refused():
    target, loaded = seeded(KIMI_LINEAR_MINI, 1, packed_experts=False)
    loaded.weights.tensors["L1.moe.bias"][3] = -50
    with pytest.raises(InputError, match=r"L1\.moe\.bias reaches 50"):
        logits_of(target, loaded)


def test_logits_never_replace_a_checkpoints_file(data, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((data / "k3-tiny" / name).read_bytes())
    with pytest.raises(InputError, match="is also an input"):
        run(MINI.replace(model=str(tmp_path)), engine="float", logits=tmp_path / "model.safetensors")
