import json
import re
from pathlib import Path

import pytest

from kpugen import flows
from kpugen.cli import main

SMALL = ["mac", "rows=4", "cols=2", "weights=int4", "activations=int8", "output_bits=12"]


def test_generate(kpugen, tmp_path):
    result = json.loads(kpugen("generate", *SMALL, "-o", "out", "--top", "mine", "--json").stdout)
    assert (result["top"], result["format_version"]) == ("mine", 1)
    assert set(map(Path, result["files"])) == set((tmp_path / "out").iterdir())


def test_verify_shows_progress_apart_from_its_json(kpugen):
    done = kpugen("verify", *SMALL, "--json", "--seed", "3")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"], result["tests"], result["seed"]) == (0, True, 11, 3)
    assert result["cycles"] == sum(case["cycles"] for case in result["cases"])
    assert "simulating" in done.stderr


def test_synth(kpugen):
    result = json.loads(kpugen("synth", *SMALL, "--clock-mhz", "2000", "--json").stdout)
    assert result["area_um2"]["total"] == result["area_um2"]["logic"] + result["area_um2"]["macro"] > 0
    assert (result["timer"], result["power_mw"]) == ("opensta", None)
    text = kpugen("synth", *SMALL, "--clock-mhz", "2000").stdout
    assert f"{result['critical_path_ns']:.2f} ns" in text
    assert "MISSES 2000 MHz" in text and "pipeline is 3" in text
    assert result["critical_path"][-1]["signal"] in text
    assert "--recipe baseline" not in text


def test_a_miss_at_the_default_clock_says_why_no_effort_was_made(kpugen):
    text = " ".join(kpugen("synth", *SMALL, "--input-delay", "9.8").stdout.split())
    assert "MISSES 100 MHz" in text and "try --recipe baseline" in text


def test_doctor(kpugen, tmp_path):
    tools = json.loads(kpugen("doctor", "--install", "--json").stdout)["tools"]
    for name in ("yosys", "verilator", "icarus", "opensta", "nangate45"):
        assert Path(tools[name]["path"]).exists()
        assert tools[name]["version"]
    assert "nangate45 is missing" in kpugen("doctor", KPUGEN_CACHE=str(tmp_path / "empty")).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("generate mac rows=0", "too small"),
        ("generate mac --top 4x4", "start with a letter"),
        ("generate", "Missing argument"),
        ("generate mac --clock-mhz nan", "out of range"),
        ("verify mac --sim modelsim", "not one of"),
        ("verify mac --seed -1", "out of range"),
        ("synth mac --recipe tiny", "not one of"),
        ("synth mac --clock-mhz 0", "out of range"),
        ("synth mac --clock-mhz 1GHz", "--clock-mhz 1GHz has a unit"),
        ("predict mac clock_mhz=500", "write --clock-mhz VALUE"),
        ("predict mac batch=9999", "batch=9999 is too large"),
        ("run k3-mini --model k3-tales", "write model=VALUE"),
        ("generate kda --key-dim 8", "write key_dim=VALUE"),
        ("run k3-tales", "as in `k3-mini model=k3-tales`"),
        ("synht mac", "Did you mean 'synth'? See `kpugen --help`."),
        ("verify mac --sed 3", "--seed, --sim). See `kpugen verify --help`."),
    ],
)
def test_bad_input_exits_2_with_one_json_object(capsys, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    assert main([*words.split(), "--json"]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert message in json.loads(printed.out)["error"]
    assert not list(tmp_path.iterdir())


def test_the_help_lists_the_manuals_commands_in_whole_sentences(capsys):
    assert main([]) == 0
    listed = dict(re.findall(r"^  (\w[\w-]+) +(.*)", capsys.readouterr().out, re.M))
    table = (Path(__file__).parents[2] / "docs" / "commands.md").read_text().partition("## ")[0]
    assert set(listed) == set(re.findall(r"(?:^\| |`, )`([a-z-]+)", table, re.M))
    assert [name for name, text in listed.items() if text.endswith("...")] == []


def test_ctrl_c_is_reported(capsys, monkeypatch):
    def interrupted(**options):
        raise KeyboardInterrupt

    monkeypatch.setattr(flows, "doctor", interrupted)
    assert main(["doctor", "--json"]) == 130
    assert json.loads(capsys.readouterr().out) == {"error": "interrupted"}


def test_a_tool_cache_with_spaces_is_refused_before_any_download(kpugen, tmp_path):
    done = kpugen("verify", *SMALL, KPUGEN_CACHE=str(tmp_path / "my cache"), PATH=str(tmp_path))
    assert done.returncode == 1
    assert "set KPUGEN_CACHE to a path without spaces" in done.stderr
