"""Timing diagrams of the units, drawn from a simulation of their generators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from amaranth.sim import Simulator, SimulatorContext

from kpugen.hw import load_design
from kpugen.rtl_gen import AttnResEngine, KdaUnit, MacArray

_UNITS = {"mac": MacArray, "kda": KdaUnit, "attnres": AttnResEngine}
_COLUMN = 4


@dataclass(frozen=True)
class Scene:
    """Each stream's beats, by label. An input is offered as early as it can be, and a label with `*` sets `last`.

    `stalls` are the cycles in which the outputs are not ready, and `hidden` the streams that are not drawn.
    """

    design: str
    cycles: int
    inputs: Mapping[str, Sequence[str]]
    outputs: Mapping[str, Sequence[str]]
    stalls: Sequence[int] = ()
    hidden: Sequence[str] = ()


_TILES, _SOURCES = ("A0", "A1*", "B0*", "C0", "C1", "C2*"), ("a0", "a1", "b0", "b1*", "c0", "c1*")
SCENES = {
    "mac": Scene(
        "mac rows=1 cols=1 weights=int4 activations=int8 output_bits=8",
        cycles=11,
        inputs={"weights": _TILES, "activations": _TILES},
        outputs={"results": "ABC"},
        stalls=[4],
        hidden=["activations"],
    ),
    "kda": Scene(
        "kda heads=1 key_dim=1 value_dim=6 state_bits=12 vector_bits=8",
        cycles=19,
        inputs={"commands": "AB"},
        outputs={"outputs": "AB"},
    ),
    "attnres": Scene(
        "attnres width=2 lanes=1 sources=2 vector_bits=8",
        cycles=15,
        inputs={"sources": _SOURCES, "queries": _SOURCES},
        outputs={"results": ("X0", "X1", "Y0", "Y1")},
        hidden=["queries"],
    ),
}


def _trace(scene: Scene) -> dict[str, list[tuple[str, bool]]]:
    """For each stream and cycle, the label of the beat that is offered, if any, and whether the other side is ready."""
    design = load_design(*scene.design.split())
    unit: Any = _UNITS[design.kind](design)  # pyright: ignore[reportArgumentType]
    waiting = {name: list(labels) for name, labels in {**scene.inputs, **scene.outputs}.items()}
    ports, trace = {name: getattr(unit, name) for name in waiting}, {name: [] for name in waiting}

    async def bench(context: SimulatorContext) -> None:
        for cycle in range(scene.cycles):
            for name in scene.inputs:
                context.set(ports[name].valid, bool(waiting[name]))
                if waiting[name] and hasattr(ports[name].payload, "last"):
                    context.set(ports[name].payload.last, waiting[name][0].endswith("*"))
            for name in scene.outputs:
                context.set(ports[name].ready, cycle not in scene.stalls)
            for name, port in ports.items():
                is_valid, is_ready = context.get(port.valid), bool(context.get(port.ready))
                trace[name].append((waiting[name][0] if is_valid else "", is_ready))
                if is_valid and is_ready:
                    waiting[name].pop(0)
            await context.tick()

    simulator = Simulator(unit)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return trace


def waveform(kind: str) -> str:
    """A fenced block of text, with a column for each cycle."""
    scene = SCENES[kind]
    rows = {"cycle": [str(cycle) for cycle in range(scene.cycles)]}
    for name, cycles in _trace(scene).items():
        if name not in scene.hidden:
            rows[f"{name}_valid"] = ["_‾"[bool(label)] * _COLUMN for label, _ in cycles]
            rows[f"{name}_ready"] = ["_‾"[is_ready] * _COLUMN for _, is_ready in cycles]
            rows[name] = [label for label, _ in cycles]
    lines = (name.ljust(16) + "".join(cell.ljust(_COLUMN) for cell in cells) for name, cells in rows.items())
    return "\n".join(["```text", *map(str.rstrip, lines), "```"])
