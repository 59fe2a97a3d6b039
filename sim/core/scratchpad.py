"""The scratchpad's bench."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.core.instructions import ROW
from ...hw.core.scratchpad import Access
from .benches import Bench, Part, Script, expect_equal


@dataclass
class ScratchpadTraffic(Script):
    """Fills every row, and then has all ports ask at random. Each grant and each row that is read is checked."""

    name: str
    rows: int
    banks: int
    accesses: Sequence[Access]
    ports: int
    cycles: int
    bypasses: bool = False

    async def run(self, bench: Bench) -> None:
        clients = _Clients(bench, self)
        for _ in range(self.rows + self.cycles):
            await bench.step([clients])


class _Clients(Part):
    def __init__(self, bench: Bench, script: ScratchpadTraffic) -> None:
        self.bench, self.script = bench, script
        self.contents = np.zeros((script.rows, ROW), np.int64)
        self.reads: dict[int, int] = {}
        self.writes: dict[int, dict] = {}
        self.answers: dict[int, np.ndarray] = {}

    def drive(self) -> None:
        bench, script, random = self.bench, self.script, self.bench.random
        is_filling = bench.cycle < script.rows
        # With a few rows to choose from, ports often want the same one.
        rows = random.sample(range(script.rows), 5)
        self.reads, self.writes = {}, {}
        for port in range(script.accesses.count(Access.READ)):
            address, is_asking = random.choice(rows), not is_filling and bench.happens(0.6)
            bench[f"reads.{port}.valid"].set(is_asking)
            bench[f"reads.{port}.address"].set(address)
            self.reads |= {port: address} if is_asking else {}
        for port in range(script.accesses.count(Access.WRITE)):
            payload = {
                "address": bench.cycle if is_filling else random.choice(rows),
                "strobes": (1 << ROW) - 1 if is_filling else random.getrandbits(ROW),
                "data": [random.getrandbits(32) for _ in range(ROW)],
            }
            is_asking = is_filling or bench.happens(0.4)
            bench[f"writes.{port}.valid"].set(is_asking)
            bench[f"writes.{port}.payload"].set(payload)
            self.writes |= {port: payload} if is_asking else {}

    def sample(self) -> bool:
        bench = self.bench
        for port, row in self.answers.items():
            expect_equal(f"reads.{port}.data", bench[f"reads.{port}.data"].get(), row)
        self.answers, granted = {}, self._granted()
        # A view of the contents shows this cycle's writes too.
        rows = self.contents if self.script.bypasses else self.contents.copy()
        for port, address in self.reads.items():
            is_granted = (Access.READ, port) in granted
            expect_equal(f"reads.{port}.ready", bench[f"reads.{port}.ready"].bits(), is_granted)
            self.answers |= {port: rows[address]} if is_granted else {}
        for port, payload in self.writes.items():
            is_granted = (Access.WRITE, port) in granted
            expect_equal(f"writes.{port}.ready", bench[f"writes.{port}.ready"].bits(), is_granted)
            marked = payload["strobes"] >> np.arange(ROW) & is_granted == 1
            np.copyto(self.contents[payload["address"]], payload["data"], where=marked)
        return bool(self.answers)

    def _granted(self) -> set[tuple[Access, int]]:
        script, granted, uses = self.script, set(), {}
        asked = {Access.READ: self.reads, Access.WRITE: {port: each["address"] for port, each in self.writes.items()}}
        for at, access in enumerate(script.accesses):
            port = script.accesses[:at].count(access)
            if (address := asked[access].get(port)) is not None:
                macro_port = address % script.banks, script.ports == 2 and access
                use = access, address if access == Access.READ else port
                granted |= {(access, port)} if uses.setdefault(macro_port, use) == use else set()
        return granted
