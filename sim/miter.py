"""The circuit that compares a unit with a faulty copy of it, cycle by cycle.

Both copies are cut open, with a port `CELL.PIN` for each pin of a register, macro or combinational block. They share
every register but the suspect, and must agree on what they load. Macros and blocks answer anything at all, so the
arithmetic drops out of the proof, and it covers more behaviour than the unit has.
"""

from collections.abc import Iterable, Sequence

from ..hw.rtl import Port
from ..hw.streams import Stream

SUSPECT = "suspect"
# What makes a macro's pin matter.
_ENABLES = {"waddr": "we", "wdata": "we", "wstrb": "we", "raddr": "re"}


def miter(ports: Sequence[Port], streams: Sequence[Stream], *, keeps_wrong_values: bool) -> str:
    """Verilog whose one output is high when the modules `good` and `bad` differ.

    Without `keeps_wrong_values`, a suspect that went wrong holds anything, which is far easier on the solver.
    """
    circuit = _Miter(ports, keeps_wrong_values)
    cells: dict[str, dict[str, str]] = {}
    for port in ports:
        cell, _, pin = port.name.rpartition(".")
        cells.setdefault(cell, {})[pin] = port.name
    in_streams = {name for stream in streams for name in stream.port_names.values()}
    for stream in streams:
        circuit.add_stream(stream)
    for name in sorted(set(cells.pop("")) - in_streams - {"clk", "rst"}):
        circuit.add_port(name)
    for cell, pins in cells.items():
        if "CLK" in pins:
            circuit.add_register(pins["D"], pins["Q"], is_suspect=cell.rpartition(".")[2] == SUSPECT)
        elif "clk" in pins:
            circuit.add_macro(pins)
        else:
            circuit.add_block(pins.values())
    return circuit.verilog()


class _Miter:
    def __init__(self, ports: Sequence[Port], keeps_wrong_values: bool) -> None:
        self._keeps_wrong_values = keeps_wrong_values
        self._ports = {port.name: port for port in ports}
        self._inputs: list[str] = []
        self._differences: list[str] = []
        self._suspects: list[str] = []
        self._lines = [f"wire [{port.width - 1}:0] {_good(port.name)}, {_bad(port.name)};" for port in ports]
        self._lines += ["reg started = 0;", "always @(posedge clk) started <= 1;"]
        if "rst" in self._ports:
            self._share("rst", f"!started || {self._anything(1)}")

    def add_stream(self, stream: Stream) -> None:
        """A beat that is offered holds until it moves. A payload counts only while it is valid."""
        valid, ready, *payload = stream.port_names.values()
        if stream.direction == "out":
            self._share(ready, self._anything(1))
            self._compare(valid)
            for name in payload:
                self._compare(name, valid)
            return
        self._compare(ready)
        waiting = self._delayed(f"{_good(valid)} && !{_good(ready)} && !{_good('rst')}", 1)
        for name in (valid, *payload):
            width = self._ports[name].width
            held = self._delayed(_good(name), width)
            self._share(name, f"{waiting} && !{_good('rst')} ? {held} : {self._anything(width)}")

    def add_port(self, name: str) -> None:
        """One that is in no stream counts in every cycle."""
        if self._ports[name].direction == "input":
            self._share(name, self._anything(self._ports[name].width))
        else:
            self._compare(name)

    def add_register(self, loaded: str, held: str, *, is_suspect: bool) -> None:
        width = self._ports[held].width
        value = self._delayed(_good(loaded), width)
        if not is_suspect:
            self._share(held, value)
            self._compare(loaded)
            return
        self._suspects.append(_differs(held))
        if self._keeps_wrong_values:
            self._share(held, value, unless="started", other=self._delayed(_bad(loaded), width))
        else:
            self._share(held, value, unless=f"started && {self._delayed(_differs(loaded), 1)}")

    def add_macro(self, pins: dict[str, str]) -> None:
        for pin, name in pins.items():
            if self._ports[name].direction == "input":
                self._share(name, self._anything(self._ports[name].width))
            elif pin != "clk":
                self._compare(name, pins[_ENABLES[pin]] if pin in _ENABLES else None)

    def add_block(self, pins: Iterable[str]) -> None:
        """Gives both copies the same answer if they ask the same."""
        ports = [self._ports[name] for name in pins]
        asked_otherwise = " || ".join(_differs(port.name) for port in ports if port.direction == "output")
        for port in ports:
            if port.direction == "input":
                self._share(port.name, self._anything(port.width), unless=asked_otherwise)

    def verilog(self) -> str:
        copies = [
            f"{side} {side}_copy ({', '.join(f'.{_escaped(name)}({wire(name)})' for name in self._ports)});"
            for side, wire in (("good", _good), ("bad", _bad))
        ]
        header = f"module miter (input clk, {', '.join(self._inputs)}, output differ);"
        # While the suspects are right, the copies are the same circuit. Saying so spares the solver from finding that.
        verdict = f"assign differ = ({' || '.join(self._suspects) or 1}) && |{{{', '.join(self._differences)}}};"
        return "\n".join([header, *self._lines, *copies, verdict, "endmodule\n"])

    def _share(self, name: str, value: str, unless: str = "", other: str = "") -> None:
        """Gives both copies `value`. While `unless` is true, the bad copy has `other`, or else anything."""
        choice = f"({unless}) ? {other or self._anything(self._ports[name].width)} : " if unless else ""
        self._lines += [f"assign {_good(name)} = {value};", f"assign {_bad(name)} = {choice}{_good(name)};"]

    def _compare(self, name: str, only_if: str | None = None) -> None:
        self._differences.append(f"{_good(only_if)} && {_differs(name)}" if only_if else _differs(name))

    def _anything(self, width: int) -> str:
        name = f"anything{len(self._inputs)}"
        self._inputs.append(f"input [{width - 1}:0] {name}")
        return name

    def _delayed(self, value: str, width: int) -> str:
        """A register that powers up at any value."""
        name = f"delayed{len(self._lines)}"
        self._lines += [f"reg [{width - 1}:0] {name};", f"always @(posedge clk) {name} <= {value};"]
        return name


def _escaped(name: str) -> str:
    return f"\\{name} "


def _good(name: str) -> str:
    return _escaped(f"good:{name}")


def _bad(name: str) -> str:
    return _escaped(f"bad:{name}")


def _differs(name: str) -> str:
    return f"{_good(name)} != {_bad(name)}"
