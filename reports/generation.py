"""A generated folder, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import GenerateResult
from ..inputs.messages import counted
from .tiling import tiling_parts
from .wording import command_words


def generate_parts(result: GenerateResult) -> Iterator[RenderableType]:
    yield command_words(result.design)
    yield f"Wrote {counted(len(result.sources), 'Verilog module')} to {result.folder}"
    file_list = result.files[-1].relative_to(result.folder)
    yield f"The top is {result.top}. Sources are listed in {file_list}; the data sheet is {result.top}.md."
    yield from tiling_parts(result.tiling)
    if result.bench:
        yield f"To check it there: iverilog -g2012 -o bench -f {result.bench.name} && vvp bench"
