"""A compiled model, and a written checkpoint, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import CheckpointResult, CompileResult
from .tables import table


def compile_parts(result: CompileResult) -> Iterator[RenderableType]:
    place = "stream from memory" if result.streams else "are in ROM"
    yield str(result.design)
    counts = f"{result.vector_instructions:,} vector and {result.fetch_instructions:,} fetch instructions"
    yield f"The programs {place}: {counts}."
    if result.regions:
        rows = ((region.name, f"{region.address:,}", f"{region.bytes:,}") for region in result.regions)
        yield table(("region of memory", "address", "bytes"), rows, numbers=(1, 2))
    yield f"A token uses {result.weight_bytes_per_token:,} bytes of matrices."
    if result.streams:
        yield f"Each position adds {result.cache_bytes_per_position:,} bytes to the cache."
        rows = ((name, f"{limit:,}") for name, limit in result.limits.items())
        yield table(("the chip runs any model with", "at most"), rows, numbers=(1,))
    yield from (f"Wrote {file}" for file in result.files)


def checkpoint_parts(result: CheckpointResult) -> Iterator[RenderableType]:
    yield f"Wrote a checkpoint with {result.parameters:,} seeded parameters to {result.folder}"
