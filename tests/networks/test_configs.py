"""Configs as people publish them. Expected figures are published ones, or arithmetic from the configs' sizes."""

import json

import pytest

from kpugen import flows
from kpugen.hw import InputError
from kpugen.networks.presets import KIMI_K3

LLAMA = {
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
}
# A layer has seven matrices. These are their weights, outputs and inputs in both layers.
WEIGHTS, OUTPUTS, INPUTS = 2 * (4 * 256 * 256 + 3 * 256 * 512), 2 * (5 * 256 + 2 * 512), 2 * (6 * 256 + 512)
TABLE, NORMS = 1000 * 256, 5 * 256
LEFT_WIDE = 2 * (2 * TABLE + NORMS)
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}


@pytest.fixture
def inspect(tmp_path):
    def inspected(config, **changes):
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        return flows.inspect(tmp_path)

    return inspected


def compressed(format, ignore=("lm_head",), targets=("Linear",), **weights):
    groups = {"group_0": {"targets": targets, "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups, "ignore": ignore}


def fp8(**lists):
    return compressed("float-quantized", num_bits=8, type="float", strategy="tensor", **lists)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("k3.1", 2_779_663_004_416),
        ("kimi-linear-gptq", 49_122_681_728),
        ("kimi-linear-native-keys", 49_122_681_728),
        ("k3-uneven-experts", 785_616_564_032),
        ("qwen3-32b", 32_762_123_264),
        ("mixtral-8x7b", 46_702_792_704),
        ("deepseek-v3.2", 671_877_944_064),
        ("qwen3.5-122b", pytest.approx(122e9, abs=0.5e9)),
    ],
)
def test_published_parameters(data, name, parameters):
    assert flows.inspect(data / "reported" / f"{name}.json").parameters.text == parameters


def test_qwen35s_ten_billion_active_parameters_count_its_embedding(data):
    active = flows.inspect(data / "reported" / "qwen3.5-122b.json").parameters.active
    assert round((active + 248_320 * 3072) / 1e9) == 10


@pytest.mark.parametrize(
    ("name", "size_bytes"),
    [
        ("llama-8b-w4a16.json", 5_700_595_200),
        ("llama-70b-fp8", pytest.approx(72.66e9, abs=0.005e9)),
        ("llama-70b-fp8/config.json", pytest.approx(72.66e9, abs=0.005e9)),
        ("k3-nvfp4.json", 1_645_051_257_856),
        ("kimi-linear-mlx-4bit.json", pytest.approx(27.6e9, abs=0.05e9)),
        ("k3-0.40b-f32.json", pytest.approx(1.55e9, abs=0.005e9)),
    ],
)
def test_published_bytes(data, name, size_bytes):
    assert flows.inspect(data / "reported" / name).weight_bytes == size_bytes


def test_mlxs_own_key_is_enough(data, inspect):
    config = json.loads((data / "reported" / "kimi-linear-mlx-4bit.json").read_text())
    del config["quantization_config"]
    assert round(inspect(config).weight_bytes / 1e9, 1) == 27.6


def test_sparse_attention_scores_every_position_and_attends_to_few(data):
    sparse = data / "reported" / "k3.1.json"
    result = flows.inspect(sparse, context="1M")
    assert (result.attention_layers, result.cache_elements_per_token) == (24, 16_896)
    assert result.operations_per_token.attention == 2 * 24 * (32 * 128 * 2**20 + 96 * (576 + 512) * 2048)
    k31, k3 = (flows.estimate(each, "b300", count=16, tp=16, batch=4, context="1M") for each in (sparse, "kimi-k3"))
    assert k31.step_ms < k3.step_ms


def test_uneven_experts_are_counted_layer_by_layer(data):
    result = flows.inspect(data / "reported" / "k3-uneven-experts.json", batch=16)
    routed = next(part for part in result.parts if part.name == "routed experts")
    assert routed.active_parameters == 92 * 16 * 3 * 3072 * 3584
    assert result.distinct_experts == pytest.approx((320 * (1 - 0.95**16) + 160 * (1 - 0.9**16)) / 2)


