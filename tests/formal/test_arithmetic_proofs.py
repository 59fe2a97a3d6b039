"""The MAC array's Verilog against plain arithmetic."""

import shutil
from pathlib import Path

import pytest

from kpugen.flows.generation import build_rtl
from kpugen.hw import load_design
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import NATIVE_YOSYS


def column_of(words):
    design = load_design("mac", "cols=1", "rows=1", "activations=int8", "output_bits=32", *words.split())
    formats = {"INT4": design.has_int4, "MXFP4": design.has_mxfp4, "MXFP8": design.has_mxfp8}
    return design, build_rtl(design), [name for name, is_built in formats.items() if is_built]


def weights(proof, words):
    design, rtl, formats = column_of(words)
    sizes = {
        "ROWS": design.rows,
        "BITS": 8 if design.has_mxfp8 else design.activation_bits,
        "DOT_BITS": design.dot_bits,
        "MULTIPLE_BITS": next(port.width for port in rtl.modules[0].ports if port.name == "multiples"),
    }
    modules = [f"INPUTS=mac_inputs{design.rows}", f"DOT=mac_dot{design.rows}"]
    return proof(rtl, "weights", sizes, (*formats, *modules), steps=1, is_arithmetic=True)


def exponents(proof):
    return proof(column_of("")[1], "exponents", steps=1)


def column(proof, words, tiles, scale_bits):
    design, rtl, formats = column_of(words)
    sizes = {"ROWS": design.rows, "TILES": tiles, "LATENCY": design.latency, "SCALE_BITS": scale_bits}
    defines = (*formats, *["WIDE"] * design.wide_weights)
    return proof(rtl, "column", sizes, defines, steps=1 + tiles + design.latency, is_arithmetic=True)


@pytest.mark.parametrize("words", ["", "weights=int4", "weights=mxfp4", "activations=mxfp8", "arithmetic=plain"])
def test_every_code_and_zero_point_times_every_activation(proof, words):
    weights(proof, words).check()


def test_an_mx_scale_and_a_terms_size(proof):
    exponents(proof).check()


@pytest.mark.parametrize(
    ("words", "tiles", "scale_bits"),
    [
        ("weights=int4", 1, 2),
        ("weights=mxfp4", 1, 1),
        pytest.param("weights=mxfp4 rows=2", 1, 1, marks=pytest.mark.slow),
        ("weights=int4 wide_weights=true", 2, 1),
    ],
)
def test_a_column_is_plain_multiplication(proof, words, tiles, scale_bits):
    column(proof, words, tiles, scale_bits).check()


def test_wrong_arithmetic_is_refuted(proof):
    assert not weights(proof, "").with_fault("mac_dot1", "32'h8080f000", "32'h8000f000").holds()
    assert not exponents(proof).with_fault("mac_dequantizer", "scale[7:0] : 8'd0", "scale[8:1] : 8'd0").holds()
    scaling = column(proof, "weights=int4", 1, 2)
    assert not scaling.with_fault("mac_dequantizer", "{scale[0]}", "{~scale[0]}").holds()


@pytest.mark.parametrize(("row", "verdict"), [("scaled_once7", "are equivalent"), ("1'd0", "NOT")])
def test_every_scale_times_every_dot_product(tmp_path, row, verdict):
    """Multipliers this wide defeat SAT, so ABC tries all 2^28 pairs."""
    yosys = NATIVE_YOSYS.get()
    write_sources(column_of("")[1], tmp_path)
    shutil.copy(Path(__file__).with_name("scaling.sv"), tmp_path)
    source = tmp_path / "mac_dequantizer.v"
    source.write_text(source.read_text().replace("{scaled_once7}", f"{{{row}}}"))
    for top in ("actual", "expected"):
        script = f"read_verilog -sv scaling.sv {source.name}; synth -flatten -noabc -top {top}; aigmap"
        yosys.run(["-q", "-p", f"{script}; write_aiger {top}.aig"], tmp_path)
    command = [yosys.path.with_name("yosys-abc"), "-c", "&cec -t actual.aig expected.aig"]
    assert verdict in run_tool("ABC", command, tmp_path)
