"""The checkpoint reader, and the variations that K3 has and nano lacks, against Moonshot's own modelling code."""

import json
import math
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kpugen import flows
from kpugen.hw import InputError, load_design
from kpugen.networks.checkpoint import Checkpoint
from kpugen.networks.checkpoint_writer import config_of
from kpugen.networks.importers.families import read_config
from kpugen.networks.reference.decoder import Decoder, decode
from kpugen.networks.variations import KIMI_LINEAR_MINI

LAYER = "language_model.model.layers"
EXPERT = f"{LAYER}.1.block_sparse_moe.experts.3.w2"


@pytest.fixture
def copy(data, tmp_path):
    """k3-tiny in a folder that may be changed."""
    for name in ("config.json", "model.safetensors"):
        shutil.copyfile(data / "k3-tiny" / name, tmp_path / name)
    return tmp_path


def shard(folder, tensors, count=3):
    (folder / "model.safetensors").unlink()
    places = {name: f"part-{index % count}.safetensors" for index, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return places


def edit_config(folder, inner=None, **changes):
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= changes
    config["text_config"]["linear_attn_config"] |= inner or {}
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def test_a_small_k3_gives_moonshots_logits_and_trace(data):
    folder = data / "k3-tiny"
    checkpoint, trace = Checkpoint(folder), dict(np.load(folder / "trace.npz"))
    decoder, checked = Decoder(checkpoint.network, dict(checkpoint)), set()

    def compare(name, got, position=...):
        np.testing.assert_allclose(got, trace[name][position], atol=2e-4, err_msg=name)
        checked.add(name)

    for position, (token, logits) in enumerate(
        zip(np.load(folder / "tokens.npy"), np.load(folder / "logits.npy"), strict=True)
    ):
        assert np.abs(decoder.step(token) - logits).max() < 2e-4
        for layer in range(8):
            for name in ("attn_in", "attn_out", "ffn_in", "ffn_out"):
                compare(f"layer{layer}.{name}", decoder.trace[f"L{layer}.{name}"], position)
            if layer:
                weights = dict(zip(*decoder.trace[f"L{layer}.moe.sel"], strict=True))
                experts = trace[f"layer{layer}.expert_ids"][position]
                compare(f"layer{layer}.expert_weights", [weights[expert] for expert in experts], position)
    for layer in (0, 1, 2, 4, 5, 6):
        compare(f"layer{layer}.final_state_hvk", decoder.trace[f"L{layer}.kda.state"].swapaxes(1, 2))
    assert {name for name in trace if name not in checked} == {f"layer{layer}.expert_ids" for layer in range(1, 8)}


def test_a_tokens_only_expert_keeps_its_score_as_its_weight(tmp_path):
    """Moonshot's router divides by the sum of the chosen scores only if it chooses several."""
    config = config_of(KIMI_LINEAR_MINI, is_packed=False) | {"num_experts_per_token": 1}
    (tmp_path / "top1.json").write_text(json.dumps(config))
    flows.write_checkpoint(tmp_path / "top1.json", folder := tmp_path / "model")
    checkpoint = Checkpoint(folder)
    (decoder := Decoder(checkpoint.network, checkpoint)).step(3)
    (expert,), (weight,) = decoder.trace["L1.moe.sel"]
    score = 1 / (1 + np.exp(-checkpoint["L1.moe.router"][int(expert)] @ decoder.trace["L1.ffn_in"]))
    assert weight == pytest.approx(config["routed_scaling_factor"] * score)
    for tokens in (1, 3):
        design = load_design("k3-mini", f"model={folder}", f"step.tokens={tokens}")
        assert flows.run(design, tokens=[3, 14, 15], engine="exact").worst_cosine_gap < 1e-6


def test_experts_keep_their_codes_and_scales(copy):
    tensors, blocks = load_file(copy / "model.safetensors"), Checkpoint(copy).stored("L1.moe.e3.d")
    assert np.array_equal(blocks.codes[:, 0::2] | blocks.codes[:, 1::2] << 4, tensors[f"{EXPERT}.weight_packed"])
    assert np.array_equal(blocks.scales, tensors[f"{EXPERT}.weight_scale"])


def test_shards_read_like_one_file_and_a_missing_one_is_named(copy):
    whole = dict(Checkpoint(copy))
    places = shard(copy, load_file(copy / "model.safetensors"))
    assert all(np.array_equal(values, whole[name]) for name, values in Checkpoint(copy).items())
    (copy / places["language_model.model.embed_tokens.weight"]).unlink()
    with pytest.raises(InputError, match=r"part-\d.safetensors is missing, and with it the tensor .*embed_tokens"):
        Checkpoint(copy)


def test_kimi_linears_form_opens(data, tmp_path):
    sizes = {"hidden_size": 8, "vocab_size": 5, "num_hidden_layers": 2, "num_experts": 2, "num_experts_per_token": 1}
    sizes |= dict.fromkeys(("num_attention_heads", "num_key_value_heads", "qk_nope_head_dim", "v_head_dim"), 2)
    sizes |= {"qk_rope_head_dim": 1, "kv_lora_rank": 6, "intermediate_size": 7, "moe_intermediate_size": 4}
    config = json.loads((data / "configs" / "kimi-linear-48b-a3b.json").read_text()) | sizes
    config["linear_attn_config"] |= {"kda_layers": [1], "full_attn_layers": [2], "num_heads": 3, "head_dim": 4}
    (tmp_path / "config.json").write_text(json.dumps(config))

    kda = {f"{part}_proj": (12, 8) for part in "qkv"} | {f"{part}_conv1d": (12, 1, 4) for part in "qkv"}
    kda |= {"f_a_proj": (4, 8), "g_a_proj": (4, 8), "f_b_proj": (12, 4), "g_b_proj": (12, 4)}
    kda |= {"b_proj": (3, 8), "o_norm": (4,), "o_proj": (8, 12)}
    mla = {
        "q_proj": (6, 8),
        "kv_a_proj_with_mqa": (7, 8),
        "kv_a_layernorm": (6,),
        "kv_b_proj": (8, 6),
        "o_proj": (8, 4),
    }
    moe = {"gate": (2, 8)} | {f"experts.{e}.w{n}": (8, 4) if n == 2 else (4, 8) for e in (0, 1) for n in (1, 2, 3)}
    moe |= {f"shared_experts.{n}_proj": (8, 4) if n == "down" else (4, 8) for n in ("gate", "up", "down")}
    mlp = {"gate_proj": (7, 8), "up_proj": (7, 8), "down_proj": (8, 7)}
    shapes = {"model.embed_tokens.weight": (5, 8), "lm_head.weight": (5, 8), "model.norm.weight": (8,)}
    norms = {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    parts = {"0.self_attn": kda, "1.self_attn": mla, "0.mlp": mlp, "1.block_sparse_moe": moe, "0": norms, "1": norms}
    shapes |= {f"model.layers.{at}.{name}.weight": shape for at, part in parts.items() for name, shape in part.items()}
    shapes |= {"model.layers.0.self_attn.A_log": (1, 1, 3, 1), "model.layers.0.self_attn.dt_bias": (12,)}
    shapes["model.layers.1.block_sparse_moe.gate.e_score_correction_bias"] = (2,)
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(size=shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}
    save_file(tensors, tmp_path / "model.safetensors")

    checkpoint = Checkpoint(tmp_path)
    assert sum(values.size for values in checkpoint.values()) == sum(map(math.prod, shapes.values()))
    assert np.array_equal(checkpoint["L1.mla.wq_r"], tensors["model.layers.1.self_attn.q_proj.weight"][[2, 5]])
    assert np.isfinite(decode(checkpoint.network, checkpoint, [1, 2], 4)).all()


@pytest.mark.parametrize(
    ("name", "parameters", "padding", "kda_layers"),
    [("kimi-k3", 2_779_484_478_208, 69 * (128 - 96), 69), ("kimi-linear-48b-a3b", 49_122_681_728, 0, 20)],
)
def test_published_configs_give_the_published_sizes(data, name, parameters, padding, kda_layers):
    network = read_config(data / "configs" / f"{name}.json")
    assert sum(math.prod(each.shape) for each in network.tensors()) + padding == parameters
    kinds = [layer.attention.prefix for layer in network.layers]
    assert (kinds.count("kda"), kinds[3], kinds[-1]) == (kda_layers, "mla", "mla")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        (f"{LAYER}.3.self_attn.kv_b_proj.weight", None, "lacks the tensor .*3.self_attn.kv_b_proj.weight"),
        (f"{EXPERT}.weight_scale", None, "lacks the tensor .*3.w2.weight_scale"),
        (f"{EXPERT}.weight_packed", np.zeros((64, 16), np.float32), "weight_packed is F32; it must be U8"),
        (
            f"{LAYER}.0.mlp.up_proj.weight",
            np.zeros((128, 192), np.float32),
            r"up_proj.weight has the shape \[128, 192\]",
        ),
        (f"{LAYER}.0.self_attn.dt_bias", np.zeros(64, np.int32), "dt_bias is I32"),
        (f"{LAYER}.0.self_attn.dt_bias", np.full(64, np.nan, np.float32), "dt_bias is not all finite"),
    ],
)
def test_a_bad_tensor_is_named(copy, name, value, message):
    tensors = load_file(copy / "model.safetensors") | {name: value}
    save_file({key: each for key, each in tensors.items() if each is not None}, copy / "model.safetensors")
    with pytest.raises(InputError, match=message):
        dict(Checkpoint(copy))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-1], r"ends before the end of the tensor language_model\."),
        (lambda whole: whole[:100], "is cut short"),
        (lambda whole: b"", "is cut short"),
        (lambda whole: (1 << 42).to_bytes(8, "little") + whole[8:], "is cut short, or is not a safetensors file"),
        (lambda whole: b"version 1\noid sha256:0\nsize 9\n", "is a Git LFS pointer"),
        (lambda whole: whole.replace(b'"data_offsets"', b'"data_offsetz"'), "no usable entry for the tensor"),
    ],
)
def test_a_damaged_file_is_explained(copy, damage, message):
    file = copy / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=message):
        Checkpoint(copy)


