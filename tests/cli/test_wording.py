"""What the commands and the data sheets say."""

import errno
import re
import shlex

import pytest

from kpugen import flows
from kpugen.cli import main
from kpugen.flows.chips.model_files import compile_design
from kpugen.flows.generation.datasheet import built_table
from kpugen.hw import load_design
from kpugen.reports.figures import area, fine_figure, with_prefix
from kpugen.reports.wording import command_words


@pytest.fixture
def printed(capsys):
    def run(words):
        assert main(words.split()) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "words", ["mac", "k3-serve", "nano-lite mac.cols=8", "kda key_dim=16 lanes=32", "k3-mini 'model=My Model.json'"]
)
def test_a_design_is_shown_as_its_preset_and_what_differs(words):
    stated = load_design(*shlex.split(words))
    assert command_words(type(stated)(**stated.model_dump())) == words


def test_figures_have_sensible_units():
    assert (area(13_295_200), area(454_584), area(7_612)) == ("13.3 mm²", "0.4546 mm²", "7,612 µm²")
    assert [fine_figure(each) for each in (540_921, 753_210_560, 1.024e11)] == ["540,921", "753.2 M", "102.4 G"]
    joules = (0.03239, 0.9996, 1.73e-12, 0, 4500)
    assert [with_prefix(each, "J") for each in joules] == ["32.4 mJ", "1.00 J", "1.73 pJ", "0 J", "4.50 kJ"]


def test_a_run_of_one_token(printed, tmp_path):
    (tmp_path / "ids").write_text("3")
    text = printed(f"run k3-mini dense=int8 --engine float --memory slow --tokens {tmp_path / 'ids'}")
    assert text.startswith("k3-mini dense=int8\n") and "1 token from" in text
    assert "the slow memory changes nothing" in text


@pytest.mark.parametrize(
    ("words", "recipe"),
    [
        ("predict mac", "baseline"),
        ("predict kda --recipe area", "area"),
        ("synth mac rows=4 cols=2 weights=int4 activations=int8 output_bits=12", "area"),
        ("estimate k3-mini --device k3-mini", "area"),
    ],
)
def test_an_area_has_its_recipe_beside_it(printed, words, recipe):
    assert re.search(f"^(Area:|A die).*m².* the {recipe} recipe", printed(words), re.M)


def test_a_unit_says_that_it_has_no_memory(printed):
    assert "the slow memory changes nothing" in printed("predict mac --memory slow")


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("nano", {"cache.positions": (64, 4096), "weights.prefetch_kib": (0, 10)}),
        ("k3-mini", {"cache.bits": (16, 20), "cache.positions": (128, 128), "weights.kept_kib": (0, 0)}),
        (
            "k3-mini kda.lanes=31 mac.rows=64 vector.lanes=64 vector.bits=26 cache.window=33 mac.queue=16",
            {"kda.lanes": (16, 31), "vector.lanes": (32, 64), "vector.bits": (24, 26), "cache.window": (64, 33)},
        ),
    ],
)
def test_a_data_sheet_gives_what_was_built(words, rows):
    table = built_table(compile_design(load_design(*words.split())))
    assert table.startswith("| parameter | built | asked for |")
    assert [key for key, (built, asked) in rows.items() if f"| `{key}` | {built} | {asked} |" not in table] == []


def test_a_failure_of_the_system_is_told_in_words(monkeypatch, capsys):
    def fail(**_):
        raise OSError(errno.EFBIG, "File too large", "points.csv")

    monkeypatch.setattr(flows, "doctor", fail)
    assert main(["doctor"]) == 1
    assert capsys.readouterr().err == "kpugen: cannot use points.csv: File too large\n"


@pytest.mark.parametrize(
    "words",
    [
        "estimate k3-mini --device b300",
        "plan k3-mini --device b300 --users 2 --speed 5 --first-token 5 --prompt 64 --output 8 --max-count 2",
    ],
)
def test_assumptions_are_shown_when_asked_for(printed, words):
    assert "price.kwh" not in printed(words)
    assert re.search(r"price\.kwh +0\.25 ", printed(f"{words} price.kwh=0.25 --assumptions"))