@pytest.mark.parametrize(
    ("scheme", "name", "matrix_bytes"),
    [
        (fp8(), "fp8", WEIGHTS),
        (compressed("float-quantized", num_bits=8, type="float", strategy="channel"), "fp8", WEIGHTS + 2 * OUTPUTS),
        (
            compressed("float-quantized", num_bits=8, type="float", strategy="block", block_structure=[128, 128]),
            "fp8",
            WEIGHTS + 2 * WEIGHTS / 128**2,
        ),
        (compressed("int-quantized", num_bits=8, type="int", strategy="channel"), "int8", WEIGHTS + 2 * OUTPUTS),
        (
            compressed("pack-quantized", num_bits=4, group_size=64, symmetric=False, actorder="group"),
            "int4",
            WEIGHTS / 2 + 2.5 * WEIGHTS / 64 + 4 * INPUTS + 14 * 16,
        ),
        (compressed("nvfp4-pack-quantized", num_bits=4, type="float", group_size=16), "nvfp4", WEIGHTS * 9 / 16),
        ({"quant_method": "fp8", "activation_scheme": "static"}, "fp8", WEIGHTS),
        ({"quant_method": "fp8", "weight_block_size": [64, 64]}, "fp8", WEIGHTS + 4 * WEIGHTS / 64**2),
        ({"quant_method": "fbgemm_fp8"}, "fp8", WEIGHTS + 4 * OUTPUTS),
        ({"quant_method": "awq", "bits": 4, "group_size": 32}, "int4", WEIGHTS / 2 + 2.5 * WEIGHTS / 32),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, "int8", WEIGHTS + 3 * OUTPUTS + 4 * INPUTS),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "int4", WEIGHTS / 2 + 4 * WEIGHTS / 64),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4", WEIGHTS * 9 / 16),
    ],
)
def test_schemes(inspect, scheme, name, matrix_bytes):
    result = inspect(LLAMA, quantization_config=scheme)
    assert result.weight_bytes == LEFT_WIDE + matrix_bytes
    assert next(part.formats[0] for part in result.parts if part.name == "attention") == name


def test_a_scheme_in_a_file_of_its_own_also_sets_the_cache(inspect, tmp_path):
    stated = {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8", "exclude_modules": ["model.layers.0.self_attn*"]}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": stated}))
    result, wide = inspect(LLAMA), 4 * 256 * 256
    assert result.weight_bytes == LEFT_WIDE + 2 * wide + (WEIGHTS - wide) * 9 / 16
    assert (result.cache_format, flows.inspect(tmp_path, cache="bf16").cache_format) == ("fp8", "bf16")


@pytest.mark.parametrize(
    ("lists", "packed"),
    [
        ({"ignore": []}, WEIGHTS + TABLE),
        ({"ignore": ["lm_head", "model.layers.1.mlp.down_proj"]}, WEIGHTS - 256 * 512),
        ({"ignore": ["re:.*head", r"re:model\.layers\.\d+\.self_attn\.[qk]_proj"]}, WEIGHTS - 4 * 256 * 256),
        ({"targets": ["re:.*mlp.*"]}, 6 * 256 * 512),
        ({"targets": [r"re:\S+\.MLP\.\D+"]}, 6 * 256 * 512),
        ({"targets": ["Linear", "Embedding"]}, WEIGHTS + TABLE),
    ],
)
def test_targets_and_ignore_say_what_is_packed(inspect, lists, packed):
    assert inspect(LLAMA, quantization_config=fp8(**lists)).weight_bytes == LEFT_WIDE + 2 * WEIGHTS - packed


@pytest.mark.parametrize("key", ["modules_to_not_convert", "ignore"])
@pytest.mark.parametrize("method", ["gptq", "awq", "fp8"])
def test_any_scheme_may_list_what_stays_wide(inspect, method, key):
    scheme = {"quant_method": method, "bits": 4, key: ["mlp", "self_attn"]}
    assert inspect(LLAMA, quantization_config=scheme).weight_bytes == LEFT_WIDE + 2 * WEIGHTS


def test_fp8_may_have_scales_for_the_cache(inspect):
    scheme = {"quant_method": "fp8", "kv_cache_scheme": "static"}
    assert inspect(LLAMA, quantization_config=scheme).cache_format == "fp8"


def test_one_expert_may_be_left_wide(inspect):
    lists = ["lm_head"], ["lm_head", "model.layers.0.block_sparse_moe.experts.2.w1"]
    packed, spared = (inspect(MIXTRAL, quantization_config=fp8(ignore=each)).weight_bytes for each in lists)
    assert spared - packed == 256 * 512


