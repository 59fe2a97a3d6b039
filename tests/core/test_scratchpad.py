import pytest

from kpugen.hw.core.scratchpad import Access
from kpugen.rtl_gen.core.scratchpad import Scratchpad
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.scratchpad import ScratchpadTraffic


@pytest.mark.parametrize(
    ("rows", "banks", "order", "ports", "bypasses"),
    [
        (70, 4, "wrrrwrwr", 2, False),
        (70, 2, "wrwr", 2, True),
        (70, 4, "wrrwrw", 1, False),
        pytest.param(9, 1, "wrrwr", 2, False, marks=pytest.mark.slow),
        pytest.param(32, 2, "wr", 1, False, marks=pytest.mark.slow),
    ],
)
def test_each_port_of_a_bank_serves_the_first_that_asks(rows, banks, order, ports, bypasses):
    accesses = [Access.READ if letter == "r" else Access.WRITE for letter in order]
    sizes = {"rows": rows, "banks": banks, "accesses": accesses, "ports": ports, "bypasses": bypasses}
    script = ScratchpadTraffic("random", cycles=150, **sizes)
    (result,) = run_scripts(Scratchpad(address_bits=8, **sizes), [script], simulator="icarus")
    assert not failures([result])
    assert result.beats_checked > 50
