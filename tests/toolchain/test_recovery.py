"""Damaged caches, broken tools and Ctrl-C, with stand-ins for the tools in a cache of the test's own."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from kpugen.flows.sweeps.store import Store
from kpugen.hw import InputError, ToolError
from kpugen.toolchain import fetch, files
from kpugen.toolchain.cache import cached, cached_folder, results_root
from kpugen.toolchain.process import run_together, run_tool
from kpugen.toolchain.programs import ICARUS, NANGATE45_LIBERTY

PROGRAM = "#!/bin/sh\necho version 12.0\n"


def overwrite(file):
    """With as many bytes, a moment later."""
    then = file.stat().st_mtime
    file.write_bytes(b"\xff" * file.stat().st_size)
    os.utime(file, (then + 1, then + 1))


def make_a_file_of(folder):
    shutil.rmtree(folder)
    folder.write_text("x")


def damages(record):
    return {
        "missing": lambda folder: (folder / "bin/iverilog").unlink(),
        "cut": lambda folder: (folder / "lib/runtime.o").write_text("obj"),
        "garbage": lambda folder: overwrite(folder / "lib/runtime.o"),
        "not executable": lambda folder: (folder / "bin/iverilog").chmod(0o644),
        "garbage record": lambda folder: overwrite(folder / record),
        "deep record": lambda folder: (folder / record).write_text("[" * 100_000),
        "other record": lambda folder: (folder / record).write_text("[1]"),
        "a file": make_a_file_of,
        "its parent a file": lambda folder: make_a_file_of(folder.parent),
    }


@pytest.fixture
def fill(tmp_path, monkeypatch):
    """Makes a small tool, and counts how often it has."""
    monkeypatch.setenv("KPUGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KPUGEN_RESULTS", str(tmp_path / "results"))

    def fill(folder):
        files.write_files(folder, {"bin/iverilog": fill.program, "lib/runtime.o": "object code"})
        (folder / "bin/iverilog").chmod(0o755)
        fill.count += 1

    fill.count, fill.program = 0, PROGRAM
    return fill


@pytest.fixture
def fetched(fill, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(fetch, "fetch_conda", lambda _, prefix: fill(prefix))
    return fill


@pytest.mark.parametrize("name", damages(""))
def test_a_damaged_build_is_made_again(fill, name):
    get = partial(cached_folder, "build", "key", fill)
    assert (get(), fill.count) == (get(), 1)
    damages("manifest.json")[name](get())
    assert (run_tool("it", [get() / "bin/iverilog"], get()), fill.count) == ("version 12.0\n", 2)
    assert (get() / "lib/runtime.o").read_text() == "object code"


@pytest.mark.parametrize("name", damages(""))
def test_a_damaged_tool_is_fetched_again(fetched, name):
    folder = ICARUS.get().path.parents[1]
    os.utime(folder / "lib/runtime.o", (0, 0))
    assert (ICARUS.get().version, fetched.count) == ("12.0", 1)
    damages(".installed")[name](folder)
    assert (ICARUS.find(), ICARUS.get().version, fetched.count) == (None, "12.0", 2)


def test_a_tool_that_an_earlier_version_fetched_is_kept_and_then_watched(fetched):
    folder = ICARUS.get().path.parents[1]
    (folder / ".installed").write_text("")
    assert ICARUS.find()
    (folder / "lib/runtime.o").unlink()
    assert not ICARUS.find()


def test_a_fetched_tool_that_does_not_run_is_named_with_its_log(fetched):
    fetched.program = "#!/bin/sh\necho 'error while loading libz'; exit 127"
    with pytest.raises(ToolError, match=r"icarus failed with status 127: error while loading libz \(log: .*on PATH"):
        ICARUS.get()


def test_a_damaged_cell_library_is_fetched_again(fill, monkeypatch):
    monkeypatch.setattr(fetch, "fetch_nangate45", lambda _, folder: (folder / "stdcells.lib").write_text("abc"))
    monkeypatch.setattr(fetch, "LIBERTY_SHA256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
    NANGATE45_LIBERTY.get().path.write_text("abd")
    assert NANGATE45_LIBERTY.get().path.read_text() == "abc"


def test_a_result_of_another_shape_is_made_again(fill):
    assert cached("kind", "key", str, lambda: "text") == "text"
    assert cached("kind", "key", int, lambda: 3) == 3


@pytest.mark.parametrize(
    "damage",
    ["UPDATE results SET value = CAST('7' AS BLOB)", "UPDATE results SET value = 7", "ALTER TABLE results DROP crc"],
)
def test_a_sweeps_damaged_figure_is_not_believed(fill, damage):
    (store := Store("name")).put({b"key": 1})
    with closing(sqlite3.connect(results_root() / "sweeps" / "name.sqlite")) as table, table:
        table.execute(damage)
    assert store.get([b"key"]) == {}
    store.put({b"key": 1})
    assert store.get([b"key"]) == {b"key": 1}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo last words; sleep 600", "did not finish in 0.5 s"),
        ("echo last words; echo 'cc1plus: out of memory allocating 9 bytes'; exit 2", "ran out of memory"),
        ("echo last words; echo 'c++: fatal error: Killed signal terminated program'; exit 2", "ran out of memory"),
        ("echo last words; sh -c 'kill -9 $$'; exit $?", "was killed, most likely for want of memory"),
    ],
)
def test_a_tool_that_hangs_or_runs_out_of_memory_is_named_with_its_log(tmp_path, monkeypatch, script, message):
    monkeypatch.setenv("KPUGEN_TOOL_SECONDS", "0,5" if "sleep" in script else "")
    with pytest.raises(ToolError, match=f"^the build {message}") as error:
        run_tool("the build", ["sh", "-c", script], tmp_path)
    assert "last words" in Path(re.search(r"\(log: (.*)\)", str(error.value))[1]).read_text()


def survivors(processes):
    """A kill takes a moment to land."""

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while (left := list(filter(is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def test_a_tool_that_fails_leaves_no_child(tmp_path):
    with pytest.raises(ToolError):
        run_tool("make", ["sh", "-c", "sleep 600 & echo $! > child; exit 2"], tmp_path)
    with suppress(psutil.NoSuchProcess):
        assert not survivors([psutil.Process(int((tmp_path / "child").read_text()))])


def test_ctrl_c_does_not_wait_for_a_job_that_is_busy_in_python():
    release, finished = threading.Event(), threading.Event()

    def busy():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(60)
        finished.set()

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run_together([busy])
    signal.signal(signal.SIGINT, earlier)
    assert not finished.is_set()
    release.set()


def test_ctrl_c_leaves_all_of_the_old_files_or_all_of_the_new(tmp_path, monkeypatch):
    def interrupt_once(method):
        real, calls = getattr(Path, method), []

        def call(*arguments):
            calls.append(1)
            if len(calls) == 2:
                raise KeyboardInterrupt
            return real(*arguments)

        monkeypatch.setattr(Path, method, call)

    files.write_files(tmp_path, dict.fromkeys("abc", "old"))
    for method, left in (("write_bytes", "old"), ("replace", "new")):
        interrupt_once(method)
        with pytest.raises(KeyboardInterrupt):
            files.write_files(tmp_path, dict.fromkeys("abc", "new"))
        assert [file.read_text() for file in tmp_path.iterdir()] == [left] * 3


def test_a_folder_in_the_way_stops_the_whole_write(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="b is a folder"):
        files.write_files(tmp_path, dict.fromkeys("ab", "new"))
    assert [file.name for file in tmp_path.iterdir()] == ["b"]


@pytest.mark.parametrize(
    ("words", "number"),
    [
        ("verify mac rows=1 cols=1 weights=int4 --sim icarus --waves", signal.SIGTERM),
        ("sweep mac rows=1,2 cols=1 weights=int4 --confirm 1 --workers 1", signal.SIGINT),
    ],
)
def test_a_signal_leaves_no_process_and_no_file(tmp_path, words, number):
    """The stand-ins hang once they are given work. A terminal signals the whole process group."""
    for folder in ("bin", "work", "tmp"):
        (tmp_path / folder).mkdir()
    script = f'#!/bin/sh\ncase "$1" in -V|--version) echo 99.0;; *) sleep 600 & touch "{tmp_path}/hung"; wait;; esac\n'
    for name in ("iverilog", "verilator", "make", "c++"):
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path / "tmp")}
    start = "import signal; signal.signal(2, signal.SIG_DFL); import kpugen.cli.__main__"
    command = [sys.executable, "-c", start, *words.split()]
    with psutil.Popen(
        command, cwd=tmp_path / "work", env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while process.poll() is None and not (tmp_path / "hung").exists():
            time.sleep(0.05)
        children = process.children(recursive=True)
        os.killpg(process.pid, number)
        printed = process.communicate(timeout=120)[1]
    assert (process.returncode, printed.splitlines()[-1]) == (130, "kpugen: interrupted"), printed
    assert "Traceback" not in printed and len(children) >= 3 and not survivors(children)
    assert not [file for folder in ("work", "tmp") for file in (tmp_path / folder).rglob("*") if file.is_file()]
