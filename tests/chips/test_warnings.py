"""A run that equals its exact model can still be wrong. It must then agree with float, or say that it does not."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from kpugen import flows
from kpugen.hw import load_design
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.variations import VERY_SMALL, restacked
from kpugen.toolchain.files import write_files


def agrees_or_warns(folder, count, warning, *overrides):
    design = load_design("k3-mini", f"model={folder}", *overrides)
    chip, wanted = (flows.run(design, tokens=range(count), engine=engine) for engine in ("exact", "float"))
    if chip.argmaxes == wanted.argmaxes and chip.worst_cosine_gap < 1e-4:
        return not (chip.warnings or chip.saturations)
    return re.search(warning, " ".join(chip.warnings))


def test_a_steep_router(data):
    assert agrees_or_warns(data / "reported" / "steep-router", 24, "Layer L0 .*experts")


def test_large_scores(data):
    assert agrees_or_warns(
        data / "reported" / "large-scores", 8, r"saturated \d+ times, first in L\d.res_", "program=memory"
    )


@pytest.mark.parametrize("gain", [1, 30_000])
def test_large_logits(tmp_path, gain):
    tensors = dict(seeded_k3(VERY_SMALL, 0, 0).tensors)
    tensors["final_norm.w"] = tensors["final_norm.w"].astype(np.float32) * gain
    write_files(tmp_path, checkpoint_files(VERY_SMALL, tensors))
    assert agrees_or_warns(tmp_path, 8, "saturate at ±8,192")
    design = load_design("k3-mini", f"model={tmp_path}")
    chip, wanted = (flows.run(design, tokens=range(8), engine=engine) for engine in ("exact", "float"))
    too_large = np.abs(wanted.logits) > 8192
    assert chip.saturations == too_large[:, :32].any(axis=1).sum() + too_large[:, 32:].any(axis=1).sum()


@pytest.mark.parametrize(("gain", "saturates"), [(1, False), (30_000, True)])
def test_evaluate_tells_of_saturations(tmp_path, gain, saturates):
    tensors = dict(seeded_k3(network := replace(VERY_SMALL, max_positions=4), 0, 0).tensors)
    tensors["final_norm.w"] = tensors["final_norm.w"].astype(np.float32) * gain
    write_files(tmp_path, checkpoint_files(network, tensors))
    result = flows.evaluate(load_design("k3-mini", f"model={tmp_path}"), windows=1, by_layer=False)
    assert any("saturated" in each for each in result.warnings) == saturates


def test_a_checkpoint_that_is_run_in_part(kpugen, tmp_path):
    deeper = restacked(VERY_SMALL, "kda", "mla", "kda")
    write_files(tmp_path, checkpoint_files(deeper, seeded_k3(deeper, 0, 0).tensors))
    config = checkpoint_files(VERY_SMALL, seeded_k3(VERY_SMALL, 0, 0).tensors)["config.json"]
    (tmp_path / "config.json").write_bytes(config)
    (warning,) = json.loads(kpugen("run", "k3-mini", "model=.", "--engine", "float", "--json").stdout)["warnings"]
    assert "3 layers" in warning
