import json
import math

import numpy as np
import pytest

from kpugen import flows
from kpugen.hw import InputError
from kpugen.networks.checkpoint import Checkpoint
from kpugen.networks.checkpoint_writer import checkpoint_files, config_of
from kpugen.networks.importers.families import read_config
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.layers.gqa import Gqa
from kpugen.networks.reference.decoder import Decoder
from kpugen.networks.variations import LLAMA_MINI
from kpugen.toolchain.files import write_files


@pytest.fixture
def read(tmp_path):
    def network(**changes):
        (file := tmp_path / "config.json").write_text(json.dumps(config_of(LLAMA_MINI, is_packed=False) | changes))
        return read_config(file)

    return network


@pytest.mark.parametrize("chunk", [1, 7, 40])
def test_a_small_llama_gives_the_logits_of_transformers(data, chunk):
    checkpoint = Checkpoint(data / "llama-tiny")
    tokens, expected = (np.load(data / "llama-tiny" / f"{name}.npy") for name in ("tokens", "logits"))
    decoder = Decoder(checkpoint.network, dict(checkpoint))
    logits = np.concatenate([decoder.extend(tokens[at : at + chunk]) for at in range(0, len(tokens), chunk)])
    assert np.abs(logits - expected).max() < 2e-4


def test_llama3_keeps_short_waves_slows_long_ones_and_blends_those_between(data):
    rotary = read_config(data / "configs" / "llama-3.1-8b.json").specs(Gqa)[0].rotary
    plain, scaled = 500_000 ** -(np.arange(64) / 64), rotary.frequencies(128)
    waves = 2 * math.pi / plain
    np.testing.assert_allclose(scaled[waves < 2048], plain[waves < 2048])
    np.testing.assert_allclose(scaled[waves > 8192], plain[waves > 8192] / 8)
    # Pair 32 has a wave of 4,442.9 positions, so (8192 / 4442.9 - 1) / 3 = 0.28128 of it is kept.
    assert scaled[32] / plain[32] == pytest.approx(0.28128 + 0.71872 / 8, abs=1e-5)


@pytest.mark.parametrize("kind", ["rope_type", "type"])
def test_both_spellings_of_a_rotation_agree(read, kind):
    scaling = {"factor": 4, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 32}
    assert read(rope_parameters=None, rope_theta=100, rope_scaling=scaling | {kind: "llama3"}) == read() == LLAMA_MINI


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_parameters": {"rope_type": "yarn", "factor": 4}}, 'rope_type is "yarn"'),
        ({"rope_parameters": {"factor": 4}}, "nothing uses factor"),
        ({"rope_theta": 5000}, "rope_theta is 5000"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"attention_bias": True, "hidden_act": "gelu"}, "hidden_act.*attention_bias"),
        ({"logit_scale": 0.5}, "nothing uses logit_scale"),
        ({"model_type": "qwen3"}, 'model_type is "qwen3"'),
        ({"model_type": "mistral", "sliding_window": 8}, "sliding_window"),
    ],
)
def test_what_would_change_the_logits_is_named(read, changes, message):
    with pytest.raises(InputError, match=message):
        read(**changes)


def test_a_written_llama_reads_back_with_its_head_stored_once(tmp_path):
    workload = seeded_k3(LLAMA_MINI, 0, 0)
    write_files(tmp_path, checkpoint_files(LLAMA_MINI, workload.tensors))
    assert b"lm_head" not in (tmp_path / "model.safetensors").read_bytes()
    assert all(np.array_equal(values, workload.values(name)) for name, values in Checkpoint(tmp_path).items())
    assert flows.inspect(tmp_path).parameters.text == LLAMA_MINI.parameter_count
