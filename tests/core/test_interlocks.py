"""The check of the control's timing, on a trace that is worked out by hand."""

import numpy as np
import pytest

from kpugen.hw.core.instructions import MOST_UNFINISHED, Engine, Load, Op, Scalar, Space, Store
from kpugen.models.exact.core.sequencer import Issued
from kpugen.models.exact.core.storage import Values
from kpugen.sim.case import BenchError
from kpugen.sim.core.interlocks import check_timing, traced_signals

AFTER_THE_LOAD = tuple(0 if engine == Engine.LOAD else MOST_UNFINISHED for engine in Engine)
PROGRAM = (
    Load(space=Space.SCRATCH, record_bytes=4),
    Store(space=Space.SCRATCH, record_bytes=4, waits=AFTER_THE_LOAD),
    Scalar(op=Op.END, waits=(0,) * len(Engine)),
)
LOAD, STORE = Engine.LOAD.value, Engine.STORE.value
# The cycles in which each signal is high.
GOOD = {
    f"dispatched[{LOAD}]": [1],
    f"dispatched[{STORE}]": [2],
    "load_commands_valid": [2, 3],
    "load_commands_ready": [3],
    f"finished[{LOAD}]": [8],
    "store_commands_valid": [9],
    "store_commands_ready": range(20),
    f"finished[{STORE}]": [12],
    "ends": [13],
}


def check(build, changes, cycles=15):
    high = GOOD | changes
    trace = {each: np.isin(np.arange(cycles), high.get(str(each), [])) for each in traced_signals(build)}
    check_timing(build, [Issued(at, each, Values()) for at, each in enumerate(PROGRAM, start=1)], trace)


def test_a_right_trace_passes_wherever_it_is_cut_off(small_build):
    for cycles in range(1, 16):
        check(small_build(rom=PROGRAM), {}, cycles)


@pytest.mark.parametrize(
    ("changes", "failure"),
    [
        ({"store_commands_valid": [8]}, "step 2, for the store engine, was valid in cycle 8 of its run, expected 9"),
        ({"store_commands_valid": [10]}, "was valid in cycle 10"),
        ({"store_commands_valid": []}, "was valid in cycle 15"),
        ({f"finished[{LOAD}]": [1]}, "load engine, finished in cycle 1"),
        ({f"finished[{Engine.KDA.value}]": [5]}, "kda engine had more than the program's 0 commands"),
        ({"ends": [12]}, "ended in cycle 12"),
    ],
)
def test_a_command_may_be_neither_early_nor_late(small_build, changes, failure):
    with pytest.raises(BenchError, match=failure):
        check(small_build(), changes)


def test_only_a_program_in_memory_may_be_dispatched_late(small_build):
    late = {f"dispatched[{STORE}]": [5]}
    check(small_build(), late)
    with pytest.raises(BenchError, match="was dispatched in cycle 5"):
        check(small_build(rom=PROGRAM), late)
