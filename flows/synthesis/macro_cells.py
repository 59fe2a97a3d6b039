"""Memory macros as library cells, with their modelled area and timing."""

from collections.abc import Iterable, Iterator

from ...hw.rtl import Port, Rtl, RtlModule
from ...hw.technology.memories import MemoryModel, model_memory
from ..output_folders import MARK
from .netlist import CLOCK

# Assumed: each input is a small buffer's, and each output is driven by one of twice the least strength.
INPUT_FF, DELAY_NS_PER_FF, SLEW_NS_PER_FF, LEAST_SLEW_NS, MOST_LOAD_FF = 1.0, 0.0012, 0.0011, 0.01, 100.0

_HEAD = f"""\
/* {MARK}. Modelled memories at 45 nm, not a memory compiler's. */
library (macros) {{
  delay_model : table_lookup;
  time_unit : "1ns";
  voltage_unit : "1V";
  leakage_power_unit : "1nW";
  capacitive_load_unit (1, ff);
  input_threshold_pct_rise : 50;
  input_threshold_pct_fall : 50;
  output_threshold_pct_rise : 50;
  output_threshold_pct_fall : 50;
  slew_lower_threshold_pct_rise : 30;
  slew_lower_threshold_pct_fall : 30;
  slew_upper_threshold_pct_rise : 70;
  slew_upper_threshold_pct_fall : 70;
  lu_table_template (by_load) {{
    variable_1 : total_output_net_capacitance;
    index_1 ("0, {MOST_LOAD_FF:g}");
  }}
"""


def macros_of(rtl: Rtl) -> list[RtlModule]:
    return [module for module in rtl.modules if module.macro_bits]


def macro_model(macro: RtlModule) -> MemoryModel:
    return model_memory(macro.macro_depth, macro.macro_width, macro.macro_ports)


def macro_liberty(macros: Iterable[RtlModule]) -> str:
    cells = list(macros)
    types = (
        f"  type (bits{width}) {{ base_type : array; data_type : bit; bit_width : {width}; "
        f"bit_from : {width - 1}; bit_to : 0; downto : true; }}"
        for width in sorted({port.width for macro in cells for port in macro.ports} - {1})
    )
    return _HEAD + "\n".join([*types, *(line for macro in cells for line in _cell(macro)), "}\n"])


def _cell(macro: RtlModule) -> Iterator[str]:
    model = macro_model(macro)
    yield f"  cell ({macro.name}) {{"
    yield f"    area : {model.area_um2}; cell_leakage_power : {model.leakage_nw}; is_macro_cell : true;"
    for port in macro.ports:
        is_bus = port.width > 1
        yield f"    bus ({port.name}) {{ bus_type : bits{port.width};" if is_bus else f"    pin ({port.name}) {{"
        lines = _input(port, model) if port.direction == "input" else _output(model)
        yield from (f"      {line}" for line in lines)
        yield "    }"
    yield "  }"


def _input(port: Port, model: MemoryModel) -> Iterator[str]:
    yield f"direction : input; capacitance : {INPUT_FF};{' clock : true;' * (port.name == CLOCK)}"
    for kind, ns in {"setup": model.set_up_ns, "hold": 0}.items() if port.name != CLOCK else ():
        tables = " ".join(f'{edge}_constraint (scalar) {{ values ("{ns}"); }}' for edge in ("rise", "fall"))
        yield f'timing () {{ related_pin : "{CLOCK}"; timing_type : {kind}_rising; {tables} }}'


def _output(model: MemoryModel) -> Iterator[str]:
    delays = f"{model.access_ns}, {model.access_ns + DELAY_NS_PER_FF * MOST_LOAD_FF:.4f}"
    slews = f"{LEAST_SLEW_NS}, {LEAST_SLEW_NS + SLEW_NS_PER_FF * MOST_LOAD_FF:.4f}"
    values = {"cell_rise": delays, "cell_fall": delays, "rise_transition": slews, "fall_transition": slews}
    tables = " ".join(f'{name} (by_load) {{ values ("{each}"); }}' for name, each in values.items())
    yield f"direction : output; max_capacitance : {MOST_LOAD_FF:g};"
    yield f'timing () {{ related_pin : "{CLOCK}"; timing_type : rising_edge; {tables} }}'
