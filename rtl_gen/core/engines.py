# amaranth: UnusedElaboratable=no
"""The engines, joined to the control, the scratchpad, the memory port and each other."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Member, Out, flipped

from ...hw.core.build import Build
from ...hw.core.instructions import SATURATING, Engine, Space
from ...hw.core.latencies import is_pipelined
from ...hw.core.scratchpad import SCRATCH_PORTS, Access
from ..common.block import Block, flag, place
from ..common.records import drive, join, record, stream_in, stream_out
from .blend import BlendEngine
from .control.unit import Control, ControlParams
from .kda.engine import KdaEngine
from .matrix.engine import MatrixEngine
from .scratchpad import Scratchpad
from .transfers.load_engine import LoadEngine
from .transfers.memory_port import MemoryPort
from .transfers.store_engine import StoreEngine
from .transfers.weight_engine import WeightEngine
from .vector.engine import VectorEngine
from .vector.params import VectorParams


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
        engines: dict[Engine, Any] = {
            name: place(m, name.name.lower(), each) for name, each in self.engine_blocks().items()
        }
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

    def engine_blocks(self) -> dict[Engine, Block]:
        build = self.sizes
        mac, floats, widths, passes = build.mac, build.floats, build.widths, build.cache_passes
        spaces = build.used_spaces
        vector = VectorParams(
            floats=floats,
            lanes=build.vector_lanes,
            mac=mac,
            mxfp8=build.mxfp8,
            reads_nibbles=build.reads_nibbles,
            cache_passes=passes,
            writes_window=build.vector_writes_window,
            reports_saturations=build.counts_saturations,
            widths=widths,
            tokens=build.tokens,
            ranks=build.ranks,
            pick_bits=build.pick_bits,
        )
        port: dict[str, Any] = {
            "widths": widths,
            "port_bytes": build.port_bytes,
            "pipelined": is_pipelined(build.pipeline),
        }
        transfers = port | {"spaces": spaces, "cache_passes": passes, "kda": build.kda}
        buffer = {"ring_words": build.ring_words, "kept_words": build.kept_words, "memory_ports": build.memory_ports}
        engines: dict[Engine, Block] = {
            Engine.WEIGHTS: WeightEngine(loader=build.weight_loader, mac=mac, **buffer, **port),
            Engine.LOAD: LoadEngine(floats=floats, memory_ports=build.memory_ports, **transfers),
            Engine.STORE: StoreEngine(posted_writes=self.posted_writes, **transfers),
            Engine.MATRIX: MatrixEngine(
                mac,
                floats,
                widths,
                activation_lines=build.activation_lines,
                window_lines=build.window_lines,
                cache_passes=passes,
                vector_writes_window=vector.writes_window,
                loads_window=Space.CACHE in spaces,
            ),
            Engine.VECTOR: VectorEngine(vector),
        }
        if build.kda:
            state = {"tokens": build.tokens, "kept_words": build.kept_state_words, "memory_ports": build.memory_ports}
            engines[Engine.KDA] = KdaEngine(build.kda, floats, widths, has_queues=Space.STATE in spaces, **state)
        if build.attnres:
            engines[Engine.ATTNRES] = BlendEngine(
                build.attnres, floats, widths, reports_saturations=build.counts_saturations
            )
        return engines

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
