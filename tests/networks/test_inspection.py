import json

import pytest

from kpugen import flows
from kpugen.hw import InputError
from kpugen.networks.importers.families import read_config
from kpugen.networks.nano import NanoShape
from kpugen.networks.presets import KIMI_K3

# Parameters, bytes on disk and bytes read per token, from Moonshot's shard index.
K3_PARTS = {
    "KDA": (30_618_088_704, 61_258_257_408, 61_258_257_408),
    "routed experts": (2_722_740_830_208, 1_446_456_066_048, 25_829_572_608),
    "shared experts": (12_155_092_992, 24_310_185_984, 24_310_185_984),
    "MLA": (5_572_706_304, 11_145_412_608, 11_145_412_608),
    "latent projections": (4_727_310_336, 9_454_620_672, 9_454_620_672),
    "output head": (1_174_405_120, 2_348_810_240, 2_348_810_240),
    "dense blocks": (726_663_168, 1_453_326_336, 1_453_326_336),
    "routers": (590_955_008, 1_182_074_880, 1_182_074_880),
    "AttnRes": (2_680_832, 5_361_664, 5_361_664),
    "layer norms": (1_340_416, 2_680_832, 2_680_832),
    "embedding": (1_174_405_120, 2_348_810_240, 14_336),
}
# Total and active, from the `transformers` classes. K2.5's text model is K2's.
COUNTS = {
    "kimi-linear-48b-a3b": (49_122_681_728, 3_106_972_544),
    "kimi-k2": (1_026_408_232_448, 31_687_095_808),
    "kimi-k2.5": (1_026_408_232_448, 31_687_095_808),
    "deepseek-v3": (671_026_419_200, 36_625_618_432),
    "qwen3-next-80b-a3b": (79_674_391_296, 3_563_764_480),
    "gpt-oss-120b": (116_829_156_672, 5_132_849_472),
    "gpt-oss-20b": (20_914_757_184, 3_608_307_264),
    "llama-3.1-8b": (8_030_261_248, 7_504_924_672),
    "llama-3.1-70b": (70_553_706_496, 69_503_033_344),
}


def saved(folder, config):
    (file := folder / "config.json").write_text(json.dumps(config))
    return file


@pytest.mark.parametrize("is_preset", [True, False])
def test_k3s_integers(data, is_preset):
    k3 = flows.inspect("Kimi-K3" if is_preset else data / "configs" / "kimi-k3.json")
    assert {part.name: (part.parameters, part.stored_bytes, part.bytes_per_token) for part in k3.parts} == K3_PARTS
    assert (k3.recurrent_layers, k3.attention_layers) == (69, 24)
    assert (k3.parameters.text, k3.parameters.active) == (2_779_484_478_208, 104_189_614_848)
    assert (k3.weight_bytes, k3.weight_bytes_per_token) == (1_559_965_606_912, 136_990_317_568)
    assert (k3.parameters.vision, k3.vision_bytes) == (447_358_976, 894_717_952)
    assert (k3.state_elements, k3.history_elements, k3.cache_elements_per_token) == (108_527_616, 7_630_848, 13_824)


def test_the_preset_is_the_published_network(data, tmp_path):
    assert read_config(saved(tmp_path, KIMI_K3)) == read_config(data / "configs" / "kimi-k3.json")


@pytest.mark.parametrize("name", COUNTS)
def test_other_models_counts(data, name):
    counts = flows.inspect(data / "configs" / f"{name}.json").parameters
    assert (counts.text, counts.active) == COUNTS[name]


def test_a_checkpoints_bytes_are_those_of_its_tensors(data):
    content = (data / "k3-tiny" / "model.safetensors").read_bytes()
    assert flows.inspect(data / "k3-tiny").weight_bytes == len(content) - 8 - int.from_bytes(content[:8], "little")


@pytest.mark.parametrize(("case", "group"), [(None, 128), ("long", 128), ("group64", 64)])
def test_a_nano_models_bytes_are_those_of_its_arrays(data, case, group):
    result = flows.inspect(data / "nano" / case / "image.bin" if case else "nano")
    assert result.weight_bytes == sum(array.size_bytes for array in NanoShape(group=group).arrays())


