"""Chips that stream their programs, state and cache from memory."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kpugen.compiler.compiler import compile_chip
from kpugen.compiler.streaming_layout import StreamingLayout
from kpugen.flows import compile_model, run, write_checkpoint
from kpugen.flows.generation import chip_rtl
from kpugen.flows.model_files import compile_design
from kpugen.hw import InputError, load_design
from kpugen.hw.core.chip import STATUS_BAD_HEADER
from kpugen.models.exact.chip import decode_exactly
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.k3_workload import K3_MINI, seeded_k3
from kpugen.networks.layers.dense import Dense
from kpugen.networks.layers.experts import Experts
from kpugen.networks.layers.kda import Kda
from kpugen.networks.uniform import uniform
from kpugen.networks.variations import VARIATIONS, VERY_SMALL, restacked
from kpugen.sim.chip.cases import bad_header_run, bad_token_run, good_run, with_word
from kpugen.sim.chip.fast import build_simulator, simulate
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.toolchain.files import write_files

STREAMING = load_design("k3-mini", "program=memory", "cache.window=3")
PROMPT = [3, 1, 4, 1, 5]


def folder_of(network, folder, seed=0):
    folder.mkdir(exist_ok=True)
    write_files(
        folder,
        checkpoint_files(network, seeded_k3(network, seed, 0, packed_experts=bool(uniform(network).situ)).tensors),
    )
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It builds quickly. A row is narrower than its port, and an instruction wider; it keeps a few matrices."""
    sizes = {"mac_rows": 64, "mac_cols": 1, "kda_lanes": 2, "attnres_lanes": 1, "vector_lanes": 4, "port_bits": 128}
    model = folder_of(VERY_SMALL, tmp_path_factory.mktemp("very small"))
    return STREAMING.replace(model=str(model), dense="int8", expert_activations="mxfp8", weights_kept_kib=20, **sizes)


def test_one_built_chip_in_rtl(small, tmp_path):
    """These share a build, so they share a test. `make bench-streaming` has the long runs."""
    plain = run(small, tokens=PROMPT, generate=6, memory="stress")
    assert (plain.passed, plain.cycles) == (True, 48_546)
    assert sum(part.total for part in plain.profile.parts) == pytest.approx(plain.cycles_per_token, abs=0.1)

    first = run(small, tokens=PROMPT, generate=2, save=tmp_path / "prefix")
    rest = run(small, resume=tmp_path / "prefix", generate=4, memory="slow-stress")
    assert (first.passed, rest.passed, rest.first_position) == (True, True, 7)
    np.testing.assert_array_equal(np.vstack([first.logits, rest.logits]), plain.logits)

    wrong = (plain.inputs[7] + 1) % VERY_SMALL.vocabulary
    drafted = run(small, tokens=PROMPT, drafts=[*plain.inputs[5:7], wrong, 0], generate=4, memory="stress")
    assert (drafted.passed, drafted.accepted_drafts, drafted.inputs) == (True, 2, plain.inputs)
    np.testing.assert_array_equal(drafted.logits, plain.logits)

    odd = VERY_SMALL.with_sizes(Kda, head_dim=6, decay_rank=6, heads=3).with_sizes(Experts, count=5)
    deeper = replace(restacked(odd, "mla", "kda", "mla", "kda"), hidden=22, vocabulary=75)
    linear = replace(odd.with_sizes(Kda, gate_rank=6, decay_floor=None), block_size=None)
    linear = linear.with_sizes(Dense, situ=None).with_sizes(Experts, latent_dim=None, situ=None)
    for index, network in enumerate((deeper, linear)):
        assert run(small, checkpoint=folder_of(network, tmp_path / str(index)), tokens=PROMPT).passed

    compiled = compile_design(small)
    good = good_run(compiled, 0, 2)
    runs = [bad_header_run(good, "hidden", 7), bad_token_run(compiled, 0, 1, 50), good]
    foreign = with_word(good.image, 256 + 4, 0x12345678)
    simulator = build_simulator(compiled.machine, chip_rtl(compiled))
    refused, *others = simulate(
        simulator, compiled.machine, [foreign, *(each.image for each in runs)], MEMORY_TIMINGS["timed"]
    )
    assert (refused.response, refused.memory) == (STATUS_BAD_HEADER, foreign)
    assert [each.memory for each in others] == [each.expected for each in runs]


@pytest.mark.parametrize("name", VARIATIONS)
def test_other_shapes_on_k3_minis_chip_follow_the_reference(name, tmp_path):
    result = run(STREAMING, checkpoint=folder_of(VARIATIONS[name], tmp_path), tokens=PROMPT[:4], engine="exact")
    assert result.worst_cosine_gap < 1e-6 and max(layer.error for layer in result.layers) < 1e-3


