"""What users stored with the first release still opens."""

import json

import numpy as np
import pytest

from kpugen.flows import compile_model, predict, run
from kpugen.flows.sweeps.spec import read_spec
from kpugen.hw import load_design
from kpugen.networks.reference.decoder import cosine_gaps

TOKENS = (5, 17, 200, 31, 8, 99)


@pytest.fixture
def released(data):
    return data / "release-1"


def test_a_prefix_resumes(data, released):
    design = load_design("k3-mini", f"model={data / 'k3-tiny'}", "program=memory")
    result = run(design, resume=released / "prefix.safetensors", generate=4, engine="exact")
    assert result.first_position == len(TOKENS)
    assert cosine_gaps(result.logits, np.load(released / "resumed-logits.npy").astype(float)).max() <= 1e-4


def test_an_image_gives_its_tokens(data, released):
    design = load_design("k3-mini", f"model={data / 'k3-tiny'}", "dense=int4")
    result = run(design, image=released / "image.bin", engine="exact")
    assert result.inputs == (*TOKENS, *result.argmaxes[5:7])


@pytest.mark.parametrize("name", ["design-attnres", "design-k3-mini", "design-mac", "design-nano", "design-nano-lite"])
def test_a_design_is_predicted_with_the_old_unit_costs(released, name):
    old, new = (predict(released / f"{name}.toml", costs=costs) for costs in (released / "costs.json", None))
    assert old.area_um2.total == pytest.approx(new.area_um2.total, rel=0.15)


@pytest.mark.parametrize("name", ["chip-wide-port", "kda-k3"])
def test_an_example_design_loads(released, name):
    assert load_design(released / f"{name}.toml").kind in name


def test_an_image_for_an_old_design_file_comes_with_the_upgrade_step(released, kpugen, tmp_path):
    done = kpugen("compile", released / "design-k3-mini.toml", "--write-image", "image", "--json")
    assert "run `kpugen generate`" in json.loads(done.stdout)["notes"][0]
    assert not compile_model("k3-mini", image_file=tmp_path / "image").notes


@pytest.mark.parametrize(("name", "key"), [("mac-sweep", "rows"), ("nano-sweep", "mac.rows")])
def test_a_sweep_file_opens(released, name, key):
    assert {32, 64} <= set(read_spec(released / f"{name}.toml", [], {}).ranges[key])
