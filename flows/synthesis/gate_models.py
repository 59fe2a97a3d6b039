"""A netlist as Verilog that simulates: a statement for each cell's output, from its Liberty function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...hw.rtl import Rtl
from ...rtl_gen.verilog.writer import declare, module_header
from .circuits import Circuit, circuit_of
from .liberty.cells import Liberty
from .netlist import CLOCK, Net, Netlist, instance_counts

_WAIVED = ("UNUSEDSIGNAL", "UNOPTFLAT", "DECLFILENAME")
_PIECES_PER_LINE = 32


@dataclass(frozen=True)
class _Bit:
    """An expression, or bit `place` of a vector."""

    name: str
    place: int | None = None

    def __str__(self) -> str:
        return self.name if self.place is None else f"{self.name}[{self.place}]"

    def __invert__(self) -> "_Bit":
        return _Bit(f"(~{self})")

    def __and__(self, other: "_Bit") -> "_Bit":
        return _Bit(f"({self} & {other})")

    def __or__(self, other: "_Bit") -> "_Bit":
        return _Bit(f"({self} | {other})")

    def __xor__(self, other: "_Bit") -> "_Bit":
        return _Bit(f"({self} ^ {other})")


def gate_level_rtl(rtl: Rtl, netlist: Netlist, liberty: Liberty, *, for_verilator: bool) -> Rtl:
    """The same modules and ports, with gates inside. Macros keep their models."""
    instances, waivers = instance_counts(netlist), "".join(f"/* verilator lint_off {each} */\n" for each in _WAIVED)

    def verilog(name: str) -> str:
        circuit = circuit_of(netlist[name], netlist, liberty)
        is_shared = for_verilator and instances[name] > 1 and not circuit.children
        return waivers + _Writer(circuit, netlist).text(is_shared=is_shared)

    return Rtl(tuple(each if each.macro_bits else replace(each, verilog=verilog(each.name)) for each in rtl.modules))


class _Writer:
    """Its own names have a $ in them, as no port's has."""

    def __init__(self, circuit: Circuit, netlist: Netlist) -> None:
        self._module, self._state_bits = circuit.module, len(circuit.flip_flops)
        self._values: dict[Net, _Bit] = {"0": _Bit("1'b0"), "1": _Bit("1'b1")}
        self._gates: list[tuple[str, _Bit]] = []
        self._wires: dict[str, int] = {}
        self._driven: dict[str, Sequence[_Bit]] = {}
        self._children: list[str] = []
        sinks: dict[str, list[Net]] = {}

        def connect(name: str, nets: list[Net], *, is_source: bool) -> None:
            if is_source:
                self._values |= {net: _Bit(name, at if len(nets) > 1 else None) for at, net in enumerate(nets)}
            else:
                sinks[name] = nets

        for port in self._module.ports:
            connect(port.name, self._module.port_nets[port.name], is_source=port.direction == "input")
        for index, child in enumerate(circuit.children):
            pins = []
            for port in netlist[child.kind].ports:
                wire = f"{port.name}${index}"
                self._wires[wire] = port.width
                connect(wire, child.pins.get(port.name, []), is_source=port.direction == "output")
                pins.append(f".{port.name}({wire})")
            self._children.append(f"{child.kind} {child.name} ({', '.join(pins)});")
        states = [_Bit("state$", at if self._state_bits > 1 else None) for at in range(self._state_bits)]
        if next_states := circuit.settle(self._values, states, self._name):
            self._wires["next$"], self._driven["next$"] = self._state_bits, next_states
        self._driven |= {name: [self._values[net] for net in nets] for name, nets in sinks.items()}

    def _name(self, net: Net, value: _Bit) -> _Bit:
        self._gates.append((f"net${net}", value))
        return _Bit(f"net${net}")

    def text(self, *, is_shared: bool) -> str:
        name, lines = self._module.name, [f"{declare('wire', *wire)};" for wire in self._wires.items()]
        if self._state_bits:
            lines += [f"{declare('reg', 'state$', self._state_bits)};", f"always @(posedge {CLOCK}) state$ <= next$;"]
        if is_shared:
            package, call = self._function()
            lines += call
        else:
            package = []
            lines += [f"wire {wire} = {value};" for wire, value in self._gates]
            lines += [f"assign {each}" for each in self._assignments()]
        header = module_header(name, self._module.ports)
        return "\n".join([*package, header, *lines, *self._children, "endmodule\n"])

    def _function(self) -> tuple[list[str], list[str]]:
        """Verilator works through a module's statements again for each instance, but through a package's only once."""
        package = f"{self._module.name}$gates"
        inputs = {port.name: port.width for port in self._module.ports if port.direction == "input"}
        inputs = {name: width for name, width in (inputs | {"state$": self._state_bits}).items() if width}
        inputs.pop(CLOCK, None)
        arguments = [declare("input logic", *each) for each in inputs.items()]
        arguments += [declare("output logic", name, len(bits)) for name, bits in self._driven.items()]
        return [
            f"package {package};",
            f"function automatic void settle({', '.join(arguments)});",
            "/* verilator no_inline_task */",
            *(f"logic {wire};" for wire, _ in self._gates),
            *(f"{wire} = {value};" for wire, value in self._gates),
            *self._assignments(),
            "endfunction",
            "endpackage",
        ], [
            *(f"{declare('logic', f'{name}$out', len(bits))};" for name, bits in self._driven.items()),
            f"always_comb {package}::settle({', '.join([*inputs, *(f'{name}$out' for name in self._driven)])});",
            *(f"assign {name} = {name}$out;" for name in self._driven),
        ]

    def _assignments(self) -> Iterator[str]:
        for name, bits in self._driven.items():
            pieces, low = _slices(bits), 0
            for first in range(0, len(pieces), _PIECES_PER_LINE):
                texts, widths = zip(*pieces[first : first + _PIECES_PER_LINE], strict=True)
                part = f"[{low + sum(widths) - 1}:{low}]" if len(pieces) > _PIECES_PER_LINE else ""
                yield f"{name}{part} = {{{', '.join(reversed(texts))}}};"
                low += sum(widths)


def _slices(bits: Sequence[_Bit]) -> list[tuple[str, int]]:
    """The text and the width of each run of one vector's bits, lowest first."""
    runs: list[list[_Bit]] = []
    for bit in bits:
        if runs and bit.place and runs[-1][-1] == _Bit(bit.name, bit.place - 1):
            runs[-1].append(bit)
        else:
            runs.append([bit])
    return [(f"{run[0].name}[{run[-1].place}:{run[0].place}]" if run[1:] else str(run[0]), len(run)) for run in runs]
