"""The self-checking bench that goes with generated Verilog."""

from ...hw.params import UnitParams
from ...hw.rtl import Rtl
from ...sim.cases import each_case
from ...sim.standalone import ChipRun, assertions, chip_bench, unit_bench
from ..chip_cases import good_run
from ..chips.run_plans import Target
from ..output_folders import MARK

MOST_BENCH_PARAMETERS = 1 << 24


def bench_files(design: UnitParams, chip: Target | None, rtl: Rtl, *, with_bench: bool) -> dict[str, str]:
    """The handshake assertions and, unless a chip's model is too large for vectors, the bench and its file list."""
    top, files = rtl.top, assertions(design, rtl.top, MARK)
    if not with_bench or (chip and chip.network.parameter_count > MOST_BENCH_PARAMETERS):
        return files
    if chip:
        run = good_run(chip, seed=0, positions=2, prompt=1)
        outcome = ChipRun(run.image, run.expected, run.answer, run.patience)
        files |= chip_bench(chip.design, top, outcome, MARK)
    else:
        files |= unit_bench(design, top, each_case(design, seed=0), MARK)
    sources = [*(name for name in files if name.endswith(".sv")), *rtl.files]
    return files | {f"{top.name}_bench.f": "".join(f"{line}\n" for line in (f"// {MARK}.", *sources))}
