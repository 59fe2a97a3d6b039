"""A chip's program and memory plan, which need no weights and no EDA tool."""

from dataclasses import dataclass
from pathlib import Path

from ...compiler.images.image import Region
from ...compiler.printing import PASSES, listing
from ...compiler.units import limits_of
from ...hw.core.build import Build
from ...hw.core.chip import ChipParams
from ...hw.core.instructions import ROW, Vector
from ...hw.designs import DesignSource
from ...hw.formats.blocks import ceil_div
from ...inputs.errors import InputError
from ...toolchain.files import write_files
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_seed, load_chip, output_files
from ..chips.model_files import design_inputs
from ..chips.run_plans import FilePath, Prompts, Target, several
from .layer_costs import weight_bytes

_REBUILD = (
    "This design file is from a release with another core. A chip and its images are one build, so the Verilog that "
    "came with the file will refuse this image; run `kpugen generate` on the file again."
)


@dataclass(frozen=True, kw_only=True)
class CompileResult:
    """`streams` says that the program lies in memory, where the chip can be given another.

    `fetch_instructions` are all those that are not the vector engine's. `regions` are the fixed parts of a
    checkpoint's image; the host's arena follows them. `limits` are those of any model that the chip runs. Weight bytes
    count padding, and matrices on the chip. `printed` has the text of each pass that was asked for.
    """

    design: ChipParams
    streams: bool
    vector_instructions: int
    fetch_instructions: int
    weight_bytes_per_token: int
    cache_bytes_per_position: int
    state_bytes: int = 0
    regions: tuple[Region, ...]
    limits: dict[str, int]
    files: tuple[Path, ...]
    printed: dict[str, str]
    notes: tuple[str, ...] = ()


def compile_model(
    design: DesignSource,
    *,
    checkpoint: FilePath | None = None,
    listing_file: FilePath | None = None,
    image_file: FilePath | None = None,
    tokens: Prompts | None = None,
    generate: int = 0,
    seed: int = 0,
    after: tuple[str, ...] = (),
    progress: Progress = quiet,
) -> CompileResult:
    """Compiles the design's model, or another `checkpoint` for the same chip.

    `image_file` gets the memory that the chip starts from, with `tokens` and `generate` as `run` takes them.
    `after` names the passes whose results are wanted as text: graph, place, tile, schedule, allocate or emit.
    """
    params, seed, prompts = (
        load_chip(design, "is compiled for"),
        check_seed(seed),
        None if tokens is None else several(tokens),
    )
    for name in after:
        check_choice("pass", name, PASSES)
    if image_file is None and (tokens is not None or generate):
        raise InputError("tokens go into an image; add --write-image FILE, or leave them out")
    inputs = design, *(prompts or ()), *design_inputs(params, checkpoint)
    files = output_files({"the listing": listing_file, "the image": image_file}, inputs)
    progress("compiling the model for the chip")
    target, contents = Target(params, checkpoint), dict[Path, str | bytes]()
    loaded = (
        None
        if image_file is None
        else target.load(None, target.given_requests(None, prompts, generate), generate, seed)
    )
    compiled = target.compiled
    if loaded:
        progress("writing the image")
        contents[files["the image"]] = target.image_bytes(loaded)
    if listing_file is not None:
        contents[files["the listing"]] = listing(compiled)
    for file, content in contents.items():
        write_files(file.parent, {file.name: content})
    vectors, is_loadable = sum(isinstance(each, Vector) for each in compiled.program), not compiled.build.rom
    return CompileResult(
        design=params,
        streams=is_loadable,
        vector_instructions=vectors,
        fetch_instructions=len(compiled.program) - vectors,
        weight_bytes_per_token=weight_bytes(compiled).total(),
        cache_bytes_per_position=sum(compiled.placement.cache_widths),
        state_bytes=compiled.placement.state_bytes,
        regions=compiled.image.regions,
        limits=_limits(compiled.build, params) if is_loadable else {},
        files=tuple(contents),
        printed={name: listing(compiled, name) for name in after},
        notes=(_REBUILD,) if loaded and is_loadable and params.is_from_first_release else (),
    )


def _limits(build: Build, design: ChipParams) -> dict[str, int]:
    entry_rows = build.window_lines // ceil_div(design.cache_window, ROW)
    return limits_of(build) | {"rows in a layer's cache entry": entry_rows}
