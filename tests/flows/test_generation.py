import pytest

from kpugen.flows import generate
from kpugen.hw import InputError, MacParams, load_design

TINY = MacParams(rows=1, cols=1)


def test_a_folder_holds_all_that_a_user_needs(tmp_path):
    result = generate(TINY, tmp_path / "my désign", top="tiny", clock_mhz=250)
    folder = result.folder
    assert set(folder.iterdir()) == set(result.files)
    assert (folder / "filelist.f").read_text().split() == [file.name for file in result.sources]
    assert "create_clock -name clk -period 4.0000" in (folder / "tiny.sdc").read_text()
    assert "| `weights_codes` | in | 4 |" in (folder / "tiny.md").read_text()
    assert load_design(folder / "tiny.toml").model_dump() == TINY.model_dump()


def test_generating_again_leaves_no_stale_module(tmp_path):
    generate(MacParams(rows=3, cols=5), tmp_path, top="mac")
    (tmp_path / "notes.txt").write_text("mine")
    result = generate(TINY, tmp_path, top="mac")
    assert set(tmp_path.iterdir()) == {*result.files, tmp_path / "notes.txt"}


@pytest.mark.parametrize("name", ["mac.v", "mac.toml", "filelist.f"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not written by kpugen"):
        generate(TINY, tmp_path, top="mac")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_an_output_folder_that_is_a_file(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="a file has that name"):
        generate(TINY, tmp_path / "out")
