"""What AXI adds to a chip. It follows `rtl_gen/axi`."""

from ....hw.axi import READ_GATHERING, WAITING_BURSTS, WAITING_REQUESTS, WAITING_WRITE_BEATS, WRITE_GATHERING
from ....hw.core.build import Build
from ....hw.core.latencies import is_pipelined
from ....hw.core.registers import COUNTER_BITS, COUNTERS, REGISTER_BITS
from ....hw.formats.blocks import ceil_log2
from ....hw.technology.cells import MACRO_MIN_DEPTH
from ..gates import Gates, Parts, logic, queue
from .pieces import records


def axi_parts(build: Build) -> Parts:
    address, counted = build.widths.wide, COUNTER_BITS * len(COUNTERS)
    if is_pipelined(build.pipeline):
        yield from queue("requests", 1 + address + 9 * build.port_bytes, WAITING_REQUESTS)
    for gathering in (READ_GATHERING, WRITE_GATHERING):
        yield logic("burst_gatherer", 1, Gates(flip_flops=address, carries=1.5 * address))
        yield from records("bursts", address + ceil_log2(gathering.longest), WAITING_BURSTS)
    yield from records("write lengths", ceil_log2(WRITE_GATHERING.longest), WAITING_BURSTS)
    yield from records("write data", 9 * build.port_bytes, WAITING_WRITE_BEATS)
    yield from queue("read data", 8 * build.port_bytes, MACRO_MIN_DEPTH, in_macro=True)
    readable = counted + address + REGISTER_BITS
    yield logic("host_registers", 1, Gates(flip_flops=readable + REGISTER_BITS, selects=readable, carries=counted / 2))
