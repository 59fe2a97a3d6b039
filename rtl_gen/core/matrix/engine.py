"""The matrix engine."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, flipped

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Matrix
from ....hw.core.latencies import is_pipelined
from ....hw.core.weight_words import CENTRE
from ....hw.formats.floats import FloatFormat
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import MacParams
from ....hw.units.mac_stages import CoreMacParams
from ...common.block import Block, flag, named, place, register
from ...common.records import drive, join, moves, offer
from ...mac.array import MacArray
from ..activity import activity_of
from ..leading import ahead, permitted
from ..ports import WeightPort, activation_write, engine_ports, scratch_write, weight_read, window_write
from .activations import Activations
from .order import WordOrder
from .window import Window
from .writer import ResultWriter


class MatrixEngine(Block):
    """Runs `Matrix` commands on the MAC array, a word in each cycle, with no gap between panels, heads or commands.

    A command's first word is read in the cycle in which it is valid, and the command is taken with its last. Each head,
    panel and group of vectors makes one sum of `tiles * passes` words. It is written in a cycle for each live vector
    and row, from `1 + mac.latency` cycles after the read of its last word. The array stands still while a sum waits, so
    from one sum's first write to the next one's is the greater of the first's writes and the second's words.
    `finished` comes with the last write. With no vectors, the words are only used up. The window's `z` is at least one.

    On a pipelined array the engine leads by a cycle: all this then holds for its permits.

    A panel is read from the ring again for each group, and released word by word in the last. So only with more than
    one group must it fit the ring.

    The engine is working in the cycles in which it reads a word. It has `vector_window` and `loaded_window` only if it
    has a window and that engine writes to it.
    """

    commands: stream.Interface
    permits: stream.Interface
    finished: Signal
    activity: Signal
    activations: stream.Interface
    vector_window: stream.Interface
    loaded_window: stream.Interface
    weights: WeightPort
    writes: stream.Interface

    def __init__(
        self,
        mac: MacParams,
        floats: FloatFormat,
        widths: FieldWidths,
        *,
        activation_lines: int,
        window_lines: int,
        cache_passes: int,
        vector_writes_window: bool = True,
        loads_window: bool = True,
    ) -> None:
        if window_lines and not (mac.has_int4 and (cache_passes == 1 or mac.wide_weights)):
            raise ValueError(f"a cache of {cache_passes} nibbles needs an array with integer weights that wide")
        self.mac, self.floats, self.widths = mac, floats, widths
        self.activation_lines, self.window_lines = activation_lines, window_lines
        self.cache_passes = cache_passes if window_lines else 0
        writers = {"vector_window": vector_writes_window, "loaded_window": loads_window}
        self.window_ports = tuple(name for name, is_there in writers.items() if is_there and window_lines)
        ports = engine_ports(Matrix, widths, tokens=0, leads=is_pipelined(mac.pipeline)) | {
            "activations": In(activation_write(widths.address, mac)),
            **dict.fromkeys(self.window_ports, In(window_write(widths.address, cache_passes))),
            "weights": Out(weight_read(widths.count, mac)),
            "writes": Out(scratch_write(widths.address)),
        }
        key = mac, floats, widths, activation_lines, window_lines, cache_passes, self.window_ports
        super().__init__("matrix_engine", key, ports)

    def build(self) -> Module:
        m, mac, widths = Module(), self.mac, self.widths
        steps = self._steps(m)
        read, word, destination = steps.ready, steps.payload.word, steps.payload.destination
        array = place(m, "array", MacArray(CoreMacParams.of(mac)))
        writer = place(m, "writer", ResultWriter(mac, self.floats, widths.address))

        # The array's own ready says the same, but shares a slow wire with the enables of all its registers.
        room, stands_still = Signal(), array.results.valid & ~writer.results.ready
        fetched = flag(m, "fetched", read, room)
        may_start = named(m, "may_start", permitted(m, self, steps, word.ends_command))
        can_read = named(m, "can_read", may_start & room)
        drive(
            m,
            self.weights,
            valid=can_read & ~word.from_window,
            address=word.address,
            kept=word.kept,
            release=read & word.releases,
        )
        m.d.comb += [
            room.eq(~(fetched & stands_still)),
            read.eq(can_read & (word.from_window | self.weights.ready)),
            writer.destinations.valid.eq(read & word.ends_sum),
            writer.destinations.payload.eq(destination),
            self.activity.eq(activity_of(working=read, awaiting_memory=can_read, blocked=may_start)),
        ]

        vectors = {"line": word.line, "segments": word.segments, "vectors": destination.vectors}
        inputs = place(m, "inputs", Activations(mac, widths.address, self.activation_lines), read=read, **vectors)
        join(m, flipped(self.activations), inputs.writes)
        offer(
            m,
            array.activations,
            fetched,
            mantissas=Value.cast(inputs.mantissas),
            exponents=Value.cast(inputs.exponents),
        )
        offer(m, array.weights, fetched, **self._tile(m, steps.payload, read))

        sums = array.results.payload
        m.d.comb += [
            writer.results.valid.eq(array.results.valid),
            writer.results.payload.eq(Cat(sums.mantissas, sums.exponents)),
            array.results.ready.eq(writer.results.ready),
            self.finished.eq(writer.finished),
        ]
        join(m, writer.writes, flipped(self.writes))
        return m

    def _steps(self, m: Module) -> stream.Interface:
        """The stream of the commands' words."""
        order = place(m, "order", WordOrder(self.mac, self.widths, self.cache_passes), command=self.commands.payload)
        inlet, steps = ahead(m, "steps", order.layout, pipelined=is_pipelined(self.mac.pipeline))
        offer(m, inlet, self.commands.valid, **{name: getattr(order, name) for name in order.layout.members})
        m.d.comb += [order.step.eq(moves(inlet)), self.commands.ready.eq(order.step & order.word.ends_command)]
        return steps

    def _tile(self, m: Module, step: data.View, read: Value) -> dict[str, Value]:
        """The fields of the array's weights, in the cycle after `read`."""
        mac, word = self.mac, step.word
        held = self.weights.data
        controls = {"exponent": -word.point, "last": word.ends_sum}
        controls |= {"nibble": word.nibble} if mac.wide_weights else {}
        controls |= {"mxfp4": word.is_mxfp4} if mac.weights == "both" else {}
        tile: dict[str, Value] = {name: register(m, f"tile_{name}", each, read) for name, each in controls.items()}
        tile |= {name: Value.cast(held[name]) for name in held.shape().members}
        groups = mac.cols * len(mac.segments)
        if mac.has_int4:
            # The zero point of a centred code is all in its top nibble.
            has_zeros = register(m, "has_zeros", word.has_zeros, read)
            centre = Mux(register(m, "is_top_nibble", word.is_top_nibble, read), Const(CENTRE, CODE_BITS), 0)
            tile["zeros"] = Mux(has_zeros, tile["zeros"], centre.replicate(groups))
        if self.window_lines:
            window = self._window(m, read & word.from_window, step.window)
            from_window = register(m, "from_window", word.from_window, read)
            tile["scales"] = Mux(from_window, Const(1, mac.scale_bits).replicate(groups), tile["scales"])
            tile["codes"] = Cat(
                Mux(from_window, window.codes[at], Value.cast(held.codes[at])) for at in range(mac.cols)
            )
        return tile

    def _window(self, m: Module, read: Value, request: data.View) -> Window:
        window = Window(self.mac, self.widths, self.window_lines, self.cache_passes)
        place(m, "cache_window", window, read=read, request=request)
        ports = [getattr(self, name) for name in self.window_ports]
        if len(ports) == 1:
            join(m, flipped(ports[0]), window.writes)
        elif ports:
            first, second = ports
            m.d.comb += [
                window.writes.valid.eq(first.valid | second.valid),
                window.writes.payload.eq(Mux(first.valid, Value.cast(first.payload), Value.cast(second.payload))),
                first.ready.eq(1),
                second.ready.eq(~first.valid),
            ]
        return window
