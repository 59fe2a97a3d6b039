import json
import shutil

import huggingface_hub
import numpy as np
import pytest

from kpugen import flows
from kpugen.flows.chips.model_files import open_k3
from kpugen.hw import InputError, load_design
from kpugen.hw.designs import design_toml
from kpugen.networks import folders
from kpugen.networks.presets import KIMI_K3


def test_a_chip_runs_k3_tales_with_its_own_weights(tales):
    ids = tales.tokenizer.encode("It was a dark night, and")
    result = flows.run(load_design("k3-mini", "model=K3-Tales"), tokens=ids, generate=1, engine="float")
    np.testing.assert_allclose(result.logits[: len(ids)], tales.logits(list(ids)))
    assert round(flows.inspect("k3-tales").parameters.text / 1e6, 1) == 3.3


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Stands in for Hugging Face, with `our/tales` and `our/k3`. Gives the patterns that were asked for."""
    asked = []

    def download(name, allow_patterns):
        source = {"our/tales": folders.K3_TALES, "our/k3": tmp_path / "k3"}.get(name)
        if not source:
            raise FileNotFoundError("no such model")
        asked.extend(allow_patterns)
        (target := tmp_path / "cache" / name).mkdir(parents=True, exist_ok=True)
        for file in (file for pattern in allow_patterns for file in source.glob(pattern)):
            shutil.copy(file, target)
        return str(target)

    (tmp_path / "k3").mkdir()
    (tmp_path / "k3" / "config.json").write_text(json.dumps(KIMI_K3))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    folders._download.cache_clear()
    yield asked
    folders._download.cache_clear()


def test_a_name_on_the_hub_survives_a_design_file_and_opens(hub, tmp_path):
    (file := tmp_path / "k3" / "design.toml").write_text(design_toml(load_design("k3-mini", "model=our/tales")))
    assert load_design(file).model == "our/tales"
    assert open_k3("our/tales").tokenizer().ends == {2}


def test_weights_are_not_fetched_to_be_counted_or_if_too_many_to_run(hub):
    assert flows.inspect("our/tales").parts == flows.inspect("k3-tales").parts
    assert open_k3("our/k3").checkpoint is None
    assert hub and not any("safetensors" in pattern for pattern in hub)


def test_a_path_goes_before_a_name(hub, tmp_path):
    with pytest.raises(InputError, match="no folder here, and Hugging Face did not give it"):
        flows.inspect("our/typo")
    (tmp_path / "our").mkdir()
    with pytest.raises(InputError, match="neither a preset nor a file"):
        flows.inspect("our/tales")


def test_a_seeded_model_has_no_tokenizer():
    with pytest.raises(InputError, match="no tokenizer"):
        open_k3("k3-mini").tokenizer()