def test_deepseeks_cache(data):
    assert flows.inspect(data / "configs" / "deepseek-v3.json", cache="BFloat16").cache_bytes_per_token == 70_272


def test_state_does_not_grow_with_context():
    short, long = (flows.inspect("kimi-k3", context=context) for context in ("1k", "256k"))
    assert short.state_bytes == long.state_bytes == 4 * 108_527_616
    assert long.cache_bytes == 256 * short.cache_bytes == 2 * 13_824 * 262_144


def test_a_sliding_window_stops_growing(data):
    result = flows.inspect(data / "configs" / "gpt-oss-20b.json", context=1000)
    assert result.cache_bytes == 12 * (1000 + 128) * 2 * 8 * 64 * 2


def test_distinct_experts(data, tmp_path):
    config = json.loads((data / "configs" / "gpt-oss-120b.json").read_text()) | {"num_experts_per_tok": 8}
    assert round(flows.inspect(saved(tmp_path, config), batch=16).distinct_experts, 1) == 82.4
    experts = flows.estimate(tmp_path, "h100", count=8, dp=8, ep=8, batch=16).experts
    assert (round(experts.distinct, 1), round(experts.per_rank, 1)) == (82.4, 10.3)


def test_formats_change_only_matrices():
    parts = {part.name: part for part in flows.inspect("kimi-k3", dense="mxfp4", experts="fp8").parts}
    assert parts["shared experts"].stored_bytes == 12_155_092_992 * 17 // 32
    assert parts["routed experts"].stored_bytes == 2_722_740_830_208
    assert parts["embedding"].stored_bytes == 2_348_810_240


def test_a_tied_embedding_is_stored_once(data, tmp_path):
    config = json.loads((data / "configs" / "llama-3.1-8b.json").read_text()) | {"tie_word_embeddings": True}
    counts = flows.inspect(saved(tmp_path, config)).parameters
    assert counts.text == counts.active == 7_504_924_672


@pytest.mark.parametrize("change", [lambda old: [0, *old], lambda old: [*old, 94], lambda old: old[1:]])
def test_a_wrong_layer_list_is_named(tmp_path, change):
    config = json.loads(json.dumps(KIMI_K3))
    lists = config["text_config"]["linear_attn_config"]
    lists["kda_layers"] = change(lists["kda_layers"])
    with pytest.raises(InputError, match="kda_layers"):
        flows.inspect(saved(tmp_path, config))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    text = json.dumps(KIMI_K3, indent=1).upper().replace("TRUE", "true").replace("FALSE", "false")
    (tmp_path / "config.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert flows.inspect(tmp_path).parts == flows.inspect("kimi-k3").parts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000, "not valid JSON"),
        ('{"a":' * 100_000, "not valid JSON"),
        (" " * 5_000_000, "no config"),
        ('{"model_type": "bert"}', "model_type.*llama"),
        ('{"model_type": ["llama"]}', "model_type"),
        ('{"model_type": "llama"}', "num_hidden_layers is missing"),
        ('{"model_type": "llama", "hidden_size": 8, "num_hidden_layers": 1000000000}', "num_hidden_layers"),
        ('{"model_type": "llama", "Model_Type": "gpt_oss"}', "twice"),
        ("CADK", "ends at byte 4"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_model_is_refused(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=message):
        flows.inspect(tmp_path)


def test_a_mistyped_preset():
    with pytest.raises(InputError, match="did you mean kimi-k3"):
        flows.inspect("kimi_k3")


@pytest.mark.parametrize("key", ["tie_word_embeddings", "attention_bias", "mlp_bias"])
def test_a_switch_that_is_neither_true_nor_false_is_named(data, tmp_path, key):
    config = json.loads((data / "configs" / "llama-3.1-8b.json").read_text()) | {key: "flase"}
    with pytest.raises(InputError, match=f'{key} is "flase"; give true or false'):
        flows.inspect(saved(tmp_path, config))
