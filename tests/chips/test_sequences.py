"""Batches, prompts, drafts and saved prefixes, and one build that runs many models."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kpugen.compiler.images.job import Request
from kpugen.flows import compile_model, run, write_checkpoint
from kpugen.flows.chip_cases import good_run, model_cases
from kpugen.flows.chips.run_plans import Target
from kpugen.hw import InputError, load_design
from kpugen.hw.core.chip import STATUS_BAD_HEADER, STATUS_BAD_TOKEN, STATUS_DONE
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.k3_workload import K3_MINI, seeded_k3
from kpugen.networks.layers.dense import Dense
from kpugen.networks.layers.experts import Experts
from kpugen.networks.layers.kda import Kda
from kpugen.networks.layers.mla import Mla
from kpugen.networks.variations import VARIATIONS, VERY_SMALL, restacked
from kpugen.toolchain.files import write_files

ROOMY = load_design("k3-mini", "program=memory", "step.tokens=4")
PROMPT = [3, 1, 4, 1, 5]


def test_one_built_chip_in_rtl(small, build, folder_of, tmp_path):
    """These share a build, so they share a test."""
    long = [*PROMPT * 6, 9]
    plain = run(small, tokens=long, generate=6, memory="stress")
    assert (plain.passed, plain.prefill.tokens, plain.decode.tokens) == (True, 31, 6)
    assert plain.prefill.cycles + plain.decode.cycles == plain.cycles
    assert sum(part.total for part in plain.profile.parts) == pytest.approx(plain.cycles_per_token, abs=0.1)

    prompts = [[7], long, PROMPT, [2, 2]]
    batch = run(small, tokens=prompts, generate=6, logits=tmp_path / "all.npz", trace=tmp_path / "trace.json")
    assert (batch.passed, batch.tokens, batch.decode.tokens) == (True, 63, 24)
    np.testing.assert_array_equal(np.load(tmp_path / "all.npz")["1"], plain.logits.astype(np.float32))
    assert batch.decode.bytes_read / 24 < 0.7 * plain.decode.bytes_read / 6
    slices = [each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"]
    assert max(each["ts"] + each["dur"] for each in slices) == pytest.approx(batch.cycles / 100)
    assert {"L1.mla.attention.scores", "prefill", "decode"} <= {each["name"] for each in slices}

    first = run(small, tokens=long[:7], save=tmp_path / "prefix")
    drafts = [*plain.inputs[31:33], (plain.inputs[33] + 1) % VERY_SMALL.vocabulary, 0, 0, 0]
    rest = run(small, resume=tmp_path / "prefix", tokens=long[7:], drafts=drafts, generate=4, memory="slow-stress")
    assert (first.passed, rest.passed, rest.first_position, rest.accepted_drafts) == (True, True, 7, 2)
    np.testing.assert_array_equal(np.vstack([first.logits, rest.logits]), plain.logits)

    odd = VERY_SMALL.with_sizes(Kda, head_dim=6, decay_rank=6, heads=3).with_sizes(Experts, count=5)
    deeper = replace(restacked(odd, "mla", "kda", "mla", "kda"), hidden=22, vocabulary=75)
    linear = replace(odd.with_sizes(Kda, gate_rank=6, decay_floor=None), block_size=None)
    linear = linear.with_sizes(Dense, situ=None).with_sizes(Experts, latent_dim=None, situ=None)
    for network in (deeper, linear):
        assert run(small, checkpoint=folder_of(network), tokens=PROMPT).passed

    # The chip's own count lies in the memory that `passed` compares.
    tensors = dict(seeded_k3(VERY_SMALL, 0, 0).tensors)
    tensors |= {name: tensors[name].astype(np.float32) * 1e9 for name in ("final_norm.w", "res_out.proj")}
    (folder := tmp_path / "loud").mkdir()
    write_files(folder, checkpoint_files(VERY_SMALL, tensors))
    loud = run(small, checkpoint=folder, tokens=PROMPT)
    assert (loud.passed, loud.saturations, plain.saturations) == (True, len(PROMPT) * (1 + 2), 0)

    chip, outcomes = build(small), []
    for each in (each for case in model_cases(chip, 0)[2:4] for each in case.runs):
        got = chip(each.image)
        assert (got.memory.tobytes(), got.answer) == (each.expected, each.answer)
        outcomes.append(each.status)
    assert outcomes == [*[STATUS_BAD_HEADER] * 4, STATUS_BAD_TOKEN, STATUS_DONE]
    foreign = chip(good_run(Target(small.replace(mac_cols=2)), 0, 1).image)
    assert (foreign.answer, foreign.writes) == (STATUS_BAD_HEADER, 0)


@pytest.mark.slow
def test_state_and_cache_on_the_chip_in_rtl(small, tmp_path):
    kept = small.replace(program="auto", step_sequences=1, step_tokens=2, cache_positions=40, weights_kept_kib=0)
    assert Target(kept).compiled.placement.keeps_cache
    plain = run(small, tokens=PROMPT * 7, generate=3, engine="exact")
    first = run(kept, tokens=PROMPT * 6, save=tmp_path / "prefix")
    drafts = [plain.inputs[35], (plain.inputs[36] + 1) % VERY_SMALL.vocabulary, 0]
    rest = run(kept, resume=tmp_path / "prefix", tokens=PROMPT, drafts=drafts, generate=2, memory="stress")
    assert (first.passed, rest.passed, rest.accepted_drafts) == (True, True, 1)
    np.testing.assert_array_equal(np.vstack([first.logits, rest.logits]), plain.logits)


@pytest.mark.parametrize(("name", "tokens"), [*((name, 4) for name in VARIATIONS), ("6 heads", 1)])
def test_other_shapes_on_k3_minis_chip_follow_the_reference(name, tokens, folder_of):
    design = ROOMY.replace(step_tokens=tokens)
    result = run(design, checkpoint=folder_of(VARIATIONS[name]), tokens=PROMPT[:4], engine="exact")
    assert result.worst_cosine_gap < 1e-6 and max(layer.error for layer in result.layers) < 1e-3


@pytest.mark.parametrize("right", [0, 1, 3])
@pytest.mark.parametrize("layers", [("kda", "mla"), ("mla",), ("kda",)])
def test_drafts_leave_the_state_of_plain_decoding(small, folder_of, tmp_path, right, layers):
    design = small.replace(model=str(folder_of(restacked(VERY_SMALL, *layers))))
    ahead = run(design, tokens=[7], generate=3, engine="exact").inputs[1:]
    drafts = [token if at < right else (token + 1) % 50 for at, token in enumerate(ahead)]
    drafted = run(design, tokens=[7], drafts=drafts, engine="exact", save=tmp_path / "drafted")
    plain = run(design, tokens=[7], generate=right, engine="exact", save=tmp_path / "plain")
    assert (drafted.accepted_drafts, drafted.inputs) == (right, plain.inputs)
    saved, wanted = (load_file(tmp_path / name) for name in ("drafted", "plain"))
    assert all(np.array_equal(saved[name], wanted[name]) for name in ("state", "cache", "tokens"))


def test_drafts_keep_the_bits_on_a_unit_for_wider_heads(small, folder_of):
    narrower = folder_of(VERY_SMALL.with_sizes(Kda, head_dim=6, decay_rank=6))
    options = {"checkpoint": narrower, "tokens": PROMPT, "engine": "exact"}
    plain = run(small, generate=4, **options)
    drafted = run(small, drafts=plain.inputs[-4:-2], generate=2, **options)
    np.testing.assert_array_equal(drafted.logits, plain.logits)


def test_the_cache_then_the_state_then_the_small_tensors_leave_the_chip_as_its_room_shrinks():
    def kept(*overrides):
        placement = Target(load_design("k3-mini", *overrides)).compiled.placement
        return placement.keeps_small_tensors, placement.keeps_state, placement.keeps_cache

    assert kept() == kept("cache.positions=1024") == (True, True, True)
    assert kept("cache.positions=2048") == kept("step.sequences=2") == (True, True, False)
    assert kept("state.kept_kib=32") == (True, False, False)
    assert kept("state.kept_kib=1") == kept("program=memory") == (False, False, False)
    short, long = (Target(ROOMY.replace(cache_positions=count)).compiled.build for count in (128, 1 << 20))
    assert short == long


def test_a_chip_that_is_sized_for_ten_times_the_layers_is_hardly_larger():
    own = Target(ROOMY).model
    networks = (replace(restacked(K3_MINI, *["kda", "mla"] * times), block_size=times) for times in (1, 10))
    shallow, deep = (Target(ROOMY, model=replace(own, network=network)).compiled for network in networks)
    assert deep.build.scratch_rows <= 1.1 * shallow.build.scratch_rows
    assert (deep.build.window_lines, deep.build.attnres) == (shallow.build.window_lines, shallow.build.attnres)
    assert len(deep.program) > 7 * len(shallow.program)


def test_chips_that_would_misread_each_others_images_have_other_signatures(small):
    changes = [{}, {"port_bits": 256}, {"mac_cols": 2}, {"mac_rows": 32}, {"mac_batch": 4}, {"vector_bits": 22}]
    changes += [{"kda_lanes": 4}, {"kda_state_bits": 20}, {"cache_bits": 12}, {"step_tokens": 6}]
    changes += [{"attnres_lanes": 2}, {"attnres_vector_bits": 12}]
    assert len({Target(small.replace(**each)).compiled.build.signature for each in changes}) == len(changes)


def test_a_model_that_does_not_fit_is_told_what_it_lacks(small, folder_of, tmp_path):
    with pytest.raises(InputError, match=r"needs 32 channels in a KDA head, not 8; 128 .* mix, not 32"):
        run(small, checkpoint=folder_of(K3_MINI), engine="exact")
    with pytest.raises(InputError, match=r"needs .* scratch rows, not .* Give it as model="):
        run(small, checkpoint=folder_of(VERY_SMALL.with_sizes(Dense, width=900)), engine="exact")
    for option in ("checkpoint", "save", "resume", "drafts"):
        with pytest.raises(InputError, match=r"only a chip for a checkpoint can .*choose k3-mini"):
            run("nano", **{option: tmp_path / "file"})


def test_what_only_one_sequence_can_do_is_refused_for_several(small, tmp_path):
    for options, message in (
        ({"save": tmp_path / "prefix"}, "save its state for one sequence, and this one has 2"),
        ({"drafts": [1]}, "check drafts for one sequence"),
        ({"logits": tmp_path / "out.npy"}, "are an .npz file"),
        ({"tokens": [[1], 2]}, "mix ids with sequences"),
        ({"tokens": 5}, "not a list or a file"),
        ({"tokens": [[1], []]}, "has no tokens"),
    ):
        with pytest.raises(InputError, match=message):
            run(small, engine="exact", **{"tokens": [[1], [2]]} | options)
    with pytest.raises(InputError, match="only a chip for a checkpoint can take several sequences"):
        run("nano", tokens=[[1], [2]], engine="exact")


def test_sequences_past_the_reach_of_page_numbers_are_refused():
    own = Target(ROOMY).model
    network = restacked(K3_MINI, "kda", "kda", "kda", "kda").with_sizes(Kda, head_dim=128, heads=8)
    target = Target(ROOMY, model=replace(own, network=network))
    with pytest.raises(InputError, match=r"this chip reaches 4,294,967,296; give fewer"):
        target.model.job(target.compiled, None, [Request((1,))] * 4096)


def test_the_limits_keep_the_rows_of_a_cache_entry():
    (mla,) = set(K3_MINI.specs(Mla))
    rows = sum(-(-width // 32) for width in (mla.latent_dim, mla.extra_dim))
    assert compile_model(ROOMY).limits["rows in a layer's cache entry"] >= rows


def test_an_image_gives_back_the_sequences_that_it_was_written_with(small, tmp_path):
    prompts = [PROMPT * 2, [7], [8, 9], [1]]
    compile_model(small, image_file=tmp_path / "image", tokens=prompts, generate=2)
    result = run(small, image=tmp_path / "image", engine="float")
    assert [list(each.inputs[:-2]) for each in result.sequences] == prompts
    with pytest.raises(InputError, match="compiled for another build"):
        run(small.replace(mac_cols=2), image=tmp_path / "image", engine="float")


def test_a_prefix_is_only_resumed_where_it_belongs(small, folder_of, tmp_path):
    prefix = tmp_path / "prefix"
    run(small, tokens=PROMPT, engine="exact", save=prefix)
    longer = run(small.replace(cache_positions=9000, port_bits=512), resume=prefix, tokens=[9], engine="exact")
    np.testing.assert_array_equal(longer.logits, run(small, tokens=[*PROMPT, 9], engine="exact").logits[5:])
    # The compiler rounds or lowers these to the values that `small` has.
    alike = small.replace(cache_window=17, cache_bits=16, vector_bits=26)
    np.testing.assert_array_equal(run(alike, resume=prefix, tokens=[9], engine="exact").logits, longer.logits)
    floats = run(small, resume=prefix, tokens=[9], engine="float").logits
    np.testing.assert_array_equal(floats, run(small, tokens=[*PROMPT, 9], engine="float").logits[5:])

    whole = prefix.read_bytes()
    (tmp_path / "short").write_bytes(whole[:-9])
    (tmp_path / "flipped").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    save_file({"state": np.zeros(1)}, tmp_path / "newer", {"format": "kpugen prefix", "format_version": "3"})
    other = small.replace(model=str(folder_of(VERY_SMALL, seed=1)))
    for design, options, message in (
        (small.replace(dense="int4"), {}, "saved by another chip .dense int8, not int4"),
        (other, {}, "saved with other weights"),
        (small.replace(cache_positions=6), {"generate": 2}, "6 tokens and 1 more pass the model's 6 positions"),
        (small, {"logits": prefix}, "is also an input"),
        (small, {"resume": tmp_path / "short"}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path / "flipped"}, "is not a whole saved prefix"),
        (small, {"resume": Path(other.model) / "model.safetensors"}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path}, "is not a whole saved prefix"),
        (small, {"resume": tmp_path / "newer"}, "has format_version 3, .* upgrade kpugen"),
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
    assert (
        result["cache_bytes_per_position"] == 576 * 16 // 8 + 2 * 4
        and result["limits"]["channels in a KDA head"] == 128
    )
    for _ in range(2):
        compile_model(load_design("k3-mini", f"model={tmp_path / 'small.json'}"), listing_file=tmp_path / "out.json")
    assert "L1.mla.attention.scores" in (tmp_path / "k3.lst").read_text()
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
