"""Compiles a model for a chip, pass by pass."""

from dataclasses import dataclass
from functools import cached_property

from ..hw.core.build import STEP_BITS, Build
from ..hw.core.encoding import encode
from ..hw.core.instructions import Instruction
from ..inputs.errors import InputError
from ..toolchain.garbage import collecting_seldom
from .graph import Graph
from .images.image import Image
from .layers.decoder import step_graph
from .limits import check_graph, check_network
from .passes.allocate import Allocation, allocate
from .passes.emit import Line, bind, emit
from .passes.place import Placement, place
from .passes.prefetch import prefetch
from .passes.schedule import Times, schedule
from .passes.synchronize import synchronize
from .program import Buffer, Command, Statement
from .tile.nodes import tile
from .units import least_ring, limits_of, memory_limits, unit_limits, units_for, with_memories, with_ring


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """A build, a program for it, and the result of each pass. `lines` say what each instruction of `program` is for."""

    build: Build
    image: Image
    graph: Graph
    placement: Placement
    tiled: list[Statement]
    scheduled: list[Statement]
    times: dict[Command, Times]
    allocation: Allocation
    addresses: dict[Buffer, int]
    lines: list[Line]
    program: tuple[Instruction, ...]

    @cached_property
    def program_bytes(self) -> bytes:
        """The program as it lies in memory, from address 0."""
        signature = self.build.signature.ljust(self.build.instruction_bytes, b"\0")
        return signature + b"".join(encode(each, self.build.widths) for each in self.program)


class _NoRoomError(InputError):
    pass


@collecting_seldom()
def compile_chip(image: Image, built: Build | None = None) -> Compiled:
    """Sizes a build for the image's model, or compiles that for one that was `built` for another."""
    check_network(image.network)
    check_graph(graph := step_graph(image.network, image.conventions), image)
    try:
        return _compile(graph, image, built, keeps=True)
    except _NoRoomError:
        return _compile(graph, image, built, keeps=False)


def _compile(graph: Graph, image: Image, built: Build | None, *, keeps: bool) -> Compiled:
    own = units_for(graph, image, has_spare=not built and image.params.program == "memory")
    needs = unit_limits(own)
    # Units that are too small are left aside, so that the rest of what the model needs can be named too.
    build = built if built and not _shortfalls(needs, built) else own
    placement = place(graph, image, build, keeps=keeps)
    image.begin(placement.state_bytes, sum(placement.cache_widths), placement.log_bytes)
    tiled = tile(graph, image, build, placement)
    ring = least_ring(tiled, image, build)
    build = build if built else with_ring(build, image, ring)
    ordered, times = schedule(tiled, build)
    scheduled = prefetch(ordered, build)
    allocation = allocate(scheduled, times, build)
    if not built:
        build = with_memories(build, image, placement, allocation)
    elif causes := _shortfalls(needs | memory_limits(allocation.sizes, ring), built):
        raise _NoRoomError(
            f"the model does not fit the chip for {image.params.model}: it needs {'; '.join(causes)}. "
            "Give it as model= to build a chip for it"
        )
    lines = emit(scheduled, build.widths.wide)
    if len(lines) >> STEP_BITS:
        raise InputError(f"the program has {len(lines):,} instructions, too many for a chip; give a smaller model")
    addresses = allocation.addresses | image.external_addresses(image.program_bytes(build, len(lines)))
    waits = synchronize(lines, addresses)
    program = tuple(bind(line, addresses, own) for line, own in zip(lines, waits, strict=True))
    return Compiled(
        build=image.with_program(build, program),
        image=image,
        graph=graph,
        placement=placement,
        tiled=tiled,
        scheduled=scheduled,
        times=times,
        allocation=allocation,
        addresses=addresses,
        lines=lines,
        program=program,
    )


def _shortfalls(needs: dict[str, int], built: Build) -> list[str]:
    limits = limits_of(built)
    return [f"{need:,} {name}, not {limits[name]:,}" for name, need in needs.items() if need > limits[name]]
