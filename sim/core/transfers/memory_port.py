"""The memory port's bench."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from ...case import BenchError
from ..benches import Bench, Part, Script, expect_equal
from ..parts import Receiver, Sender
from .memory import Replies

_ADDRESS_BITS = 36


@dataclass
class PortTraffic(Script):
    """Every client makes `requests`. Each reply must reach its own client, and each turn go to the right one."""

    name: str
    port_bytes: int
    reads_in_flight: int
    requests: int
    latency: int
    chance: float = 1

    async def run(self, bench: Bench) -> None:
        random, size = bench.random, self.port_bytes
        names = [name for name in ("program_reads", "load_reads", "writes", "weight_reads") if f"{name}.valid" in bench]
        addresses = iter(random.sample(range(0, 1 << _ADDRESS_BITS, size), len(names) * self.requests))
        parts: list[Part] = []
        senders, asked, answered = {}, {}, {}
        for name in names:
            payloads = asked[name] = [next(addresses) for _ in range(self.requests)]
            if name == "writes":
                payloads = [
                    {"address": at, "strobes": random.getrandbits(size), "data": random.getrandbits(8 * size)}
                    for at in payloads
                ]
            else:
                answered[name] = []
                parts.append(Receiver(bench, name.replace("reads", "beats"), answered[name].append, self.chance))
            senders[name] = Sender(bench, name, payloads, self.chance**3)
        memory = _Memory(bench, self, senders)
        await bench.run([memory, memory.requests, memory.replies, *senders.values(), *parts])
        for name, beats in answered.items():
            expect_equal(f"replies to {name}", list(map(str, beats)), [str(_content(at, size)) for at in asked[name]])
        if self.chance == 1:
            expect_equal("most reads in flight", memory.most_in_flight, min(self.latency, self.reads_in_flight))
        if self.chance == 1 and self.latency < self.reads_in_flight:
            expect_equal("the cycle of each request", memory.requests.taken, range(len(names) * self.requests))


def _content(address: int, port_bytes: int) -> int:
    return pow(address | 1, 97, 1 << 8 * port_bytes)


class _Memory(Part):
    """Works out whose request the port must show in each cycle."""

    def __init__(self, bench: Bench, script: PortTraffic, senders: dict[str, Sender]) -> None:
        self.bench, self.script, self.senders = bench, script, senders
        self.requests = Receiver(bench, "mem_req", self._serve, script.chance)
        self.replies = Replies(bench, "mem_rsp", script.chance)
        self.most_in_flight = 0
        self._turns = deque[str]()

    def sample(self) -> bool:
        in_flight = len(self.replies.payloads)
        self.most_in_flight = max(self.most_in_flight, in_flight)
        if in_flight > self.script.reads_in_flight:
            raise BenchError(f"{in_flight} reads are in flight")
        asking = [name for name in self.senders if self.bench[f"{name}.valid"].bits()]
        if not self._turns and self.bench["mem_req.valid"].bits():
            # Near the limit, a write may pass a read that has no room.
            passes = in_flight >= self.script.reads_in_flight - 2 and self.bench["mem_req.payload"].get()["write"]
            self._turns.append("writes" if passes else asking[0])
        return False

    def _serve(self, request: dict[str, Any]) -> None:
        size, name = self.script.port_bytes, self._turns.popleft()
        payload = self.senders[name].payloads[0]
        if name == "writes":
            expected = {"write": 1, "addr": payload["address"], "wdata": payload["data"], "wstrb": payload["strobes"]}
        else:
            expected = {"write": 0, "addr": payload, "wdata": 0, "wstrb": 0}
            self.replies.add(_content(payload, size), self.script.latency)
        if request != expected:
            raise BenchError(f"the request is {request}, expected {expected} from {name}")
