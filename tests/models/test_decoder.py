"""The variations that K3 has and nano lacks, against Moonshot's own modelling code."""

import json
import math
import re
from dataclasses import replace

import ml_dtypes
import numpy as np

from kpugen.hw.mx import unpack_mxfp4
from kpugen.models.network.description import Experts, Kda, Mla, Network
from kpugen.models.reference.decoder import decode

TINY = Network(
    hidden=128,
    vocabulary=256,
    max_positions=1 << 20,
    layers=("kda", "kda", "kda", "mla") * 2,
    kda=Kda(heads=2, head_dim=32, taps=4, decay_rank=32, gate_rank=None, decay_floor=-5.0),
    mla=Mla(heads=2, content_dim=32, extra_dim=16, value_dim=32, latent_dim=32, query_rank=64, gated=True, eps=1e-6),
    experts=Experts(count=8, chosen=2, width=32, shared=2, latent_dim=64, scale=1.0),
    block_size=3,
    dense_layers=1,
    dense_width=192,
    situ=(4.0, 25.0),
)

RENAMES = {
    r"^language_model\.(model\.)?|\.weight$|routed_expert_|_proj(?=_with|\.weight|$)(?<!res_proj)": "",
    r"^layers\.": "L",
    "embed_tokens": "emb",
    "lm_head": "head",
    "^norm$": "final_norm.w",
    "input_layernorm": "norm1.w",
    "post_attention_layernorm": "norm2.w",
    "self_attention_res_": "res_attn.",
    "mlp_res_": "res_mlp.",
    "output_attn_res_": "res_out.",
    "block_sparse_moe": "moe",
    r"gate\.e_score_correction_bias": "bias",
    r"moe\.gate$": "moe.router",
    "shared_experts": "shared",
    r"experts\.(\d+)": r"e\1",
    r"(mlp|shared)\.(g|u|d)\w+$": r"\1.\2",
    r"\.w1": ".g",
    r"\.w3": ".u",
    r"\.w2": ".d",
    r"\.norm$": ".norm.w",
    "_conv1d": "conv",
    r"\.f_a": ".f1",
    r"\.f_b": ".f2",
    "dt_bias": "dtb",
    "o_norm": "onorm.w",
    "q_a_layernorm": "qnorm.w",
    "kv_a_layernorm": "knorm.w",
    r"\.q_a$": ".wq_a",
}


def read_checkpoint(file):
    raw = file.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    dtypes, tensors = {"F32": np.float32, "BF16": ml_dtypes.bfloat16, "U8": np.uint8}, {}
    for name, entry in json.loads(raw[8:start]).items():
        if "dtype" in entry:
            for pattern, replacement in RENAMES.items():
                name = re.sub(pattern, replacement, name)
            if layer := re.match(r"L(\d)\.self_attn", name):
                name = name.replace("self_attn", TINY.layers[int(layer[1])])
            tensors[name] = np.frombuffer(raw[start:][slice(*entry["data_offsets"])], dtypes[entry["dtype"]]).reshape(
                entry["shape"]
            )
    return tensors


def unfuse(tensors):
    def heads_apart(fused, first):
        return [part.reshape(-1, fused.shape[1]) for part in np.split(fused.reshape(2, -1, fused.shape[1]), [first], 1)]

    found = {}
    for name, stored in tensors.items():
        stem, _, last = name.rpartition(".")
        values = stored.astype(np.float64)
        if last == "weight_packed":
            found[stem] = unpack_mxfp4(stored, tensors[f"{stem}.weight_scale"]).values()
        elif last == "A_log":
            found[f"{stem}.A"] = np.exp(values[:2])
        elif last == "q_b":
            found[f"{stem}.wq_c"], found[f"{stem}.wq_r"] = heads_apart(values, 32)
        elif last == "kv_b":
            found[f"{stem}.wk_c"], found[f"{stem}.wv"] = heads_apart(values, 32)
        elif last == "kv_a_with_mqa":
            found[f"{stem}.wc"], found[f"{stem}.wk_r"] = np.split(values, [32])
        elif last != "weight_scale":
            found[name] = values.squeeze()
    return found


def test_a_small_k3_gives_moonshots_logits(data):
    parameters = unfuse(read_checkpoint(data / "k3-tiny" / "model.safetensors"))
    assert {name: values.shape for name, values in parameters.items()} == dict(TINY.tensors())
    tokens = np.load(data / "k3-tiny" / "tokens.npy").tolist()
    assert np.abs(decode(TINY, parameters, tokens, len(tokens)) - np.load(data / "k3-tiny" / "logits.npy")).max() < 2e-4


def test_the_full_k3_has_its_published_size():
    k3 = replace(
        TINY,
        hidden=7168,
        vocabulary=163_840,
        layers=("kda",) * 69 + ("mla",) * 24,
        kda=replace(TINY.kda, heads=96, head_dim=128, decay_rank=128),
        mla=replace(TINY.mla, heads=96, content_dim=128, extra_dim=64, value_dim=128, latent_dim=512, query_rank=1536),
        experts=replace(TINY.experts, count=896, chosen=16, width=3072, latent_dim=3584),
        dense_width=33_792,
    )
    padding_of_a_log = 69 * (128 - 96)
    assert sum(math.prod(shape) for _, shape in k3.tensors()) + padding_of_a_log == 2_779_484_478_208
