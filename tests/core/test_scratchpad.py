import pytest

from kpugen.rtl_gen.core.scratchpad import Scratchpad
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.scratchpad import ScratchpadTraffic


@pytest.mark.parametrize(
    ("rows", "banks", "readers", "writers"),
    [(70, 4, 5, 3), (9, 1, 3, 2), pytest.param(32, 2, 1, 1, marks=pytest.mark.slow)],
)
def test_each_bank_serves_its_first_reader_and_writer(rows, banks, readers, writers):
    sizes = {"rows": rows, "banks": banks, "readers": readers, "writers": writers}
    script = ScratchpadTraffic("random", cycles=150, **sizes)
    (result,) = run_scripts(Scratchpad(address_bits=8, **sizes), [script], simulator="icarus")
    assert not failures([result])
    assert result.beats_checked > 50
