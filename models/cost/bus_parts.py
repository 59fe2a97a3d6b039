"""What AXI adds to a chip. It follows `rtl_gen/axi`."""

from ...hw.axi import MOST_OPEN_READS, READ_GATHERING, WAITING_BURSTS, WAITING_WRITE_BEATS, WRITE_GATHERING
from ...hw.core.machine import Machine
from ...hw.core.registers import COUNTER_BITS, COUNTERS, REGISTER_BITS
from ...hw.formats.blocks import ceil_log2
from .gates import Gates, Parts, logic, queue


def bus_parts(machine: Machine) -> Parts:
    params, address, counted = machine.params, machine.params.port_address_bits, COUNTER_BITS * len(COUNTERS)
    if params.bus != "axi":
        return
    for gathering in (READ_GATHERING, WRITE_GATHERING):
        yield logic("burst_gatherer", 1, Gates(flip_flops=address, carries=1.5 * address))
        yield from queue("bursts", address + ceil_log2(gathering.longest), WAITING_BURSTS)
    yield from queue("write data", params.port_bits + params.port_bytes, WAITING_WRITE_BEATS, in_macro=True)
    if machine.streams:
        yield from queue("read data", params.port_bits, MOST_OPEN_READS, in_macro=True)
    readable = counted + address + REGISTER_BITS
    yield logic("control", 1, Gates(flip_flops=readable + REGISTER_BITS, selects=readable, carries=counted / 2))