def test_mlx_gives_modules_their_own_widths(inspect):
    usual = {"group_size": 64, "bits": 4}
    own = {"model.layers.1.block_sparse_moe.switch_mlp.down_proj": {"group_size": 64, "bits": 6}, "lm_head": False}
    plain, mixed = (inspect(MIXTRAL, quantization=each).weight_bytes for each in (usual, usual | own))
    assert mixed - plain == 4 * 256 * 512 * 2 / 8 + TABLE * (2 - 4.5 / 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization_config": {"quant_method": "aqlm"}}, 'quant_method is "aqlm".*--dense'),
        ({"quantization_config": {"quant_algo": "MIXED_PRECISION"}}, "quant_algo is"),
        ({"quantization_config": fp8() | {"sparsity_config": {"format": "sparse-24-bitmask"}}}, "sparsity_config is"),
        ({"quantization_config": fp8() | {"format": "marlin-24"}}, 'format is "marlin-24"'),
        ({"quantization_config": fp8() | {"kv_cache_scheme": {"num_bits": 2}}}, "kv_cache_scheme is"),
        ({"quantization_config": fp8(ignore=["re:(.*)*x"])}, "ignore holds.*repeats a group"),
        ({"quantization_config": fp8(ignore=["re:("])}, "no regular expression"),
        ({"quantization_config": fp8(ignore=[3])}, "ignore is"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4, "dynamic": {"+:.*": {}}}}, "dynamic is"),
        ({"quantization": {"bits": 4, "group_size": 64, "model.layers.0.other": False}}, "layers.0.other"),
        ({"quantization_config": {"quant_method": "fp8", "store_dtype": "mxfp4"}}, "store_dtype"),
        ({"quantization_config": {"quant_method": "fp8", "expert_dtype": "fp4"}}, "expert_dtype"),
        ({"quantization_config": {"quant_method": "awq", "bits": 4, "extra_config": {"a": {}}}}, "extra_config"),
        ({"quantization_config": {"quant_algo": "FP8", "quantized_layers": {"a": {}}}}, "quantized_layers"),
        ({"quantization_config": {"quant_method": "mxfp4"}}, "only for a model with routed experts"),
        ({"compress_ratios": [4, 128]}, "compress_ratios"),
        ({"torch_dtype": "int8"}, 'torch_dtype is "int8"'),
        ({"num_experts": 8}, "num_experts is 8"),
        ({"use_qk_norm": True}, "use_qk_norm is true"),
        ({"sliding_window": 512}, "sliding_window is 512"),
        ({"num_key_value_heads": 3}, "num_key_value_heads is 3"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_changes_a_count_and_is_not_understood_is_named(inspect, changes, message):
    with pytest.raises(InputError, match=message):
        inspect(LLAMA, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nsa_config": {"block": 64}}, "nsa_config"),
        ({"expert_counts": [16, 32]}, "expert_counts"),
        ({"dsa_config": {"index_topk_freq": 4}}, "index_topk_freq is 4"),
        ({"layer_types": ["full_attention"] * 93}, "layer_types"),
        ({"latent_moe_use_norm": False}, "latent_moe_use_norm"),
        ({"linear_attn_config": KIMI_K3["text_config"]["linear_attn_config"] | {"num_v_heads": 8}}, "num_v_heads"),
    ],
)
def test_so_it_is_in_k3s_config(inspect, changes, message):
    with pytest.raises(InputError, match=message):
        inspect(KIMI_K3, text_config=KIMI_K3["text_config"] | changes)


def test_keys_for_training_and_sampling_are_passed_over(inspect):
    others = {"attention_dropout": 0.1, "router_aux_loss_coef": 0.01, "top_k": 50, "unsloth_fixed": True}
    assert inspect(LLAMA, **others, _attn_implementation="eager", sliding_window=None) == inspect(LLAMA)


def test_a_window_and_biases(inspect):
    assert inspect(LLAMA, model_type="mistral", sliding_window=100).window_cache_elements == 2 * 100 * 2 * 256
    added = inspect(LLAMA, model_type="qwen2").parameters.text - inspect(LLAMA).parameters.text
    assert added == 2 * 3 * 256


def test_qwens_vision_encoder(inspect):
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 16, "patch_size": 2, "temporal_patch_size": 2}
    vision |= {"spatial_merge_size": 2, "num_position_embeddings": 9}
    patches, block = 3 * 2 * 4 * 8 + 8 + 9 * 8, 2 * 16 + (24 * 8 + 24) + (64 + 8) + (128 + 16) + (128 + 8)
    merger = 16 + (32 * 32 + 32) + (32 * 256 + 256)
    assert inspect({"text_config": LLAMA, "vision_config": vision}).parameters.vision == patches + block + merger
