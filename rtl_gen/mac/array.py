"""The MAC array."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream

from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import mac_schedule
from ..common.block import Block, flag, named, register, stream_ports
from ..common.pacing import PacedStages
from ..common.port_registers import inner_streams
from ..common.staged_scaling import share_exponent
from .beats import column_weights, is_mxfp4, segment_elements, segment_exponent, tile_exponent
from .column import Column
from .dequantizer import scale_step
from .inputs import SegmentInputs


class MacArray(Block):
    """Multiplies a weight tile by a slice of activations in every cycle, and sums until a tile is `last`.

    A result follows its last tile by `params.latency` cycles, and the whole pipeline stops while a result waits.
    """

    weights: stream.Interface
    activations: stream.Interface
    results: stream.Interface

    def __init__(self, params: MacParams) -> None:
        self.params, self.arithmetic = params, params.arithmetic
        super().__init__("mac", params, stream_ports(params.streams))

    def build(self) -> Module:
        m, params = Module(), self.params
        weights, activations, results = inner_streams(m, self, params.streams, registered=params.registered_ports)
        stages, tile = PacedStages(m, mac_schedule(params)), weights.payload
        stages.make(last=tile.last, mxfp4=is_mxfp4(params, tile))
        ends_sum = {"accumulate": stages.at("accumulate", "last")}
        ready, has_result = stages.pace(
            weights.valid & activations.valid, results.ready, passes=ends_sum, in_lockstep=True
        )
        m.d.comb += [
            weights.ready.eq(ready & activations.valid),
            activations.ready.eq(ready & weights.valid),
            results.valid.eq(has_result),
        ]

        control = {
            "mxfp4": stages["mxfp4"],
            "late_mxfp4": stages.at(scale_step(stages.schedule), "mxfp4"),
            "first": ~flag(m, "mid_sum", ~stages.at("align", "last"), stages.enable("align")),
            "pending": stages.is_offered("accumulate"),
        }
        exponent, vectors = named(m, "tile_exponent", tile_exponent(params, tile)), []
        for vector in range(params.batch):
            shared = control | self._vector_inputs(stages, activations.payload, vector, exponent)
            prefix = f"vector{vector}_" if params.batch > 1 else ""
            columns = [
                stages.place(f"{prefix}column{index}", Column(params), **shared, **column_weights(params, tile, index))
                for index in range(params.cols)
            ]
            vectors.append(self._result(stages, vector, columns))
        m.d.comb += results.payload.eq(Cat(fields[name] for name in vectors[0] for fields in vectors))
        return m

    def _vector_inputs(self, stages: PacedStages, beat: data.View, vector: int, exponent: Value) -> dict[str, Value]:
        params, scaled_in = self.params, scale_step(stages.schedule)
        inputs, exponents, nans = dict[str, Value](), [], []
        for index, rows in enumerate(params.segments):
            elements = segment_elements(params, beat, vector, rows)
            segment = stages.place(f"inputs{vector}_{index}", SegmentInputs(params, len(rows)), elements=elements)
            exponents.append(segment_exponent(stages.m, params, beat, vector, index, exponent))
            inputs[f"multiples{index}"] = segment.multiples
            if params.has_int4:
                inputs[f"input_sum{index}"] = segment.input_sum
            if params.has_mxfp8:
                nans += [segment.nan, beat.scales[vector][index].all()]
        inputs["exponents"] = stages.carry(f"exponents{vector}", Cat(exponents), "decode", scaled_in)
        if params.has_mxfp8:
            inputs["input_nan"] = stages.carry(f"nan{vector}", Cat(nans).any(), "decode", scaled_in)
        return inputs

    def _result(self, stages: PacedStages, vector: int, columns: list[Column]) -> dict[str, Signal]:
        """One vector's part of each field of the result, in the payload's order."""
        top = stages.largest(
            f"vector{vector}_top", [column.top for column in columns], stages.schedule.family("largest")
        )
        stages.enter("share")
        stages["top"] = top
        stages.run("share", share_exponent, f"share{vector}", bits=self.params.output_bits)
        stages.m.d.comb += [column.shared_exponent.eq(stages.at("distance", "shared_exponent")) for column in columns]
        stages.enter("round")
        fields = {
            "mantissas": Cat(column.mantissa for column in columns),
            "exponents": stages["shared_exponent"],
            "overflow": stages["out_of_range"],
        }
        if self.params.has_nan:
            fields["nan"] = Cat(column.nan for column in columns)
        if "round" not in stages.schedule.cuts:
            return {name: named(stages.m, f"result_{name}{vector}", each) for name, each in fields.items()}
        return {
            name: register(stages.m, f"result_{name}{vector}", each, stages.enable()) for name, each in fields.items()
        }
