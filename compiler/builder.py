"""Writes steps: picks their buffers, and notes what each must wait for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..hw.core.isa import (
    FUNCTIONS,
    KDA_TARGETS,
    MAC_TARGETS,
    OPERAND_SOURCES,
    REDUCTIONS,
    Finish,
    Grows,
    Operand,
    Source,
    Start,
    Target,
    VectorInstruction,
)
from ..hw.core.tiles import passes_of
from ..hw.formats.blocks import ceil_div
from ..hw.formats.floats import FRACTION_POINT, LOGIT_POINT, FloatFormat
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..networks.uniform import uniform
from .layout import Layout
from .steps import Buffer, Choice, Hazards, MemoryName, Product, Step, UnitWork, Vectors

Value = Vectors | float
Operands = tuple[Vectors, Value, Value]

# Cycles from a step's end until a unit can use its data, or the array the weights that it picked.
_TO_MAC, _TO_KDA, _TO_MIX, _TO_EXPERT, _TO_CACHE = 2, 3, 1, 6, 2
_POINTS = {Target.KDA_ALPHA: FRACTION_POINT, Target.KDA_BETA: FRACTION_POINT, Target.LOGITS: LOGIT_POINT}
_TARGETS = {Source.CACHE: Target.CACHE, Source.PARAMETER: Target.MEMORY}
_NO_OPERAND = Operand()
_MIX_TARGETS = (Target.MIX_QUERY, Target.MIX_SOURCE, Target.MIX_LAST_SOURCE)


class Builder:
    """Steps that take from a unit's queue, or give to it, run in the order that they are written."""

    def __init__(self, layout: Layout, kda: KdaParams | None, attnres: AttnResParams | None) -> None:
        self.layout, self.params, self.network = layout, layout.params, layout.network
        self.lanes, self.steps = layout.params.vector_lanes, list[Step]()
        self._kda, self.attnres, self._shapes = kda, attnres, dict(layout.network.tensors(one_expert=True))
        # The most positions that a step attends to, and the most heads that share one.
        self.positions, self.most_heads = self.network.max_positions, uniform(self.network).kda.heads
        self._hazards = Hazards()
        self._anchor: Step | None = None

    def rows(self, length: int) -> int:
        return ceil_div(length, self.lanes)

    def anchor(self) -> None:
        """No later step runs before the latest one, which keeps work that needs no input from running far ahead."""
        self._anchor = self.steps[-1]

    def buffer(self, name: str, length: int, repeats: int = 1, memory: MemoryName = "scratch") -> Vectors:
        rows = self.rows(length)
        source = Source.CACHE if memory == "cache" else Source.SCRATCH
        return Vectors(source, length, repeats, Buffer(name, memory, rows * repeats), stride=rows * (repeats > 1))

    def parameter(self, name: str, length: int, repeats: int = 1, first: int = 0, step: int = 1) -> Vectors:
        """Every `step`th element of a small tensor, from `first` on."""
        assert repeats == 1 or length % self.lanes == 0
        return self.layout.parameter(name, length, repeats, first, step)

    def logged(self, name: str, length: int, repeats: int, make: Callable[[], Vectors]) -> Vectors:
        """One of the KDA unit's projected inputs, which a streaming chip can keep for a replay."""
        return make()

    def activations(self, name: str, a: Vectors, b: Value = 1.0, c: Value = 0.0, *, fp8: bool = False) -> Buffer:
        """Write these in the order that matrices first use them."""
        words = Buffer(name, "activations", ceil_div(a.length, self.params.mac_rows))
        self.send(
            name, Target.MAC_FP8 if fp8 else Target.MAC, a, b, c, into=Vectors(Source.ZERO, a.length, buffer=words)
        )
        return words

    def matrix(
        self, name: str, x: Buffer, length: int = 0, repeats: int = 1, first: int = 0, choice: Choice | None = None
    ) -> Vectors:
        """A matrix's outputs from `first` on, or all of them. Exactly one step must take them, as its `a`."""
        outputs, inputs = self._shapes[name.format(0)]
        length = length or outputs
        product = Product(name, inputs, outputs, first, length * repeats, x, choice)
        return Vectors(Source.MAC, length, repeats, product=product)

    def transposed(self, name: str, x: Buffer, first: int, inputs: int) -> Vectors:
        """`inputs` rows of a matrix, from `first` on, weighted by `x` and added up."""
        outputs = self._shapes[name][1]
        return Vectors(Source.MAC, outputs, product=Product(name, inputs, outputs, first, outputs, x, transposed=True))

    def compute(
        self, name: str, a: Vectors, b: Value = 1.0, c: Value = 0.0, *, into: Vectors | None = None, **options: Any
    ) -> Vectors:
        """`finish(a * b + c)`, in the shape of `a`. Options are fields of the instruction."""
        if options.get("finish") in REDUCTIONS:
            grows = Grows.LENGTH if a.grows == Grows.REPEATS else Grows.NEITHER
            into = into or replace(self.buffer(name, a.repeats), grows=grows)
        into = into or replace(self.buffer(name, a.length, a.repeats), grows=a.grows)
        self.send(name, _TARGETS.get(into.source, Target.SCRATCH), a, b, c, into=into, **options)
        return into

    def accumulate(self, name: str, a: Vectors, b: Value) -> Vectors:
        """The sum of `a * b` over its repeats."""
        total = self.buffer(name, a.length)
        return self.compute(name, a, b, total, into=total, start=Start.FIRST_REPEAT)

    def send(
        self,
        name: str,
        target: Target,
        a: Vectors,
        b: Value = 1.0,
        c: Value = 0.0,
        *,
        into: Vectors | None = None,
        **options: Any,
    ) -> Step:
        operands: dict[str, Value] = {"a": a, "b": b, "c": c}
        vectors = {key: each for key, each in operands.items() if isinstance(each, Vectors)}
        parameters = [each for each in vectors.values() if each.source == Source.PARAMETER]
        assert len(parameters) <= 1 and all(each.source in OPERAND_SOURCES[key] for key, each in vectors.items())
        finish = options.get("finish", Finish.NONE)
        exp2_point = FloatFormat(self.params.vector_bits).fraction_bits
        defaults = {
            "point": exp2_point if finish == Finish.EXP2 else _POINTS.get(target, 0),
            "length": a.length,
            "repeats": a.repeats,
            "grows": a.grows,
            **({"packing": parameters[0].packing, "parameter_point": parameters[0].point} if parameters else {}),
        }
        instruction = VectorInstruction(
            a=_NO_OPERAND, b=_NO_OPERAND, c=_NO_OPERAND, target=target, **defaults | options
        )
        step = Step(name, instruction, operands, into, self._usual_cycles(instruction))
        self._order(step, a)
        self.steps.append(step)
        return step

    def _usual_cycles(self, instruction: VectorInstruction) -> int:
        """Attention is planned for a cache that is a third full."""
        usual = ceil_div(self.positions, 3)
        length = usual if instruction.grows == Grows.LENGTH else instruction.length
        return self.rows(length) * (usual if instruction.grows == Grows.REPEATS else instruction.repeats)

    def _job(self, step: Step, a: Vectors) -> UnitWork | None:
        writer, params = self._hazards.writer, self.params
        if product := a.product:
            tiles = ceil_div(product.inputs, params.mac_rows) * ceil_div(product.outputs, params.mac_cols)
            tiles *= passes_of(self.layout.format_of(product))
            picked = [(product.choice.pick, _TO_EXPERT)] if product.choice else []
            return UnitWork(Source.MAC, tiles, params.mac.latency, ((writer[product.activations], _TO_MAC), *picked))
        if a.source == Source.KDA and (kda := self._kda):
            feeders = tuple((writer[target.name], _TO_KDA) for target in KDA_TARGETS)
            return UnitWork(Source.KDA, a.repeats * kda.cycles_per_head, kda.latency - kda.cycles_per_head + 2, feeders)
        if a.source == Source.MIX and (mix := self.attnres):
            return UnitWork(Source.MIX, 2 * mix.beats - step.cycles, mix.latency, ((writer[Source.MIX], _TO_MIX),))
        return None

    def _order(self, step: Step, a: Vectors) -> None:
        hazards, instruction = self._hazards, step.instruction
        step.job = self._job(step, a)
        if self._anchor:
            step.after[self._anchor] = 0
        for thing in (*step.reads, *([Source.PICKED] if a.source == Source.PICKED else [])):
            hazards.read(step, thing)
        if step.job:
            hazards.write(step, step.job.unit)
            for feeder, _ in step.job.feeders:
                step.after.setdefault(feeder, 0)
        if instruction.finish == Finish.PICK:
            hazards.write(step, Source.PICKED, 1)
        if instruction.target in _MIX_TARGETS:
            hazards.write(step, Source.MIX)
        elif instruction.target in (*MAC_TARGETS, *KDA_TARGETS):
            # Source and Target are both integers, so a target's key must not be one.
            hazards.write(step, "MAC" if instruction.target in MAC_TARGETS else instruction.target.name)
        if step.result and step.result.buffer:
            late = instruction.finish in REDUCTIONS or (instruction.finish in FUNCTIONS and step.cycles == 1)
            hazards.write(step, step.result.buffer, _TO_CACHE if instruction.target == Target.CACHE else int(late))
