"""A design's AXI channels, and the sizes of a chip's bursts."""

from collections.abc import Iterator
from dataclasses import dataclass

from .core.build import READS_IN_FLIGHT
from .core.chip import ChipParams
from .core.registers import REGISTER_ADDRESS_BITS, REGISTER_BITS
from .formats.blocks import ceil_div
from .params import UnitParams
from .streams import Field, Stream

PAGE_BITS = 12  # no burst may cross a 4 KB boundary
# Only the memory itself may respond to a write that is not bufferable, so results are there before `irq` rises.
INCREMENTING, NORMAL_NON_BUFFERABLE, NON_SECURE_DATA = 0b01, 0b0010, 0b010
# Reads are counted in beats, and writes in bursts.
MOST_OPEN_READS, MOST_OPEN_WRITES = READS_IN_FLIGHT + 1, 127


@dataclass(frozen=True)
class Gathering:
    """A burst ends at `longest` beats, or when no next beat has come for over `patience` cycles."""

    longest: int
    patience: int


# The chip waits for reads and not for writes, so writes can afford more patience.
READ_GATHERING, WRITE_GATHERING = Gathering(16, 1), Gathering(8, 3)
WAITING_BURSTS, WAITING_WRITE_BEATS = 2, 2 * WRITE_GATHERING.longest
# So many requests of a pipelined chip can wait for the manager.
WAITING_REQUESTS = 2


class Channel(Stream):
    """AXI joins a channel's name to its signals' with nothing between: `m_axi_ar` has `m_axi_arvalid`."""

    separator = ""


def top_streams(design: UnitParams) -> tuple[Stream, ...]:
    """The streams of the top module."""
    if isinstance(design, ChipParams) and design.bus == "axi":
        return (*control_channels(), *memory_channels(design.port_bytes, design.port_address_bits))
    return tuple(packed(stream) if stream.bus == "axi" else stream for stream in design.streams)


def data_offsets(stream: Stream) -> dict[str, int]:
    """The bit of `tdata` at which each field starts, always a byte's first. `last` is not there: it is `tlast`."""
    offsets, end = {}, 0
    for field in stream.fields:
        if field.name != "last":
            offsets[field.name], end = end, end + 8 * ceil_div(field.width, 8)
    return offsets


def packed(stream: Stream) -> Channel:
    """A unit's stream as AXI4-Stream."""
    offsets = data_offsets(stream)
    end = max(offsets[field.name] + field.width for field in stream.fields if field.name in offsets)
    last = (field for field in stream.fields if field.name not in offsets)
    role = "s" if stream.direction == "in" else "m"
    return Channel(f"{role}_axis_{stream.name}_t", stream.direction, (Field("data", 8 * ceil_div(end, 8), ""), *last))


def memory_channels(port_bytes: int, address_bits: int) -> Iterator[Channel]:
    identity, response = Field("id", 1, "not read"), Field("resp", 2, "SLVERR or DECERR ends the run")
    for name, gathering in (("aw", WRITE_GATHERING), ("ar", READ_GATHERING)):
        fields = (
            Field("id", 1, "always 0"),
            Field("addr", address_bits, f"a multiple of {port_bytes}"),
            Field("len", 8, f"up to {gathering.longest} beats, within 4 KB"),
            Field("size", 3, "always the whole width"),
            Field("burst", 2, "always INCR"),
            Field("lock", 1, "always 0"),
            Field("cache", 4, "always normal, and neither bufferable nor cacheable"),
            Field("prot", 3, "always unprivileged, non-secure data"),
        )
        yield Channel(f"m_axi_{name}", "out", fields)
    data, strobes = Field("data", 8 * port_bytes, ""), Field("strb", port_bytes, "")
    yield Channel("m_axi_w", "out", (data, strobes, Field("last", 1, "")))
    yield Channel("m_axi_b", "in", (identity, response))
    yield Channel("m_axi_r", "in", (identity, data, response, Field("last", 1, "not read")))


def control_channels() -> Iterator[Channel]:
    address = Field("addr", REGISTER_ADDRESS_BITS, "a register's offset"), Field("prot", 3, "not read")
    data, response = Field("data", REGISTER_BITS, ""), Field("resp", 2, "always OKAY")
    yield Channel("s_axil_aw", "in", address)
    yield Channel("s_axil_ar", "in", address)
    yield Channel("s_axil_w", "in", (data, Field("strb", REGISTER_BITS // 8, "")))
    yield Channel("s_axil_b", "out", (response,))
    yield Channel("s_axil_r", "out", (data, response))
