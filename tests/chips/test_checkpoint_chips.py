"""Chips for checkpoints in K3's and Kimi-Linear's forms."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kpugen.flows import generate, run
from kpugen.hw import InputError, load_design
from kpugen.hw.isa import Format
from kpugen.models.exact.chip import decode_exactly
from kpugen.models.mapping.compiler import compile_chip
from kpugen.models.mapping.tiled_layout import TiledLayout
from kpugen.models.mapping.tiled_weights import quantize_matrix
from kpugen.models.network.k3_workload import K3_MINI
from kpugen.models.reference.decoder import cosine_gaps, decode
from kpugen.rtl_gen.chip.top import Chip
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.chip.cases import good_run
from kpugen.sim.chip.fast import build_simulator, simulate
from kpugen.sim.chip.memory import MEMORY_TIMINGS

MINI = load_design("k3-mini")
KDA, MLA, EXPERTS = K3_MINI.kda, K3_MINI.mla, K3_MINI.experts
KIMI_LINEAR = replace(
    K3_MINI,
    layers=("kda", "mla"),
    kda=replace(KDA, gate_rank=32, decay_floor=None),
    mla=replace(MLA, query_rank=None, gated=False),
    experts=replace(EXPERTS, latent_dim=None, shared=1, scale=2.446),
    block_size=None,
    situ=None,
)
SHAPES = {
    "heads of 16": replace(K3_MINI, kda=replace(KDA, head_dim=16, decay_rank=16), mla=replace(MLA, value_dim=16)),
    "heads of 24": replace(K3_MINI, kda=replace(KDA, head_dim=24), mla=replace(MLA, content_dim=24, value_dim=24)),
    "6 heads": replace(K3_MINI, kda=replace(KDA, heads=6), mla=replace(MLA, heads=6)),
    "top 3 of 12": replace(K3_MINI, experts=replace(EXPERTS, count=12, chosen=3), vocabulary=200),
    "two MLA layers": replace(K3_MINI, layers=("mla", "mla", "kda"), dense_layers=0),
    "Kimi-Linear": KIMI_LINEAR,
}


def test_k3_tiny_gives_moonshots_logits_in_rtl(kpugen, data, tmp_path):
    folder = data / "k3-tiny"
    done = kpugen("run", "k3-mini", f"model={folder}", "--tokens", folder / "tokens.npy", "--logits", "out", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"], result["cycles"]) == (0, True, 642_961)
    assert result["cycles_per_token"] <= 31_000
    logits, expected = np.load(tmp_path / "out").astype(float), np.load(folder / "logits.npy").astype(float)
    assert cosine_gaps(logits, expected).max() <= 1e-4
    layers = result["layers"]
    assert [layer["name"] for layer in layers] == [f"L{index}" for index in range(8)]
    assert all(0 < layer["error"] < 1e-3 for layer in layers)
    # The layers are all but the embedding and the head.
    assert 0.9 < sum(layer["weight_bytes"] for layer in layers) / result["bytes_read_per_token"] < 1
    assert 0.9 < sum(layer["cycles"] for layer in layers) / result["cycles_per_token"] < 1


@pytest.mark.parametrize("name", SHAPES)
def test_other_shapes_follow_the_reference(name):
    layout = TiledLayout(MINI, SHAPES[name], packed_experts=name != "Kimi-Linear")
    workload = layout.seeded(0, 4, prompt_length=3)
    logits = decode_exactly(compile_chip(layout), [workload]).logits[0] / 2**18
    np.testing.assert_allclose(logits, decode(layout.network, workload.parameters(), workload.prompt, 4), atol=2e-3)


def test_a_softplus_decay_is_right_at_any_rate():
    layout = TiledLayout(MINI, KIMI_LINEAR, packed_experts=False)
    compiled, workload, decays = compile_chip(layout), layout.seeded(0, 1), []
    rates = np.concatenate([np.linspace(-20, 20, 60), [-1e4, -200, 200, 1e4]])
    workload.tensors.update({"L0.kda.f2": np.zeros((64, 32)), "L0.kda.dtb": rates, "L0.kda.A": np.array([16, 0.01])})

    def keep_decays(step, result):
        if compiled.steps[step].name == "L0.kda.decay":
            decays.extend(result.values().ravel())

    decode_exactly(compiled, [workload], keep_decays)
    np.testing.assert_allclose(decays, np.exp(-np.repeat([16, 0.01], 32) * np.logaddexp(0, rates)), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "error"), [(Format.INT16, 3e-5), (Format.INT8, 8e-3), (Format.INT4, 0.12), (Format.MXFP4, 0.14)]
)
def test_each_dense_format_is_as_near_as_its_bits_allow(kind, error):
    matrix = np.random.default_rng(0).normal(0, 0.05, (40, 200))
    assert (
        error / 2
        < np.linalg.norm(quantize_matrix("m", matrix, kind).values() - matrix) / np.linalg.norm(matrix)
        < error
    )


def test_kimi_linears_form_in_rtl_with_8_bit_weights():
    """`make bench-checkpoints` simulates the other formats."""
    design = MINI.replace(dense="int8", mac_rows=64, mac_cols=1, kda_lanes=2, vector_lanes=4, port_bits=128)
    layout = TiledLayout(design, replace(KIMI_LINEAR, layers=("kda",), dense_layers=0), packed_experts=False)
    compiled = compile_chip(layout)
    good, rtl = good_run(compiled, 0, 3, prompt=2), export(Chip(compiled.machine), "chip")
    (got,) = simulate(build_simulator(compiled.machine, rtl), compiled.machine, [good.image], MEMORY_TIMINGS["stress"])
    assert got.memory == good.expected


def test_what_a_chip_cannot_take_is_refused(data, tmp_path):
    (tmp_path / "config.json").write_bytes((data / "configs" / "kimi-k3.json").read_bytes())
    for design, options, message in (
        (MINI.replace(model=str(tmp_path / "config.json")), {}, "has over 16,777,216 parameters"),
        (MINI, {"image": "image.bin"}, "takes no image"),
        (MINI, {"tokens": [1] * 129}, "or raise cache.positions"),
        (MINI.replace(vector_bits=26), {}, "vector.bits=26 is too large for a checkpoint"),
        (load_design("nano", "dense=int4"), {}, "is for checkpoints"),
    ):
        with pytest.raises(InputError, match=message):
            run(design, **options)
    with pytest.raises(InputError, match="a drop-in runs nano images"):
        generate(MINI, tmp_path, drop_in=True)
    with pytest.raises(InputError, match=r"m holds a weight of size 70, past .* choose dense=mxfp4"):
        quantize_matrix("m", np.full((1, 2), 70.0), Format.INT16)


def test_a_bias_that_the_router_cannot_rank_is_refused():
    layout = TiledLayout(MINI, KIMI_LINEAR, packed_experts=False)
    compiled, workload = compile_chip(layout), layout.seeded(0, 1)
    workload.tensors["L1.moe.bias"][3] = -50
    with pytest.raises(InputError, match=r"L1\.moe\.bias reaches 50"):
        decode_exactly(compiled, [workload])


def test_logits_never_replace_a_checkpoints_file(data, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((data / "k3-tiny" / name).read_bytes())
    with pytest.raises(InputError, match="is also an input"):
        run(MINI.replace(model=str(tmp_path)), engine="float", logits=tmp_path / "model.safetensors")
