"""The bench of a table that has no register."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.tables import Table
from ...models.exact.arithmetic import look_up
from .benches import Bench, Script, expect_equal

# A coefficient's last bit changes the rounded result of only a few inputs in a hundred.
_INPUTS_PER_ROW = 128


@dataclass
class TableScript(Script):
    name: str
    table: Table

    async def run(self, bench: Bench) -> None:
        rows, bits = np.arange(len(self.table.rows)).repeat(_INPUTS_PER_ROW), self.table.offset_bits
        inputs, outputs = rows << bits | [bench.random.getrandbits(bits) for _ in rows], []
        for x in inputs:
            bench["x"].set(x)
            await bench.settle()
            outputs.append(bench["y"].get())
        expect_equal("y", outputs, look_up(self.table, inputs))
