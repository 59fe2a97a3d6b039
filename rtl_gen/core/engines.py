"""The engines, joined to the control, the scratchpad, the memory port and each other."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Member, Out, flipped

from ...hw.core.build import Build
from ...hw.core.instructions import SATURATING, Engine
from ...hw.core.latencies import is_pipelined
from ...hw.core.scratchpad import SCRATCH_PORTS, Access
from ..common.block import Block, flag, place
from ..common.records import drive, join, record, stream_in, stream_out
from .control.unit import Control, ControlParams
from .engine_blocks import engine_block
from .scratchpad import Scratchpad
from .transfers.memory_port import MemoryPort


def memory_ports(build: Build, *, posted_writes: bool) -> dict[str, Member]:
    """The memory's two streams, and with `posted_writes` the store engine's `writes_open` and `ends_position`."""
    bits = 8 * build.port_bytes
    request = record(write=1, addr=build.widths.wide, wdata=bits, wstrb=build.port_bytes)
    ports = {"mem_req": stream_out(request), "mem_rsp": stream_in(record(rdata=bits))}
    return ports | ({"writes_open": In(1), "ends_position": Out(1)} if posted_writes else {})


class Engines(Block):
    """One run of the program, from reset until it `ends` with its `answer`. Each engine is a child of its own name."""

    mem_req: stream.Interface
    mem_rsp: stream.Interface
    writes_open: Signal
    ends_position: Signal
    ends: Signal
    answer: Signal

    def __init__(self, build: Build, *, posted_writes: bool) -> None:
        self.sizes, self.posted_writes = build, posted_writes
        ports = memory_ports(build, posted_writes=posted_writes) | {"ends": Out(1), "answer": Out(build.widths.word)}
        super().__init__("engines", (build, posted_writes), ports)

    def build(self) -> Module:
        m, build = Module(), self.sizes
        control = place(m, "control", Control(ControlParams.of(build)))
        drive(m, self, ends=control.ends, answer=control.answer)
        blocks = {name: engine_block(build, name, posted_writes=self.posted_writes) for name in build.engines}
        engines: dict[Engine, Any] = {name: place(m, name.name.lower(), each) for name, each in blocks.items()}
        control.is_probed = True
        for name, engine in engines.items():
            engine.is_probed = True
            join(m, control.commands(name), engine.commands)
            if build.latencies.leads[name]:
                join(m, control.permits(name), engine.permits)
            m.d.comb += control.finished[name].eq(self._finished(m, name, engine.finished))
            if hasattr(engine, "saturates"):
                m.d.comb += control.saturates[SATURATING.index(name)].eq(engine.saturates)
        self._scratchpad(m, engines)
        self._memory_port(m, control, engines)

        load, matrix, vector = engines[Engine.LOAD], engines[Engine.MATRIX], engines[Engine.VECTOR]
        join(m, control.picks, vector.picks)
        join(m, vector.activations, matrix.activations)
        join(m, matrix.weights, engines[Engine.WEIGHTS].weights)
        for writer, name in ((vector, "vector_window"), (load, "loaded_window")):
            if hasattr(writer, "window"):
                join(m, writer.window, getattr(matrix, name))
        if hasattr(load, "table"):
            join(m, load.table, control.table)
        if hasattr(load, "states"):
            join(m, load.states, engines[Engine.KDA].states_in)
            join(m, engines[Engine.KDA].states_out, engines[Engine.STORE].states)
        return m

    def _finished(self, m: Module, engine: Engine, pulse: Value) -> Value:
        is_late = engine == Engine.WEIGHTS and self.sizes.latencies.weights_finish
        return flag(m, "weights_have_finished", pulse, 1) if is_late else pulse

    def _scratchpad(self, m: Module, engines: dict[Engine, Any]) -> None:
        build, clients = self.sizes, list[tuple[Access, Any]]()
        for (engine, access), name in SCRATCH_PORTS.items():
            found = getattr(engines.get(engine), name, [])
            clients += [(access, port) for port in (found if isinstance(found, list) else [found])]
        sizes = {"rows": build.scratch_rows, "banks": build.banks, "address_bits": build.widths.address}
        accesses, bypasses = [access for access, _ in clients], build.latencies.bypasses
        scratchpad = Scratchpad(accesses, ports=build.scratch_ports, bypasses=bypasses, **sizes)
        for (_, port), own in zip(clients, place(m, "scratchpad", scratchpad).clients, strict=True):
            join(m, port, own)

    def _memory_port(self, m: Module, control: Control, engines: dict[Engine, Any]) -> None:
        build, store = self.sizes, engines[Engine.STORE]
        sizes = {"port_bytes": build.port_bytes, "address_bits": build.widths.wide}
        port = MemoryPort(has_program=not build.rom, pipelined=is_pipelined(build.pipeline), **sizes)
        place(m, "port", port)
        readers = {"program": control, "load": engines[Engine.LOAD], "weight": engines[Engine.WEIGHTS]}
        for name in port.readers:
            join(m, readers[name].reads, getattr(port, f"{name}_reads"))
            join(m, getattr(port, f"{name}_beats"), readers[name].beats)
        join(m, store.writes, port.writes)
        join(m, port.mem_req, flipped(self.mem_req))
        join(m, flipped(self.mem_rsp), port.mem_rsp)
        if self.posted_writes:
            drive(m, store, writes_open=self.writes_open)
            drive(m, self, ends_position=store.ends_position)
