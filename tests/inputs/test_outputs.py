import re

import pytest

from kpugen.cli import main
from kpugen.hw import InputError
from kpugen.inputs.outputs import check_output

DESIGN = 'design = "k3-mini"\n'


@pytest.mark.parametrize(
    "words",
    [
        "compile --listing",
        "compile --write-image",
        "run --engine float --logits",
        "run --engine exact --save",
        "run --trace",
    ],
)
def test_no_output_replaces_the_design_file(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.toml").write_text(DESIGN)
    command, *options = words.split()
    assert main([command, "d.toml", *options, str(tmp_path / "d.toml")]) == 2
    assert "is also an input" in capsys.readouterr().err
    assert (tmp_path / "d.toml").read_text() == DESIGN


def test_no_plot_replaces_a_device_file(tmp_path, capsys):
    (device := tmp_path / "batch.svg").write_text(text := 'device = "b300"')
    assert main(["estimate", "k3-mini", "--device", str(device), "--plots", str(tmp_path)]) == 2
    assert "is also an input" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [device] and device.read_text() == text


def test_a_file_is_known_by_any_of_its_names(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    (tmp_path / "here").symlink_to(".")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "here" / "link", [tmp_path / "input"])


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("ids.txt", "run k3-mini --engine float --tokens ids.txt --logits ids.txt"),
        ("ids.txt", "run k3-mini --engine exact --drafts ids.txt --save ids.txt"),
        ("ids.txt", "compile k3-mini --tokens ids.txt --write-image ids.txt"),
        ("mac.toml", "generate mac.toml --top mac -o ."),
        ("cells.lib", "fit-costs --liberty cells.lib -o cells.lib"),
        ("front/point-0.toml", "sweep front/point-0.toml cols=1,2 -o ."),
    ],
)
def test_no_command_replaces_another_input(file, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "front").mkdir()
    (tmp_path / "sweep.json").write_text('{"format_version": 1, "report": "of an earlier sweep"}')
    (tmp_path / file).write_text(text := "3 14" if file == "ids.txt" else 'design = "mac"\nrows = 1\ncols = 1')
    assert main(words.split()) == 2
    assert re.search("is also an input|was not written by kpugen", capsys.readouterr().err)
    assert (tmp_path / file).read_text() == text
