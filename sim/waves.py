"""What a trace needs beyond the simulator's own: the case that is running, and a format."""

import re
from dataclasses import replace
from pathlib import Path

from ..hw.rtl import Rtl
from ..toolchain import fetch
from ..toolchain.programs import Program

CASE_SIGNAL, CASE_NAME_BYTES = "bench_case", 32


def is_fst(waves: Path | None) -> bool:
    return waves is not None and waves.suffix.lower() == ".fst"


def with_case_signal(rtl: Rtl) -> Rtl:
    """The top gets a register that the bench fills with the name of each case, as ASCII."""
    declaration = (
        "\n/* verilator lint_off UNUSEDSIGNAL */ /* verilator lint_off PROCASSINIT */\n"
        f"  reg [{8 * CASE_NAME_BYTES - 1}:0] {CASE_SIGNAL} /* verilator public_flat_rw */ = 0;\n"
    )
    up_to_the_end = rf"^\s*module\s+{rtl.top.name}\b.*?(?=^\s*endmodule\b)"
    verilog = re.sub(up_to_the_end, lambda found: found[0] + declaration, rtl.top.verilog, count=1, flags=re.S | re.M)
    return replace(rtl, modules=(*rtl.modules[:-1], replace(rtl.top, verilog=verilog)))


def fst_options(verilator: Program) -> list[str]:
    """The fetched Verilator comes without the compressors that FST needs, so they are fetched when first wanted."""
    if not verilator.env:
        return ["--trace-fst"]
    prefix = fetch.install_once("fst-compressors", lambda folder: fetch.fetch_conda(("lz4-c", "zlib"), folder))
    return ["--trace-fst", "-CFLAGS", f"-I{prefix}/include", "-LDFLAGS", f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib"]