def test_a_shard_outside_the_folder_is_refused(copy):
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"x": "../other.safetensors"}}))
    with pytest.raises(InputError, match="must lie in the same folder"):
        Checkpoint(copy)


def test_all_unsupported_features_come_in_one_error(copy):
    config = edit_config(
        copy, hidden_act="gelu", mla_use_nope=False, num_expert_group=8, quantization_config={"format": "fp8"}
    )
    with pytest.raises(InputError, match=r'hidden_act is "gelu".*mla_use_nope is false.*num_expert_group is 8.*"fp8"'):
        read_config(config)


@pytest.mark.parametrize(
    ("inner", "changes", "message"),
    [
        ({"kda_layers": [0, 1, 2, 4, 5, 6]}, {}, "kda_layers holds 0"),
        ({"full_attn_layers": [4, 9]}, {}, "full_attn_layers holds 9"),
        ({"full_attn_layers": [3, 4, 8]}, {}, "full_attn_layers holds 3"),
        ({"full_attn_layers": [4]}, {}, "neither kda_layers nor full_attn_layers holds layer 8"),
        ({}, {"hidden_size": "wide"}, 'hidden_size is "wide"; give a whole number'),
        ({}, {"num_experts_per_token": 9}, "num_experts_per_token is 9; give a whole number from 1 to 8"),
        ({}, {"rms_norm_eps": None}, "rms_norm_eps is null"),
    ],
)
def test_a_bad_setting_is_named(copy, inner, changes, message):
    with pytest.raises(InputError, match=message):
        read_config(edit_config(copy, inner, **changes))


