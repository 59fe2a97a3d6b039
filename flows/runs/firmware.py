"""Runs a host's C code on a simulated chip."""

from pathlib import Path

from ...hw.designs import DesignSource
from ...inputs.errors import InputError
from ...sim.chip.firmware import compile_firmware, simulate_firmware
from ...sim.chip.memory import MEMORY_TIMINGS, MemoryName
from ...toolchain.cache import scratch_folder
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_seed, load_chip
from ..chips.run_plans import FilePath, Target
from ..generation import chip_rtl, host_files

SPARE_BYTES = 1 << 27


def run_firmware(
    design: DesignSource,
    source: FilePath,
    *arguments: str,
    memory: MemoryName = "timed",
    seed: int = 0,
    progress: Progress = quiet,
) -> str:
    """Calls the function `firmware` of a C file, with an AXI chip's RTL behind its registers. Returns what it printed.

    The file may include the header and the driver of the top `kpu`. It finds the design's image in memory, and
    `SPARE_BYTES` of noise after that. If it returns other than 0, this raises a `ToolError`.
    """
    params, seed = load_chip(design, "runs firmware"), check_seed(seed)
    check_choice("memory", memory, MEMORY_TIMINGS)
    if params.bus != "axi":
        raise InputError("firmware needs the registers of a chip on AXI; add bus=axi")
    if not Path(source).is_file():
        raise InputError(f"there is no file {source}; give a C file that defines `firmware`")
    target = Target(params)
    with scratch_folder() as folder:
        library = compile_firmware(Path(source), host_files(target.compiled, "kpu"), folder)
        image = target.image_bytes(target.load(None, (), 0, seed))
        rtl = chip_rtl(target.compiled, progress=progress, arithmetic="plain")
        timing = MEMORY_TIMINGS[memory]
        return simulate_firmware(
            rtl, library, image, arguments, spare_bytes=SPARE_BYTES, timing=timing, seed=seed, progress=progress
        )
