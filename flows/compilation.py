"""A chip's programs and memory plan, which need no weights and no EDA tool."""

from dataclasses import dataclass
from pathlib import Path

from ..compiler.listing import listing
from ..compiler.memory_plan import Region
from ..compiler.streaming_compiler import limits_of
from ..compiler.streaming_layout import StreamingLayout
from ..compiler.tiled_layout import TiledLayout
from ..hw.core.chip import ChipParams
from ..hw.core.streaming import StreamingMachine
from ..hw.designs import DesignSource
from ..inputs.errors import InputError
from ..toolchain.files import write_files
from ..toolchain.progress import Progress, quiet
from .checks import check_seed, load_chip, output_file
from .model_files import model_files
from .run_plans import Target
from .workloads import FilePath, Tokens, open_job


@dataclass(frozen=True, kw_only=True)
class CompileResult:
    """`regions` are the fixed parts of a checkpoint's image; a run's tokens, outputs and cache follow them.

    `limits` are those of any model that a streaming chip runs. Weight bytes count padding, and matrices that are kept.
    """

    design: ChipParams
    streams: bool
    vector_instructions: int
    fetch_instructions: int
    weight_bytes_per_token: int
    cache_bytes_per_position: int
    regions: tuple[Region, ...]
    limits: dict[str, int]
    files: tuple[Path, ...]


def compile_model(
    design: DesignSource,
    *,
    checkpoint: FilePath | None = None,
    listing_file: FilePath | None = None,
    image_file: FilePath | None = None,
    tokens: Tokens | None = None,
    generate: int = 0,
    seed: int = 0,
    progress: Progress = quiet,
) -> CompileResult:
    """Compiles the design's model, or another `checkpoint` for the same streaming chip.

    `image_file` gets the memory that the chip starts from, with `tokens` and `generate` as `run` takes them.
    """
    params, seed = load_chip(design, "is compiled for"), check_seed(seed)
    if image_file is None and (tokens is not None or generate):
        raise InputError("tokens go into an image; add --write-image FILE, or leave them out")
    inputs = design, tokens, *model_files(params.model), *(model_files(checkpoint) if checkpoint else ())
    listed, imaged = (None if each is None else output_file(Path(each), *inputs) for each in (listing_file, image_file))
    if listed and listed == imaged:
        raise InputError(f"the listing and the image would both be {listed}; give two names")
    progress("compiling")
    target = Target(params, checkpoint)
    job = open_job(target.layout, None, tokens, generate, seed, target.model) if imaged else None
    compiled = target.compiled
    layout, machine, contents = compiled.layout, compiled.machine, dict[Path, str | bytes]()
    if imaged and job:
        progress("writing the image")
        contents[imaged] = job.image or layout.write_image(job.workload)
    if listed:
        contents[listed] = listing(compiled)
    for file, content in contents.items():
        write_files(file.parent, {file.name: content})
    return CompileResult(
        design=params,
        streams=machine.streams,
        vector_instructions=len(machine.vector_program),
        fetch_instructions=len(machine.fetch_program),
        weight_bytes_per_token=sum(layout.matrix_bytes(step.product) for step in compiled.steps if step.product),
        cache_bytes_per_position=layout.sizes.entry_bytes if isinstance(layout, StreamingLayout) else 0,
        regions=tuple(each for each in layout.memory.regions.values() if each.bytes)
        if isinstance(layout, TiledLayout)
        else (),
        limits=limits_of(machine) if isinstance(machine, StreamingMachine) else {},
        files=tuple(contents),
    )
