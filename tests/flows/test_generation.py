import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from kpugen.flows import generate, output_folders
from kpugen.flows.generation import generating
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


def test_a_file_list_that_a_user_extended_is_kept_with_all_it_names(tmp_path):
    first = generate(TINY, tmp_path, top="a")
    generate(TINY, tmp_path, top="b")
    both = "".join(f"{file.name}\n" for file in first.sources) + (tmp_path / "filelist.f").read_text()
    (tmp_path / "filelist.f").write_text(both)
    with pytest.raises(InputError, match="not written by kpugen"):
        generate(TINY, tmp_path, top="b")
    assert all((tmp_path / name).exists() for name in both.split())


@pytest.mark.parametrize(
    "words",
    [
        "mac rows=1024 cols=1 activations=int24",
        pytest.param("mac rows=128 cols=128 activations=int8 weights=mxfp4", marks=pytest.mark.slow),
        pytest.param("kda heads=8192", marks=pytest.mark.slow),
        pytest.param("kda key_dim=256 value_dim=4 lanes=1024 state_bits=32 vector_bits=24", marks=pytest.mark.slow),
        pytest.param("attnres width=1024 lanes=1024 vector_bits=24", marks=pytest.mark.slow),
    ],
)
def test_sizes_past_amaranths_widest_signal(tmp_path, words):
    design = load_design(*words.split())
    top = generate(design, tmp_path, top="wide").sources[-1].read_text()
    for stream in design.streams:
        assert all(
            f"[{field.width - 1}:0] {stream.name}_{field.name}" in top for field in stream.fields if field.width > 1
        )


def test_two_runs_on_one_folder_leave_one_design(tmp_path, monkeypatch):
    designs, write = (MacParams(rows=3, cols=5), TINY), output_folders.write_files
    alone = [generate(design, tmp_path / str(at), top="mac").folder for at, design in enumerate(designs)]
    both_generated, both_writing = threading.Barrier(2), threading.Barrier(2)

    def replace_together(*arguments):
        both_generated.wait(timeout=600)
        return output_folders.replace_files(*arguments)

    def write_when_both_are_here(*arguments):
        with suppress(threading.BrokenBarrierError):
            both_writing.wait(timeout=1)
        write(*arguments)

    def files(folder):
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    monkeypatch.setattr(generating, "replace_files", replace_together)
    monkeypatch.setattr(output_folders, "write_files", write_when_both_are_here)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda design: generate(design, tmp_path / "both", top="mac"), designs))
    assert files(tmp_path / "both") in map(files, alone)


def test_a_cache_that_cannot_be_written_is_named(kpugen, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    done = kpugen("generate", "mac", "rows=1", "cols=1", prelude=limit, KPUGEN_RESULTS=str(tmp_path / "cache"))
    assert done.returncode == 1 and "Errno" not in done.stderr
    assert all(each in done.stderr for each in ("File too large", str(tmp_path / "cache"), "KPUGEN_RESULTS"))
