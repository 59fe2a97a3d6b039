"""A compiled model, and a written checkpoint, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import CheckpointResult, CompileResult
from .figures import scaled
from .tables import table
from .wording import command_words


def compile_parts(result: CompileResult) -> Iterator[RenderableType]:
    for name, text in result.printed.items():
        yield f"After {name}:\n{text}"
    yield command_words(result.design)
    count, place = result.vector_instructions + result.fetch_instructions, "memory" if result.streams else "logic"
    yield f"The program lies in {place}, and has {count:,} instructions."
    if result.regions:
        rows = ((region.name, f"{region.address:,}", f"{region.bytes:,}") for region in result.regions)
        yield table(("region of memory", "address", "bytes"), rows, numbers=(1, 2))
    yield f"A token uses {scaled(result.weight_bytes_per_token, 'B')} of matrices."
    yield f"A sequence has {scaled(result.state_bytes, 'B')} of state."
    yield f"Each position adds {scaled(result.cache_bytes_per_position, 'B')} to its cache."
    if result.limits:
        rows = ((name, f"{limit:,}") for name, limit in result.limits.items())
        yield table(("the chip runs any model with", "at most"), rows, numbers=(1,))
    yield from (f"Wrote {file}" for file in result.files)
    yield from result.notes


def checkpoint_parts(result: CheckpointResult) -> Iterator[RenderableType]:
    yield f"Wrote a checkpoint with {result.parameters:,} seeded parameters to {result.folder}"