@pytest.mark.parametrize("shift", [-3000.0, 0.0, 3000.0])
def test_windows_follow_scores_of_any_size(small, shift):
    """A bias in the extra channels moves all of a head's scores together, which must change nothing."""
    design = small.replace(dense="int16", expert_activations="int")
    compiled = compile_design(design)
    workload, weights = compiled.layout.seeded(0, 7), {}
    if shift:
        workload = replace(workload, tokens=(1,) * 7)
        workload.tensors["L1.mla.wq_r"] = np.sign(shift) * 20 * np.sign(workload.values("L1.mla.wq_r"))
        workload.tensors["L1.mla.wk_r"] = 20 * np.sign(workload.values("L1.mla.wk_r"))

    def keep_totals(step, result):
        weights.setdefault(compiled.steps[step].name, []).extend(result.values().ravel())

    decode_exactly(compiled, [workload], keep_totals)
    # The best position's weight is within a ranking's step of 1, so the total is too, up to the number of positions.
    assert min(weights["L1.mla.share"]) > 1 / 15 and max(weights["L1.mla.share"]) < 1.5
    assert np.abs(weights["L1.mla.scores"]).max() > abs(shift) / 10


@pytest.mark.parametrize("right", [0, 1, 3])
@pytest.mark.parametrize("layers", [("kda", "mla"), ("mla",), ("kda",)])
def test_drafts_leave_the_state_of_plain_decoding(small, tmp_path, right, layers):
    design = small.replace(model=str(folder_of(restacked(VERY_SMALL, *layers), tmp_path / "model")))
    ahead = run(design, tokens=[7], generate=3, engine="exact").inputs[1:]
    drafts = [token if at < right else (token + 1) % 50 for at, token in enumerate(ahead)]
    drafted = run(design, tokens=[7], drafts=drafts, engine="exact", save=tmp_path / "drafted")
    plain = run(design, tokens=[7], generate=right, engine="exact", save=tmp_path / "plain")
    assert (drafted.accepted_drafts, drafted.inputs) == (right, plain.inputs)
    saved, wanted = (load_file(tmp_path / name) for name in ("drafted", "plain"))
    assert all(np.array_equal(saved[name], wanted[name]) for name in ("state", "cache", "tokens"))


def test_a_chip_streams_once_its_state_outgrows_its_sram():
    def streams(*overrides):
        return compile_model(load_design("k3-mini", *overrides)).streams

    assert not streams() and not streams("cache.positions=1024")
    assert streams("cache.positions=2048") and streams("state.kept_kib=16")
    short, long = (compile_design(STREAMING.replace(cache_positions=count)).machine for count in (16, 1 << 20))
    assert (short.depths, short.vector_widths, short.signature) == (long.depths, long.vector_widths, long.signature)


def test_a_chip_that_is_sized_for_ten_times_the_layers_is_no_larger():
    shallow, deep = (
        compile_chip(
            StreamingLayout(
                STREAMING,
                replace(restacked(K3_MINI, *["kda", "kda", "kda", "mla"] * times), block_size=2 * times),
                packed_experts=True,
            )
        ).machine
        for times in (1, 10)
    )
    assert (deep.depths, deep.attnres, deep.kda, deep.signature) == (
        shallow.depths,
        shallow.attnres,
        shallow.kda,
        shallow.signature,
    )
    assert len(deep.vector_program) > 9 * len(shallow.vector_program)


def test_chips_that_would_misread_each_others_images_have_other_signatures(small):
    changes = [{}, {"port_bits": 256}, {"port_bits": 512}, {"port_bits": 1024}, {"mac_cols": 2}, {"mac_rows": 32}]
    changes += [{"vector_lanes": 8}, {"vector_bits": 22}, {"kda_lanes": 4}, {"cache_window": 2}, {"dense": "int4"}]
    assert len({compile_design(small.replace(**each)).machine.signature for each in changes}) == len(changes)


def test_a_model_that_does_not_fit_is_told_what_it_lacks(small, tmp_path):
    with pytest.raises(InputError, match=r"needs 32 channels in a KDA head, not 8; 128 .* mix, not 32; .* cache entry"):
        run(small, checkpoint=folder_of(K3_MINI, tmp_path), engine="exact")
    with pytest.raises(InputError, match=r"needs .* scratch rows, not .* Give it as model="):
        run(small, checkpoint=folder_of(VERY_SMALL.with_sizes(Dense, width=900), tmp_path), engine="exact")
    for option in ("checkpoint", "save", "resume", "drafts"):
        with pytest.raises(InputError, match=r"only a streaming chip can .*add program=memory"):
            run("k3-mini", **{option: tmp_path / "file"})


