"""The queues and the units' stages under any stalls and resets."""

import pytest
from amaranth import Module

from kpugen.flows.generation import build_rtl
from kpugen.hw import load_design
from kpugen.rtl_gen.common.block import Block
from kpugen.rtl_gen.common.fifo import ShiftFifo, SkidBuffer, SramFifo
from kpugen.rtl_gen.common.records import link, queue, record, stream_in, stream_out
from kpugen.rtl_gen.verilog.export import export

MAC = "mac rows=1 cols=1 weights=mxfp4 activations=int8 output_bits=8"
KDA = "kda key_dim=2 value_dim=2 lanes=1 state_bits=12 vector_bits=8"
ATTNRES = "attnres width=2 sources=2 lanes=1 vector_bits=8"


class RecordQueue(Block):
    """A queue of records, as a chip's links make one."""

    def __init__(self, depth):
        super().__init__("queue", depth, {"inlet": stream_in(2), "outlet": stream_out(2)})

    def build(self):
        m = Module()
        inlet, outlet = queue(m, "records", record(low=1, high=1), self.key)
        link(m, self.inlet, inlet)
        link(m, outlet, self.outlet)
        return m


def unit(words):
    return build_rtl(load_design(*words.split()))


def queue_of(proof, depth, *, in_macro):
    """A macro's read register holds one more entry, and delays each by a cycle."""
    sizes = {"DEPTH": depth, "MOST": depth + in_macro, "CYCLES": int(in_macro)}
    return proof(export(RecordQueue(depth), "queue"), "queue", sizes)


def holding(proof, words):
    design, lines = load_design(*words.split()), []
    for stream in design.streams:
        valid, ready, *fields = stream.port_names.values()
        width, payload = sum(field.width for field in stream.fields), f"{{{', '.join(fields)}}}"
        lines += [f"wire [{field.width - 1}:0] {name};" for field, name in zip(stream.fields, fields, strict=True)]
        if stream.direction == "in":
            lines += [f"wire {valid}, {ready};"]
            lines += [f"producer #({width}) {stream.name} (clk, rst, {ready}, {valid}, {payload});"]
        else:
            lines += [f"wire {valid}, waited_{valid};", f"(* anyseq *) reg {ready};"]
            lines += [f"holds #({width}) {stream.name} (clk, rst, {valid}, {ready}, {payload}, waited_{valid});"]
    waited = " && ".join(f"waited_{each.port_names['valid']}" for each in design.streams if each.direction == "out")
    lines += [f"{design.kind} unit (.*);", f"must_reach example (!rst && {waited});"]
    return proof(build_rtl(design), "holding", steps=2, included="\n".join(lines))


@pytest.mark.parametrize(("depth", "in_macro"), [(1, False), (2, False), (3, False), (5, True)])
def test_a_queue(proof, depth, in_macro):
    queue_of(proof, depth, in_macro=in_macro).check()


@pytest.mark.parametrize(
    ("kind", "arguments", "sizes"),
    [
        (SkidBuffer, (), {"DEPTH": 1, "MOST": 1, "PASSES_THROUGH": 1}),
        (ShiftFifo, (2,), {"DEPTH": 2, "MOST": 2}),
        pytest.param(ShiftFifo, (3,), {"DEPTH": 3, "MOST": 3}, marks=pytest.mark.slow),
        pytest.param(SramFifo, (4, 1), {"DEPTH": 4, "MOST": 5, "CYCLES": 1}, marks=pytest.mark.slow),
    ],
)
def test_a_queue_of_another_kind(proof, kind, arguments, sizes):
    proof(export(kind(2, *arguments), "queue"), "queue", sizes).check()


@pytest.mark.parametrize("stages", [3, 5])
def test_the_mac_arrays_stages(proof, stages):
    proof(unit(f"{MAC} pipeline={stages}"), "mac", {"LATENCY": stages}).check()


@pytest.mark.parametrize(
    ("words", "harness"), [(f"{KDA} state=stream", "kda_core"), (KDA, "kda_commands"), (ATTNRES, "attnres")]
)
def test_a_units_stages(proof, words, harness):
    proof(unit(words), harness).check()


@pytest.mark.parametrize("words", [KDA, f"{KDA} state=stream", ATTNRES])
def test_a_waiting_output_holds(proof, words):
    holding(proof, words).check()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("level != 2'd2", "level != 2'd3"),  # overflows
        ("read_at ? slot1 : slot0", "read_at ? slot0 : slot1"),  # reorders
        ("outlet_valid = level != 2'd0", "outlet_valid = level == 2'd2"),  # keeps a beat back
    ],
)
def test_a_wrong_queue_is_refuted(proof, good, bad):
    assert queue_of(proof, 2, in_macro=False).refutes("queue_fifo", good, bad)


def test_wrong_stages_are_refuted(proof):
    faulty = (
        proof(unit(MAC), "mac").with_fault(
            "mac", "if (advance) valid_after_accumulate <=", "valid_after_accumulate <="
        ),
        proof(unit(f"{KDA} state=stream"), "kda_core").with_fault(
            "kda", "if (word_room) word_valid <=", "word_valid <="
        ),
        holding(proof, ATTNRES).with_fault(
            "attnres", "if (room_after_round) valid_after_round <=", "valid_after_round <="
        ),
    )
    assert [each.holds() for each in faulty] == [False] * len(faulty)
