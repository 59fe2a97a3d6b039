"""Input past a limit, through each command that reads it. `make bench-limits` measures how quick that is."""

import os
import runpy
import threading
from pathlib import Path

import pytest

from kpugen.cli import main
from kpugen.flows.chips.run_plans import read_ids
from kpugen.hw import InputError

PAST_LIMITS = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "past_limits.py"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    PAST_LIMITS["write_inputs"](folder := tmp_path_factory.mktemp("limits"))
    yield folder
    (folder / "terabyte").unlink()


@pytest.mark.parametrize("refusal", PAST_LIMITS["REFUSALS"], ids=lambda refusal: refusal.what[:30])
def test_every_command_refuses_it(refusal, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("kpugen.inputs.files._PIPE_WAIT_S", 0)
    monkeypatch.setattr("kpugen.flows.sweeps.cluster.Workers.client", lambda _: pytest.fail("a cluster was started"))
    for words, message in refusal.cases():
        status, printed = main(words), capsys.readouterr().err
        assert (status, message in printed, len(printed) < 1000) == (2, True, True), (words, printed)


def test_a_pipe_is_read_for_as_long_as_its_writer_takes():
    reading, writing = os.pipe()
    threading.Timer(0.3, lambda: (os.write(writing, b"3 14"), os.close(writing))).start()
    assert read_ids(f"/dev/fd/{reading}", 512) == (3, 14)
    os.close(reading)


def test_an_endless_list_of_tokens_is_refused():
    with pytest.raises(InputError, match="over 1,048,576 tokens"):
        read_ids(iter(int, 1), 512)


def test_refusing_loads_nothing_slow(kpugen):
    slow = ["amaranth", "cocotb", "ml_dtypes", "scipy", "matplotlib", "distributed"]
    prelude = f"import sys\nsys.modules.update(dict.fromkeys({slow}))"
    assert kpugen("sweep", "mac", "rows=1000000000", "cols=1,2", prelude=prelude).returncode == 2
