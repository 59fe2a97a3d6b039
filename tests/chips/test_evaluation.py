import json
from dataclasses import replace

import numpy as np
import pytest

from kpugen.cli import main
from kpugen.flows import evaluate, run
from kpugen.flows.chips.run_plans import Target
from kpugen.hw import InputError, load_design
from kpugen.hw.designs import design_toml
from kpugen.networks.quality import compare, float_logits
from kpugen.networks.reference.decoder import decode
from kpugen.networks.variations import VERY_SMALL

TALES = load_design("k3-mini", "model=k3-tales")
MIXED = {"dense": "int4", "dense_group": 32, "dense_routers": "int16", "dense_head": "mxfp4", "dense_experts": "int8"}
LENGTH = 12


@pytest.fixture(scope="module")
def brief(small, folder_of):
    """A design for a model whose windows are short."""
    return small.replace(model=str(folder_of(replace(VERY_SMALL, max_positions=LENGTH))))


def scored(design, data, windows):
    return evaluate(design, text=data / "alice.txt", windows=windows, by_layer=False)


def test_one_window_of_k3_tales_has_pytorchs_loss(data, capsys):
    words = ["k3-mini", "model=k3-tales", "dense.blocks=int4", "--text", str(data / "alice.txt"), "--windows", "1"]
    assert main(["evaluate", *words, "--json"]) == 0
    result, expected = json.loads(capsys.readouterr().out), json.loads((data / "k3-tales/expected.json").read_text())
    assert np.log(result["float_perplexity"]) == pytest.approx(expected["loss_by_window"][0], abs=1e-4)
    assert result["tokens"] == 255 and 1e-3 < result["kl"] < 0.1 and 0.7 < result["top1_agreement"] < 1
    # Only the head has no narrow matrix, and small errors add up.
    assert result["layers"][-1]["name"] == "head" and result["layers"][-1]["kl"] < 1e-7
    assert sum(each["kl"] for each in result["layers"]) == pytest.approx(result["kl"], rel=0.4)


@pytest.mark.parametrize("rounding", ["searched", "calibrated"])
def test_the_chip_multiplies_by_the_rounded_matrices(brief, rounding):
    target = Target(design := brief.replace(**MIXED, dense_rounding=rounding))
    weights = target.model.quantized(target.image, loaded := target.load(None, (), 0, 0))
    got = run(design, tokens=(ids := [3, 1, 4]), engine="exact").logits
    rounded, plain = (decode(target.network, each, ids, 3) for each in (weights, loaded.parameters()))
    assert np.abs(got - rounded).max() < np.abs(got - plain).max() / 10


def test_the_score_is_that_of_the_designs_own_logits(brief, monkeypatch):
    design, windows = brief.replace(dense="int4", cache_bits=8), np.arange(LENGTH)[None]
    monkeypatch.setattr("kpugen.flows.runs.evaluation.own_windows", lambda *_: windows)
    reference = float_logits((target := Target(design)).network, target.load(None, (), 0, 0).parameters())
    wanted = compare(lambda ids: run(design, tokens=ids, engine="exact").logits, reference, windows)
    assert evaluate(design, by_layer=False).kl == wanted.kl > 0


def test_sampled_text_is_said_to_be_so_and_follows_the_seed(brief, tmp_path, capsys):
    (file := tmp_path / "design.toml").write_text(design_toml(brief))
    assert main(["evaluate", str(file), "--windows", "1"]) == 0
    assert "sampled itself" in capsys.readouterr().out
    assert len({evaluate(brief, windows=1, seed=seed, by_layer=False).float_perplexity for seed in (0, 1)}) == 2


def test_a_calibration_that_holds_the_scored_text_is_refused(data, tmp_path):
    (tmp_path / "Shifted.txt").write_text("A few words first. " + (data / "alice.txt").read_text())
    design = load_design(TALES, "dense.rounding=calibrated", f"dense.calibration={tmp_path / 'Shifted.txt'}")
    with pytest.raises(InputError, match=r"Shifted\.txt holds a passage of"):
        scored(design, data, 1)
    with pytest.raises(InputError, match="is also an input"):
        run(design, engine="float", logits=tmp_path / "Shifted.txt")


def test_a_design_file_keeps_its_formats_and_finds_its_text(tmp_path):
    (file := tmp_path / "design.toml").write_text('design = "k3-mini"\ndense = "int4"\n"dense.calibration" = "My.txt"')
    design = load_design(file).replace(**MIXED)
    assert design.dense_calibration == str(tmp_path / "My.txt")
    file.write_text(design_toml(design))
    assert load_design(file).choices == design.choices
    for lines in ('dense = "int4"\ndense.group = 32', 'dense.group = 32\ndense = "int4"'):
        file.write_text(f'design = "k3-mini"\n{lines}')
        with pytest.raises(InputError, match=r'in quotes, as in "dense\.group"'):
            load_design(file)


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("nano", {}, "nano is no checkpoint"),
        ("mac", {}, "mac is a unit"),
        ("k3-mini", {"text": __file__}, "no tokenizer; choose model=k3-tales"),
        ("k3-mini model=k3-tales", {"windows": 0}, "cannot score 0 windows"),
        ("k3-mini model=k3-tales", {"text": __file__, "windows": 99}, "give a longer text, or fewer windows"),
        ("k3-mini model=k3-tales dense.rounding=calibrated dense.calibration=lost.txt", {}, "cannot read lost.txt"),
        ("k3-mini dense.group=48", {}, "not a power of two"),
    ],
)
def test_bad_input_is_named(words, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(load_design(*words.split()), **options)


@pytest.mark.slow
@pytest.mark.parametrize(("dense", "most"), [("int4", 0.032), ("mxfp4", 0.06)])
def test_calibrated_four_bit_weights_keep_k3_tales_close(data, dense, most):
    design = TALES.replace(dense=dense, dense_group=32, dense_rounding="calibrated", dense_routers="int8")
    result = scored(design, data, 16)
    assert result.dense_bits_per_weight <= 5 and result.kl <= most
