"""A unit and a chip, each built from three macro sizes and nothing else."""

from kpugen.flows import verify
from kpugen.flows.generation.datasheet import markdown_table

from .pages import progress, publish

MACROS = {"kda": "16x128,64x64,256x32", "nano-lite": "16x64:bytes,64x32,512x64"}


def run() -> bool:
    results = {name: verify(name, macros=sizes, progress=progress) for name, sizes in MACROS.items()}
    rows = (
        (
            f"`{name}`",
            f"`{MACROS[name]}`",
            f"{tiling.macro_bits:,}",
            f"{tiling.wasted_bits:,} ({tiling.wasted_bits / tiling.macro_bits:.0%})",
            f"{tiling.bits_in_gates:,}",
            f"{sum(case.passed for case in result.cases)} of {result.tests}",
        )
        for name, result in results.items()
        if (tiling := result.tiling)
    )
    header = ("design", "macros", "bits in macros", "wasted", "bits in flip-flops", "cases passed")
    publish("tiling", markdown_table(header, rows), "docs/memories.md")
    return all(result.passed for result in results.values())
