"""The time that a design must leave outside its ports, and its constraints as an SDC file."""

import re
from dataclasses import dataclass

from ..hw.rtl import RtlModule
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..inputs.numerals import read_number
from .output_folders import MARK

Time = float | str


@dataclass(frozen=True)
class Budgets:
    """The parts of a cycle that go before the inputs, after the outputs, and to the clock's skew and jitter."""

    input_delay_ns: float = 0.0
    output_delay_ns: float = 0.0
    uncertainty_ns: float = 0.0


NO_BUDGETS = Budgets()


def read_budgets(clock_mhz: float, input_delay: Time, output_delay: Time, uncertainty: Time) -> Budgets:
    """Reads three budgets. Each is a number of ns, or a text such as `300ps` or `20%` of the period."""
    times = {"input delay": input_delay, "output delay": output_delay, "clock uncertainty": uncertainty}
    return Budgets(*(_read_time(what, time, 1000 / clock_mhz) for what, time in times.items()))


def _read_time(what: str, time: Time, period_ns: float) -> float:
    ((text, unit),) = re.findall(r"(?s)\A(.*?)(ns|ps|%|)\Z", str(time).strip().lower()[:200])
    number = read_number(text)
    ns = -1 if isinstance(number, str) else number * {"ps": 1e-3, "%": period_ns / 100}.get(unit, 1)
    if not 0 <= ns < period_ns:
        raise InputError(
            f"the {what} {show(time)!r} is not a part of the {period_ns:.4g} ns period; "
            "give less than that, such as 0.2 (in ns), 200ps or 20%"
        )
    return round(ns, 4)


def sdc(top: RtlModule, clock_mhz: float, budgets: Budgets) -> str:
    names = [port.name + "[*]" * (port.width > 1) for port in top.ports if port.direction == "input"]
    clock_port = " [get_ports clk]" if "clk" in names else ""
    inputs = " ".join(name for name in names if name != "clk")
    return (
        f"# {MARK}.\n"
        "set_units -time ns\n"
        f"create_clock -name clk -period {1000 / clock_mhz:.4f}{clock_port}\n"
        f"set_clock_uncertainty -setup {budgets.uncertainty_ns:g} [get_clocks clk]\n"
        f"set_input_delay {budgets.input_delay_ns:g} -clock clk [get_ports {{{inputs}}}]\n"
        f"set_output_delay {budgets.output_delay_ns:g} -clock clk [all_outputs]\n"
    )