@pytest.mark.parametrize("text", ["[" * 100_000, "[]", "{"], ids=["deep", "list", "cut"])
def test_what_is_no_config_is_refused(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match="JSON"):
        Checkpoint(tmp_path)


def test_sparse_attention_is_refused_by_name(data):
    with pytest.raises(InputError, match="dsa_config"):
        Checkpoint(data / "reported" / "k3.1-tiny")


@pytest.mark.parametrize(
    ("key", "unused"),
    [
        ("attn_res_block_size", "mlp_res_norm"),
        ("num_shared_experts", "shared_experts.down_proj"),
        ("mla_use_output_gate", "self_attn.g_proj"),
        ("hidden_act", "activation_situ_beta"),
    ],
)
def test_a_config_that_lost_a_key_leaves_something_unused(copy, key, unused):
    config = json.loads((copy / "config.json").read_text())
    del config["text_config"][key]
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"nothing.* uses.*{unused}"):
        Checkpoint(copy)


def test_layers_past_the_configs_get_a_warning_unless_they_predict_tokens(copy):
    edit_config(copy, {"kda_layers": [1, 2, 3, 5, 6], "full_attn_layers": [4]}, num_hidden_layers=6)
    (warning,) = Checkpoint(copy).warnings
    assert "8 layers" in warning and "first 6" in warning
    edit_config(copy, num_nextn_predict_layers=2)
    assert Checkpoint(copy).warnings == ()


def test_vision_and_prediction_tensors_are_passed_over(copy):
    names = "vision_tower.blocks.0.weight", "mm_projector.0.weight", "mtp.fc.weight", f"{LAYER}.8.eh_proj.weight"
    file = copy / "model.safetensors"
    save_file(load_file(file) | {name: np.zeros(2, np.float32) for name in names}, file)
    assert Checkpoint(copy).warnings == ()


def test_a_stale_index_gives_way_to_the_whole_file(data, tmp_path):
    folder = shutil.copytree(data / "reported" / "stale-index", tmp_path / "model")
    assert np.isfinite(decode((whole := Checkpoint(folder)).network, whole, [1], 2)).all()
    (folder / "model.safetensors").rename(folder / "merged.safetensors")
    with pytest.raises(InputError, match=r"index\.json names only shards that are not there"):
        Checkpoint(folder)


def test_a_folder_without_weights_stands_for_its_config(copy):
    (copy / "model.safetensors").unlink()
    folder, config = (load_design("k3-mini", f"model={each}") for each in (copy, copy / "config.json"))
    assert flows.compile_model(folder).regions == flows.compile_model(config).regions
    with pytest.raises(InputError, match="has no weights"):
        flows.run(folder, engine="float")


def test_experts_of_an_odd_width_run(data, tmp_path):
    flows.write_checkpoint(data / "reported" / "odd-experts.json", tmp_path)
    result = flows.run(load_design("k3-mini", f"model={tmp_path}"), tokens=[3, 14], engine="exact")
    assert result.worst_cosine_gap < 1e-4
