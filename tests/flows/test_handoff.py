import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kpugen.flows import generate
from kpugen.flows.generation import top_name
from kpugen.hw import MacParams, load_design
from kpugen.toolchain.programs import ICARUS, VERILATOR

OWN_CORE = """CAPI=2:
name: ::soc:0
filesets:
  rtl: {depend: ["kpugen:generated:unit"], files: [macro.v], file_type: verilogSource}
targets:
  lint: {filesets: [rtl], toplevel: unit, flow: lint, flow_options: {tool: verilator}, flags: {own_memories: true}}
"""


def fusesoc(folder, *arguments):
    command = [Path(sys.executable).with_name("fusesoc"), "--cores-root", ".", "run", "--target", "lint", *arguments]
    env = os.environ | VERILATOR.get().env | {"HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    env = {name: value for name, value in env.items() if value}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def test_fusesoc_lints_an_axi_chip(tiny, tmp_path):
    generate(tiny.replace(bus="axi"), tmp_path, top="kpu")
    done = fusesoc(tmp_path, "kpugen:generated:kpu")
    assert done.returncode == 0, done.stdout + done.stderr


def test_fusesoc_lints_a_unit_and_can_fail(tmp_path):
    top = generate(MacParams(rows=1, cols=1), tmp_path, top="yes").sources[-1]
    assert fusesoc(tmp_path, "kpugen:generated:yes").returncode == 0
    top.write_text(top.read_text().replace("endmodule", "wire [1:0] narrow = 3'd7;\nendmodule"))
    failed = fusesoc(tmp_path, "kpugen:generated:yes")
    assert failed.returncode and "WIDTH" in failed.stdout + failed.stderr


def test_a_users_core_replaces_the_memories(tmp_path):
    generate(load_design("kda", "key_dim=4", "value_dim=4", "lanes=4"), tmp_path, top="unit")
    listed = json.loads((tmp_path / "unit.memories.json").read_text())["memories"]
    models = [tmp_path / each["file"] for each in listed]
    (tmp_path / "macro.v").write_text("".join(file.read_text() for file in models))
    for file in models:
        file.write_text("not Verilog")
    (tmp_path / "soc.core").write_text(OWN_CORE)
    done = fusesoc(tmp_path, "soc")
    assert listed and done.returncode == 0, done.stdout + done.stderr


def test_the_list_has_every_memory_where_a_simulator_finds_it(tiny, tmp_path):
    sources = generate(tiny.replace(bus="axi"), tmp_path, top="kpu").sources
    listing = json.loads((tmp_path / "kpu.memories.json").read_text())
    memories = listing["memories"]
    assert listing["format_version"] == 1
    assert {each["kind"] for each in memories} == {"sram", "byte_sram"}
    assert {each["file"] for each in memories} == {file.name for file in sources if "] words [" in file.read_text()}

    shown = "".join(
        f'$display("%0d %0d %h", $size(kpu.{path}.words), $bits(kpu.{path}.rdata), kpu.{path}.words[1]);\n'
        for each in memories
        for path in each["instances"]
    )
    (tmp_path / "probe.v").write_text(f"module probe; initial begin #1;\n{shown}end endmodule\n")
    icarus = ICARUS.get()
    icarus.run(["-g2012", "-o", "probe", "probe.v", *(file.name for file in sources)], tmp_path)
    printed = subprocess.run([icarus.path.with_name("vvp"), "probe"], cwd=tmp_path, capture_output=True, check=True)
    assert printed.stdout.decode().splitlines() == [
        f"{each['depth']} {each['width']} {'x' * (each['width'] // 4)}" for each in memories for _ in each["instances"]
    ]


@pytest.mark.parametrize(("preset", "name"), [("mac", "mac_64x16_ec8c73"), ("chip", "chip_32x32_631b40")])
def test_default_top_names_stay_as_released(preset, name):
    assert top_name(load_design(preset), None) == name
    assert top_name(load_design(preset, "bus=axi"), None) != name
