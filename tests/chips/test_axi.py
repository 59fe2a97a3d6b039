"""A chip on AXI. `make bench-axi` has the presets, and a chip for a checkpoint."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kpugen.flows import generate, run, verify
from kpugen.flows.chip_cases import model_cases
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.hw import InputError, load_design
from kpugen.networks.nano_image import run_header
from kpugen.sim.chip.runner import run_chip_cases
from kpugen.toolchain.programs import VERILATOR, YOSYS

DOCS = Path(__file__).parents[2] / "docs"
HOST = """
int main(void)
{
    uint32_t registers[32] = {0}, unused[32];
    registers[2] = 2, registers[8] = 755, registers[9] = 1;
    uint64_t cycles = decode(registers, 0x500003000u);
    if (kpu_start(unused, 1ull << 36) != -1 || kpu_start(unused, 0x800) != -1) return 1;
    if (kpu_start(unused, 1ull << 35)) return 1;
    return !(cycles == 0x100000000u + 755 && registers[1] == 1 && registers[6] == 0x3000 && registers[7] == 5);
}
"""


@pytest.fixture(scope="module")
def chip(tiny):
    return tiny.replace(bus="axi")


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", [3, 6])
def test_between_cocotbext_axis_models(chip, pipeline):
    assert [case.failure for case in verify(chip.replace(pipeline=pipeline), seed=1).cases] == [None] * 6


@pytest.mark.slow
def test_the_axi_bench_sees_a_wrong_logit(chip):
    target = Target(chip)
    case = model_cases(target, 0)[1]
    wrong = bytearray(case.runs[0].expected)
    wrong[run_header(wrong).logits_address + 4 * 3] ^= 1
    cases = [replace(case, runs=(replace(case.runs[0], expected=bytes(wrong)),))]
    assert "logit 3 of position 0 differs" in run_chip_cases(chip_rtl(target.compiled), chip, cases)[0].failure


def test_run_drives_it_through_its_header(chip):
    result = run(chip)
    assert result.passed and result.cycles <= 7000
    assert run(chip, memory="slow-stress", generate=2).passed


def test_no_output_follows_an_input_within_a_cycle(chip, tmp_path):
    files = " ".join(file.name for file in generate(chip, tmp_path, top="kpu").sources)
    reached = "%co*:-$dff,$memrd,$memwr_v2 o:* %i"
    checks = f"select -assert-none i:s_* i:m_* %u {reached}; select -assert-count 6 i:rst_n {reached}"
    YOSYS.get().run(["-q", "-p", f"read_verilog {files}; hierarchy -top kpu; proc; flatten; {checks}"], tmp_path)


def test_the_docs_host_code_compiles_and_drives_the_registers(chip, tmp_path):
    generate(chip, tmp_path, top="kpu")
    (tmp_path / "host.c").write_text(
        re.search(r"```c\n(.*?)```", (DOCS / "integration.md").read_text(), re.S)[1] + HOST
    )
    build = "c++ -x c -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror host.c -o host && ./host"
    subprocess.run(build, shell=True, cwd=tmp_path, env=dict(VERILATOR.get().env) or None, check=True)
    sheet = (tmp_path / "kpu.md").read_text()
    assert "| 0x18 | `base` |" in sheet and "| parameter | built | asked for |" in sheet

    generate(chip.replace(bus="native"), tmp_path, top="kpu")
    assert not (tmp_path / "kpu.h").exists()


def test_what_axi_cannot_carry_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"port.bits=2048 is more than AXI allows"):
        load_design("nano", "bus=axi", "port.bits=2048")
    with pytest.raises(InputError, match="leave bus"):
        generate(load_design("nano", "bus=axi"), tmp_path, drop_in=True)
    for top in ("irq", "m_axi_araddr"):
        with pytest.raises(InputError, match="also the name of a port"):
            generate(load_design("nano", "bus=axi"), tmp_path, top=top)
