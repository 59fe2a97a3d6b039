"""Generated Verilog as plain data, which simulation and synthesis take without needing the generator."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Port:
    name: str
    direction: Literal["input", "output"]
    width: int


@dataclass(frozen=True)
class RtlModule:
    """One Verilog module. A macro has `macro_bits`, and its Verilog is only a model for simulation.

    `instances` pairs each child's name with its module.
    A module that takes the place of a memory, in other macros or in gates, has that memory's size as `replaced_bits`.
    """

    name: str
    verilog: str
    ports: tuple[Port, ...]
    children: tuple[str, ...]
    macro_bits: int = 0
    macro_depth: int = 0
    instances: tuple[tuple[str, str], ...] = ()
    replaced_bits: int = 0

    @property
    def file_name(self) -> str:
        return f"{self.name}.v"

    @property
    def macro_width(self) -> int:
        return self.macro_bits // self.macro_depth

    @property
    def macro_ports(self) -> int:
        """How many addresses a macro takes in one cycle."""
        return sum("addr" in port.name for port in self.ports)


@dataclass(frozen=True)
class Rtl:
    """A design's distinct modules, each after those it uses, so that the top is last.

    Verilog that is not generated but a user's is all in the top's text, and is not held to our lint rules.
    """

    modules: tuple[RtlModule, ...]
    is_generated: bool = True

    @property
    def top(self) -> RtlModule:
        return self.modules[-1]

    @property
    def files(self) -> dict[str, str]:
        return {module.file_name: module.verilog for module in self.modules}