def test_a_prefix_is_only_resumed_where_it_belongs(small, tmp_path):
    prefix = tmp_path / "prefix"
    run(small, tokens=PROMPT, engine="exact", save=prefix)
    longer = run(small.replace(cache_positions=9000, port_bits=512), resume=prefix, tokens=[9], engine="exact")
    np.testing.assert_array_equal(longer.logits, run(small, tokens=[*PROMPT, 9], engine="exact").logits[5:])
    floats = run(small, resume=prefix, tokens=[9], engine="float").logits
    np.testing.assert_array_equal(floats, run(small, tokens=[*PROMPT, 9], engine="float").logits[5:])

    whole = prefix.read_bytes()
    (tmp_path / "short").write_bytes(whole[:-9])
    (tmp_path / "flipped").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    save_file({"state": np.zeros(1)}, tmp_path / "newer", {"format": "kpugen prefix", "format_version": "2"})
    other = small.replace(model=str(folder_of(VERY_SMALL, tmp_path / "other", seed=1)))
    for design, options, message in (
        (small.replace(dense="int4"), {}, "saved by another chip .dense int8, not int4"),
        (other, {}, "saved with other weights"),
        (small.replace(cache_positions=6), {"generate": 2}, "6 tokens and 1 more pass the model's 6 positions"),
        (small, {"logits": prefix}, "is also an input"),
        (small, {"resume": tmp_path / "short"}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path / "flipped"}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path / "other" / "model.safetensors"}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path / "newer"}, "has format_version 2, .* upgrade kpugen"),
        (small, {"resume": tmp_path / "none"}, "there is no file"),
    ):
        with pytest.raises(InputError, match=message):
            run(design, engine="exact", **{"resume": prefix} | options)
    assert prefix.read_bytes() == whole


def test_a_prefix_of_format_1_still_resumes(small):
    """The file was saved after `PROMPT`. It must never be written again."""
    resumed = run(small, resume=Path(__file__).with_name("prefix-format-1.safetensors"), generate=2, engine="exact")
    assert resumed.first_position == len(PROMPT)
    np.testing.assert_allclose(
        resumed.logits, run(small, tokens=PROMPT, generate=2, engine="exact").logits[5:], atol=1e-3
    )


def test_k3s_own_layers_compile_without_weights(kpugen, data, tmp_path):
    """`make bench-true-size` compiles all 93."""
    (tmp_path / "small.json").write_bytes((data / "k3-tiny" / "config.json").read_bytes())
    config = json.loads((data / "configs" / "kimi-k3.json").read_text())
    config["text_config"] |= {"num_hidden_layers": 2}
    config["text_config"]["linear_attn_config"] |= {"kda_layers": [1], "full_attn_layers": [2]}
    (tmp_path / "k3.json").write_text(json.dumps(config))
    result = json.loads(kpugen("compile", "k3-mini", "model=k3.json", "--listing", "k3.lst", "--json").stdout)
    regions = {region["name"]: region for region in result["regions"]}
    # Moonshot's shards hold 1,446,456,066,048 bytes of experts for 92 layers.
    assert regions["routed experts"]["bytes"] == 1_446_456_066_048 // 92
    assert result["cache_bytes_per_position"] == 4 * 576 and result["limits"]["channels in a KDA head"] == 128
    for _ in range(2):
        compile_model(load_design("k3-mini", f"model={tmp_path / 'small.json'}"), listing_file=tmp_path / "out.json")
    assert "the next window has" in (tmp_path / "k3.lst").read_text()
    assert (
        "raise port.address_bits to 35" in kpugen("compile", "k3-mini", "model=k3.json", "port.address_bits=32").stderr
    )


def test_from_a_written_folder_to_an_image_and_tokens(kpugen, tmp_path):
    assert kpugen("checkpoint", "k3-mini", "-o", "my k3", "--seed", "3").returncode == 0
    design = load_design("k3-mini", f"model={tmp_path / 'my k3'}")
    from_folder, built_in = (run(each, tokens=PROMPT[:2], seed=3, engine="exact") for each in (design, "k3-mini"))
    np.testing.assert_array_equal(from_folder.logits, built_in.logits)
    result = compile_model(design, image_file=tmp_path / "image", tokens=PROMPT)
    assert (tmp_path / "image").stat().st_size > result.regions[-1].end
    write_checkpoint("k3-mini", tmp_path / "my k3", seed=3)
    with pytest.raises(InputError, match=r"model\.safetensors exists"):
        write_checkpoint("k3-mini", tmp_path / "my k3", seed=4)
    (tmp_path / "my k3" / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no weights beside it; .* `kpugen checkpoint"):
        run(design.replace(model=str(tmp_path / "my k3" / "config.json")))


def test_a_written_checkpoint_has_moonshots_names_and_shapes(data, tmp_path):
    write_checkpoint(data / "k3-tiny", tmp_path)
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (tmp_path, data / "k3-tiny"))
    assert {name: each.shape for name, each in ours.items()} == {name: each.shape for name, each in theirs.items()}
