"""Gives each constant a cell to drive it, since a router cannot connect a pin to a number."""

from ..synthesis.netlist import Gate, MappedModule

_TIE_CELLS, _OUTPUT = {"0": "LOGIC0_X1", "1": "LOGIC1_X1"}, "Z"


def tie_constants(module: MappedModule) -> None:
    """Changes the module in place. Each use gets a cell of its own, which the placer puts beside it."""
    buses = [*module.port_nets.values(), *(nets for gate in module.gates for nets in gate.pins.values())]
    fresh = max((net for nets in buses for net in nets if isinstance(net, int)), default=0)
    for nets in buses:
        for place, net in enumerate(nets):
            if isinstance(net, str):
                nets[place] = fresh = fresh + 1
                module.gates.append(Gate(f"tie{fresh}", _TIE_CELLS[net], {_OUTPUT: [fresh]}))
