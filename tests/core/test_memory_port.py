import pytest

from kpugen.rtl_gen.core.transfers.memory_port import MemoryPort
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.transfers.memory_port import PortTraffic


@pytest.mark.parametrize(
    ("port_bytes", "has_program", "pipelined", "in_flight"),
    [(16, True, False, 12), (16, True, True, 12), pytest.param(64, False, False, 80, marks=pytest.mark.slow)],
)
def test_clients_take_turns_by_priority_and_get_their_own_replies(port_bytes, has_program, pipelined, in_flight):
    sizes = {"port_bytes": port_bytes, "reads_in_flight": in_flight}
    port = MemoryPort(address_bits=36, has_program=has_program, pipelined=pipelined, **sizes)
    sizes["requests"] = 3 * in_flight
    scripts = [
        PortTraffic("full rate", latency=in_flight - 1 - pipelined, **sizes),
        PortTraffic("slow memory", latency=2 * in_flight, **sizes),
        PortTraffic("quick memory, with stalls", latency=1, chance=0.7, **sizes),
        PortTraffic("slow memory, with stalls", latency=3 * in_flight, chance=0.6, **sizes),
    ]
    assert not failures(run_scripts(port, scripts, simulator="icarus"))
