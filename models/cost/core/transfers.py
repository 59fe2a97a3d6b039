"""The load engine, the store engine and the memory port."""

from ....hw.core.build import READS_IN_FLIGHT, Build, state_queue_words
from ....hw.core.instructions import ROW, Space
from ....hw.core.latencies import COMMANDS_AWAITED, LOAD_QUEUE_BEATS, is_pipelined
from ....hw.core.sizes import STEPS_AHEAD, STORE_QUEUE_DEPTH
from ....hw.core.state_words import state_word_bits
from ....hw.core.transfer_steps import piece_sizes
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.weights import CODE_BITS
from ..gates import Gates, Logic, Memory, Parts, carries, logic, queue, registers, selects, together
from .pieces import ahead, aligner, loops, masks, offsets


def _cutting(count_bits: int) -> Gates:
    """The counters that cut records into pieces."""
    return together(loops(count_bits + 1), Gates(flip_flops=count_bits, selects=3 * count_bits, carries=2 * count_bits))


def staging(build: Build, *, jobs: tuple[int, ...], steps: tuple[int, ...]) -> Parts:
    """A pipelined engine's registers, for jobs and steps of these widths."""
    for width in jobs * is_pipelined(build.pipeline):
        yield from queue("job", width, 1)
    for width in steps:
        yield from ahead(build, width)


def load_parts(build: Build) -> Parts:
    widths, port, low = build.widths, 8 * build.port_bytes, ceil_log2(build.port_bytes)
    sizes = piece_sizes(build.used_spaces, build.port_bytes, build.cache_passes, build.kda)
    longest = max(sizes.values())
    job = low + max(Space).bit_length() + 2 * widths.count + 1 + 2 * widths.address + widths.small
    yield from queue("loads awaited", job, COMMANDS_AWAITED - 1, in_macro=True)
    written = 8 * max((size for space, size in sizes.items() if space != Space.STATE), default=0)
    place = max(Space).bit_length() + widths.small + widths.address + widths.lane + 4
    steps = widths.wide - low + 4, place + 2 * longest.bit_length() + 2, place + written
    yield from staging(build, jobs=(job + widths.wide - low, job), steps=steps)
    yield from queue("loaded beats", port, LOAD_QUEUE_BEATS, in_macro=True)
    if build.kda and Space.STATE in sizes:
        depth = state_queue_words(build.port_bytes, sizes[Space.STATE])
        yield from queue("loaded state", state_word_bits(build.kda), depth, in_macro=True, ports=build.memory_ports)
    yield logic("record_walker", 2, _cutting(widths.count), offsets(widths.count + 1), registers(low))
    part = 8 * sizes.get(Space.SCRATCH, 0)
    row = part * (1 + 1.5 * (part < 8 * build.word_bytes(Space.SCRATCH))) + 2 * ROW * CODE_BITS * (
        Space.NIBBLES in sizes
    )
    yield logic(
        "load_engine",
        1,
        aligner(build.port_bytes, longest, build.port_bytes + longest - 1),
        masks(8 * longest),
        selects(port + row),
        offsets(widths.wide - low + 2 * widths.address + 2 * ceil_log2(READS_IN_FLIGHT)),
        carries(widths.wide + widths.count + 3 * widths.address),
    )


def store_parts(build: Build, *, posted_writes: bool) -> Parts:
    widths, port, low = build.widths, 8 * build.port_bytes, ceil_log2(build.port_bytes)
    spaces = (Space.SCRATCH, Space.SCALAR, *({Space.CACHE, Space.STATE} & {*build.used_spaces}))
    sizes = piece_sizes(spaces, build.port_bytes, build.cache_passes, build.kda)
    yield from queue("stored beats", widths.wide + low + 1 + port + 1 + posted_writes, STORE_QUEUE_DEPTH, in_macro=True)
    if build.kda and Space.STATE in sizes:
        yield Memory("stored state", STORE_QUEUE_DEPTH, state_word_bits(build.kda))
    passed = widths.wide - low + widths.word + max(Space).bit_length() + widths.address
    yield from staging(build, jobs=(passed + low + 2 * widths.count + widths.address,), steps=(passed + 4 * low + 4,))
    from_row = 8 * max(size for space, size in sizes.items() if space != Space.STATE)
    yield _packer(build.port_bytes, max(sizes.values()))
    # The other sources share the longest one's bits, and a row is cut into parts.
    choosing = sum(sizes.values()) - max(sizes.values()) + build.word_bytes(Space.SCRATCH) - sizes[Space.SCRATCH]
    yield logic(
        "store_engine",
        1,
        _cutting(widths.count),
        offsets(widths.wide - low + widths.address + 3 * ceil_log2(STORE_QUEUE_DEPTH)),
        Gates(widths.word + 5 * low, 8 * choosing + 2 * build.port_bytes, widths.wide + widths.count),
        masks(port),
        registers((from_row + widths.wide + 3 * low) * is_pipelined(build.pipeline)),
    )


def _packer(port_bytes: int, piece_bytes: int) -> Logic:
    def rotating(live: int) -> int:
        """The multiplexers, in bytes, that choose a beat from `live` bytes and rotate it into place."""
        stages = (min(port_bytes, live + (1 << bit) - 1) for bit in range(ceil_log2(port_bytes)))
        return max(0, live - port_bytes) + sum(stages) + port_bytes if live > 0 else 0

    moved = rotating(piece_bytes) + rotating(piece_bytes - port_bytes)
    return logic("packer", 1, Gates(flip_flops=8 * port_bytes, selects=8 * moved))


def port_parts(build: Build) -> Parts:
    readers = 2 if build.rom else 3
    depth = READS_IN_FLIGHT - 1 - STEPS_AHEAD * is_pipelined(build.pipeline)
    yield from queue("owners of reads", ceil_log2(readers), depth, in_macro=True)
    yield from ahead(build, ceil_log2(readers))
    yield logic("memory_port", 1, Gates(readers + 1, readers * build.widths.wide), masks(9 * build.port_bytes))
