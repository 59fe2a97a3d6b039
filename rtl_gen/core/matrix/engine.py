"""The matrix engine."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Matrix
from ....hw.formats.floats import FloatFormat
from ....hw.units.mac import MacParams
from ...common.block import Block
from ..ports import ReadPort, activation_write, engine_ports, scratch_write, weight_read, window_write


class MatrixEngine(Block):
    """Runs `Matrix` commands.

    It has `vector_window` and `loaded_window` only if it has a window and that engine writes to it.
    """

    commands: stream.Interface
    finished: Signal
    activity: Signal
    activations: stream.Interface
    vector_window: stream.Interface
    loaded_window: stream.Interface
    weights: ReadPort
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
        writers = {"vector_window": vector_writes_window, "loaded_window": loads_window}
        self.window_ports = tuple(name for name, is_there in writers.items() if is_there and window_lines)
        ports = engine_ports(Matrix, widths, tokens=0) | {
            "activations": In(activation_write(widths.address, mac)),
            **dict.fromkeys(self.window_ports, In(window_write(widths.address, cache_passes))),
            "weights": Out(weight_read(widths.count, mac)),
            "writes": Out(scratch_write(widths.address)),
        }
        key = mac, floats, widths, activation_lines, window_lines, cache_passes, self.window_ports
        super().__init__("matrix_engine", key, ports)
