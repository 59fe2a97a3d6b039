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


def test_a_file_is_known_by_any_of_its_names(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    (tmp_path / "here").symlink_to(".")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "here" / "link", [tmp_path / "input"])
