"""The cell library and memory price behind every area and timing figure."""

from dataclasses import dataclass

MACRO_MIN_DEPTH = 8
MACRO_WIDTH_STEP = 8
DEFAULT_CLOCK_MHZ = 100.0
# Both are assumed: a macro's energy for each bit that it reads or writes, and its leakage per µm² against the logic's.
MACRO_FJ_PER_BIT = 156.0
MACRO_LEAKAGE = 0.25


@dataclass(frozen=True)
class Technology:
    """A standard-cell library, and the cells in it that the flow places by name."""

    name: str
    macro_um2_per_bit: float
    # Assumed periphery: sense amplifiers and drivers as extra words, decoders as extra bits, and control.
    macro_extra_words: int
    macro_extra_bits: int
    macro_control_um2: float
    full_adder: str
    # The same function in single-output cells, for a timer that cannot take the full adder.
    full_adder_gates: tuple[str, ...]
    flip_flop: str
    input_driver: str
    output_load_ff: float
    # Buffers from weakest to strongest. A cell of drive strength n may be loaded with n times the unit.
    buffers: tuple[str, ...]
    unit_load_ff: float
    wire_load_per_pin_ff: float

    def macro_um2_with_overhead(self, depth: int, width: int) -> float:
        bits = (depth + self.macro_extra_words) * (width + self.macro_extra_bits)
        return bits * self.macro_um2_per_bit + self.macro_control_um2

    @property
    def abc_constraints(self) -> str:
        """Without a driver and a load, ABC takes any fan-out to be free."""
        return f"set_driving_cell {self.input_driver}\nset_load {self.output_load_ff}\n"


NANGATE45 = Technology(
    name="Nangate45 typical",
    macro_um2_per_bit=1e6 / 2**20,
    macro_extra_words=16,
    macro_extra_bits=16,
    macro_control_um2=500.0,
    full_adder="FA_X1",
    full_adder_gates=(
        "XOR2_X1 A={A} B={B} Z={half}",
        "XOR2_X1 A={half} B={CI} Z={S}",
        "NAND2_X1 A1={A} A2={B} ZN={both}",
        "NAND2_X1 A1={half} A2={CI} ZN={passed}",
        "NAND2_X1 A1={both} A2={passed} ZN={CO}",
    ),
    flip_flop="DFF_X1",
    input_driver="BUF_X1",
    output_load_ff=2.0,
    buffers=("BUF_X1", "BUF_X2", "BUF_X4"),
    unit_load_ff=25.0,
    wire_load_per_pin_ff=0.7,
)


@dataclass(frozen=True)
class QuotedChip:
    cycles_per_token: float
    logic_mm2: float
    macro_mm2: float
    critical_path_ns: float

    @property
    def area_mm2(self) -> float:
        return self.logic_mm2 + self.macro_mm2


# Moonshot's hand-written chip: cycles from its RTL under Verilator on 48 tokens, and area and path as published.
NANO_KPU = QuotedChip(550_420 / 48, 1.789, 2.181, 7.71)
