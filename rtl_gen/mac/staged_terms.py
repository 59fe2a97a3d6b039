"""From a segment's activations and weights to its product, over several stages."""

from amaranth import Cat, Module, Signal, Value, signed
from amaranth.lib.wiring import In, Member, Out

from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import BOOTH_LEVELS, INPUT_SUM_LEVELS, SELECT_LEVELS, mac_schedule
from ..common.block import Block, split
from ..common.heap import BitHeap
from ..common.product import add_product
from ..common.stages import Stages, add_apart
from .dot import add_offset, add_rows, dot_ports, zero_offset
from .inputs import decode_inputs, input_ports, multiples_of


class StagedBlock(Block):
    """A part of an array with more than three stages. `enables` has a bit for each stage's register."""

    enables: Signal

    def __init__(self, label: str, params: MacParams, ports: dict[str, Member], size: int = 0) -> None:
        self.params = params
        super().__init__(label, (params, size), {"enables": In(params.pipeline), **ports})

    def stages(self, m: Module) -> Stages:
        return Stages(m, mac_schedule(self.params), self.enables)


class StagedInputs(StagedBlock):
    """Turns a segment's activations into their multiples and their sum, for the step `select`."""

    elements: Signal
    multiples: Signal
    input_sum: Signal
    nan: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        super().__init__(f"staged_inputs{rows}", params, input_ports(params, rows), rows)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        inputs, nan = decode_inputs(m, params, self.elements)
        if params.has_mxfp8:
            m.d.comb += self.nan.eq(nan)
        inputs = split(stages.finish("inputs", Cat(inputs), "decode"), params.activation_bits, is_signed=True)
        m.d.comb += self.multiples.eq(stages.finish("multiples", multiples_of(m, params, inputs), "multiples"))
        if params.has_int4:
            heap = BitHeap(m, "inputs", len(self.input_sum))
            for x in inputs:
                heap.add(x)
            heap.place_constant()
            heap.compress(INPUT_SUM_LEVELS)
            stages.finish_heap("partial_sum", heap, "multiples")
            m.d.comb += self.input_sum.eq(add_apart(m, "adder", heap.carry_save(), self.input_sum.shape()))
        return m


class StagedDot(StagedBlock):
    """One column's dot product over one segment, for the step `booth`."""

    multiples: Signal
    codes: Signal
    input_sum: Signal
    zero: Signal
    mxfp4: Signal
    dot: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        super().__init__(f"staged_dot{rows}", params, dot_ports(params, rows), rows)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages, heap = self.stages(m), BitHeap(m, "tree", params.dot_bits)
        mxfp4 = self.mxfp4 if params.weights == "both" else None

        def held(choice: Signal) -> Value:
            return stages.carry(choice.name, choice, "decode", "select")

        add_rows(m, heap, params, self.codes, mxfp4, self.multiples, held)
        heap.compress(SELECT_LEVELS)
        if params.has_int4:
            offset = stages.carry("offset", zero_offset(params, self.zero, mxfp4), "decode", "select")
            add_offset(m, heap, self.input_sum, offset)
        stages.finish_heap("partial_dot", heap, "select")
        heap.place_constant()
        *early, last = stages.schedule.family("tree")
        for step in early:
            heap.compress(1)
            stages.finish_heap("partial_dot", heap, step)
        words = [stages.finish("partial_dot", word, last) for word in heap.carry_save()]
        m.d.comb += self.dot.eq(stages.finish("dot", add_apart(m, "adder", words, self.dot.shape()), "dot"))
        return m


class StagedProduct(StagedBlock):
    """A dot product times its scale, from the step `booth` to the step `align`."""

    dot: Signal
    factor: Signal
    product: Signal

    def __init__(self, params: MacParams) -> None:
        form = params.scale_product
        ports = {"dot": In(signed(form.a_bits)), "factor": In(signed(form.b_bits)), "product": Out(signed(form.bits))}
        super().__init__("staged_product", params, ports)

    def build(self) -> Module:
        m, form = Module(), self.params.scale_product
        stages, heap = self.stages(m), BitHeap(m, "scaled", form.bits)
        add_product(m, heap, "scaled", form, self.dot, self.factor)
        heap.place_constant()
        heap.compress(BOOTH_LEVELS)
        stages.finish_heap("partial_product", heap, "booth")
        words = [stages.carry("partial_product", word, "lead0", "product") for word in heap.carry_save()]
        product = add_apart(m, "adder", words, self.product.shape())
        m.d.comb += self.product.eq(stages.finish("product", product, "product"))
        return m
