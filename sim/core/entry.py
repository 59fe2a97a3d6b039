"""Where cocotb enters a block's bench. It runs inside the simulator, on the scripts in its working folder."""

import json
import pickle
from functools import reduce
from operator import getitem
from pathlib import Path
from random import Random
from typing import Any

import cocotb

from ..drivers import record_result
from .benches import SCRIPTS_FILE, Bench

PLAN = json.loads(Path("plan.json").read_text())
MEMBERS, SCRIPTS = pickle.loads(Path(SCRIPTS_FILE).read_bytes())


@cocotb.test()
@cocotb.parametrize(index=range(len(SCRIPTS)))
async def run_script(dut: Any, index: int) -> None:
    script = SCRIPTS[index]
    bench = Bench(dut, MEMBERS, Random(f"{PLAN['seed']} {script.name}"), PLAN["period_ps"])
    for path in PLAN["scrambled"]:
        register = reduce(getitem, path, dut)
        register.value = bench.random.getrandbits(len(register))
    await bench.reset()
    await record_result(script.name, script.run(bench), lambda: (bench.cycle, bench.moves))
