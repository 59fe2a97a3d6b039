"""Gathers the tokens of each KDA command from the scratchpad."""

from enum import IntEnum, auto

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, flipped

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW, Recur, State
from ....hw.core.kda_tokens import gathering_lanes
from ....hw.core.latencies import is_pipelined
from ....hw.core.rounding_stages import rounding_schedule
from ....hw.core.sizes import TOKEN_SLOTS
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2, round_up
from ....hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ....hw.units.kda import KdaParams
from ...common.block import Block, counter, flag, named, payload_layout, place, register, resized, select, split
from ...common.records import drive, join, moves, offer, queue, record, stream_in, stream_out, tally
from ...common.sram import Sram
from ..leading import ahead, permitted
from ..loops import loop, stride
from ..ports import PERMITS, ReadPort, command_layout, scratch_read
from ..rounder import RowRounder, follow_reads
from .passes import Place, pass_layout

_BLOCKS = ("q", "k", "v")


class _Input(IntEnum):
    """A token's inputs, in the order of their reads."""

    Q = 0
    K = auto()
    V = auto()
    ALPHA = auto()
    BETA = auto()


class TokenQueue(Block):
    """Tokens in a macro, which takes one `piece` of one vector at a time.

    A token can leave two cycles after the piece that `completes` it. Its `beta` follows that piece, and takes only one.
    The writer sees to it that there is room.
    """

    write: Signal
    vector: Signal
    piece: Signal
    completes: Signal
    mantissas: Signal
    exponent: Signal
    fractions: Signal
    beta: Signal
    tokens: stream.Interface

    def __init__(self, kda: KdaParams) -> None:
        self.kda, self.lanes = kda, gathering_lanes(kda)
        self.pieces = ceil_div(kda.key_dim, self.lanes)
        ports = {
            "write": In(1),
            "vector": In(range(len(_Input))),
            "piece": In(range(self.pieces)),
            "completes": In(1),
            "mantissas": In(self.lanes * kda.vector_bits),
            "exponent": In(EXPONENT_BITS),
            "fractions": In(self.lanes * kda.state_bits),
            "beta": In(kda.state_bits),
            "tokens": stream_out(payload_layout(kda.token_fields)),
        }
        super().__init__("token_queue", kda, ports)

    def build(self) -> Module:
        m, fetch = Module(), Signal()
        writes = [named(m, f"writes_{each.name.lower()}", self.write & (self.vector == each)) for each in _Input]
        pieces = [named(m, f"is_piece{at}", self.piece == at) for at in range(self.pieces)]
        # Each part of a word has whole bytes, so that it can be written alone.
        fields = {name: [(self.mantissas, writes[at] & each) for each in pieces] for at, name in enumerate(_BLOCKS)}
        fields |= {f"{name}_exponent": [(self.exponent, writes[at])] for at, name in enumerate(_BLOCKS)}
        fields["alpha"] = [(self.fractions, writes[_Input.ALPHA] & each) for each in pieces]
        parts = [(resized(value, round_up(len(value), 8)), we) for field in fields.values() for value, we in field]
        word = Cat(value for value, _ in parts)

        completed = named(m, "completed", self.write & self.completes)
        sram = place(
            m,
            "slots",
            Sram(TOKEN_SLOTS, len(word), strobes=True),
            we=self.write,
            waddr=counter(m, "write_at", TOKEN_SLOTS, completed)[0],
            wdata=word,
            wstrb=Cat(we.replicate(len(value) // 8) for value, we in parts),
            re=fetch,
            raddr=counter(m, "read_at", TOKEN_SLOTS, fetch)[0],
        )
        low, token = 0, dict[str, Value]()
        for name, field in fields.items():
            bits, width = len(field[0][0]), round_up(len(field[0][0]), 8)
            token[name] = Cat(each[:bits] for each in split(sram.rdata[low : low + len(field) * width], width))
            low += len(field) * width

        inlet, betas = queue(m, "betas", record(beta=len(self.beta)), TOKEN_SLOTS - 1)
        offer(m, inlet, writes[_Input.BETA], beta=self.beta)
        room = Signal()
        fetched = flag(m, "fetched", fetch, room)
        offer(m, self.tokens, fetched & betas.valid, beta=betas.payload.beta, **token)
        m.d.comb += [
            betas.ready.eq(moves(self.tokens)),
            room.eq(~fetched | betas.ready),
            fetch.eq(room & tally(m, "level", TOKEN_SLOTS, completed, fetch).any()),
        ]
        return m


class Gatherer(Block):
    """Reads each head's tokens in turn, in `gathering_cycles` each, from the cycle in which their command is valid.

    With a token's last read it sends the pass that goes with it, and the token can leave `kda_read` later. A head
    with no tokens takes one cycle. At most `WAITING_PASSES` may have been sent that have not begun their last word.
    For a pipelined unit it leads by a cycle, and has `permits`.
    """

    commands: stream.Interface
    permits: stream.Interface
    reads: ReadPort
    passes: stream.Interface
    tokens: stream.Interface

    def __init__(self, kda: KdaParams, floats: FloatFormat, widths: FieldWidths, tokens: int, kept_words: int) -> None:
        self.kda, self.floats, self.address_bits, self.most_tokens = kda, floats, widths.address, tokens
        self.lanes, self.rows = gathering_lanes(kda), ceil_div(kda.key_dim, ROW)
        ports = {
            "commands": stream_in(command_layout(Recur, widths, tokens)),
            "reads": Out(scratch_read(widths.address)),
            "passes": stream_out(pass_layout(widths.address, kept_words)),
            "tokens": stream_out(payload_layout(kda.token_fields)),
        }
        ports |= {"permits": In(PERMITS)} if is_pipelined(kda.pipeline) else {}
        super().__init__("gatherer", (kda, floats, widths, tokens, kept_words), ports)

    def build(self) -> Module:
        m = Module()
        steps = self._steps(m)
        step = steps.payload
        may_start = named(m, "may_start", permitted(m, self, steps, step.sends & step.sent.ends_command))
        may_send = named(m, "may_send", may_start & (~step.sends | self.passes.ready))
        drive(m, self.reads, valid=may_send & step.sent.steps, address=step.address)
        m.d.comb += [
            steps.ready.eq(may_send & (~step.sent.steps | self.reads.ready)),
            self.passes.valid.eq(steps.ready & step.sends),
            self.passes.payload.eq(step.sent),
        ]
        self._round(m, step.tags)
        return m

    def _steps(self, m: Module) -> stream.Interface:
        """The stream of the commands' reads. A token's last `sends` a pass. A head with no tokens only sends one."""
        bits, lane_bits = self.address_bits, ceil_log2(self.lanes)
        tags = record(
            **dict.fromkeys(("is_scan", "first_row", "last_row", "as_fractions", "completes"), 1),
            part=ceil_log2(ROW // self.lanes),
            vector=ceil_log2(len(_Input)),
            piece=ceil_log2(ceil_div(self.kda.key_dim, self.lanes)),
            beta_lane=lane_bits,
        )
        layout = record(address=bits, tags=tags, sends=1, sent=self.passes.payload.shape())
        inlet, steps = ahead(m, "steps", layout, pipelined=is_pipelined(self.kda.pipeline))
        command = self.commands.payload
        step, has_tokens = inlet.payload, named(m, "has_tokens", command.y.any())
        tokens = loop(m, "tokens", command.y[: self.most_tokens.bit_length()], moves(inlet) & step.sends)
        heads = loop(m, "heads", command.heads, tokens.ends)
        token = named(m, "token", (command.x + tokens.index)[:bits])
        head = stride(m, "head_offset", bits, command.row_step * self.rows, tokens.ends, heads.ends)
        element = named(m, "beta_element", (command.first_head + heads.index)[: ceil_log2(ROW)])
        beta_row = stride(m, "beta_offset", bits, command.row_step, tokens.ends & element.all(), heads.ends)

        vector, row = self._walk_token(m, named(m, "read", moves(inlet) & has_tokens), element, step.tags)
        is_beta = named(m, "is_beta", vector == _Input.BETA)
        base = select([command[each.name.lower()] for each in _Input], vector)
        address = base + token + Mux(is_beta, beta_row, head + row)
        offer(m, inlet, self.commands.valid, address=address, sends=is_beta | ~has_tokens)
        kept = stride(m, "kept_offset", len(step.sent.kept), self.kda.words_per_head, tokens.ends, heads.ends)
        drive(
            m,
            step.sent,
            source=Mux(tokens.index.any(), Place.WORKING, Mux(command.z.any(), command.source, State.NOWHERE)),
            sink=Mux(tokens.is_last, command.sink, Place.WORKING),
            kept=command.address + command.w + kept,
            steps=has_tokens,
            result=command.result + token + head,
            row_step=command.row_step,
            ends_command=tokens.is_last & heads.is_last,
        )
        m.d.comb += self.commands.ready.eq(heads.ends)
        return steps

    def _walk_token(self, m: Module, read: Value, beta_element: Value, tags: data.View) -> tuple[Signal, Value]:
        """Steps through a token's reads, and drives their tags. Returns the vector, and the offset of its row."""
        part_bits, lane_bits = len(tags.part), len(tags.beta_lane)
        command = self.commands.payload
        vector, scanned = Signal(range(len(_Input))), Signal()
        is_beta, is_block = vector == _Input.BETA, vector < _Input.ALPHA
        scans = named(m, "scans", is_block & ~scanned if self.rows > 1 else Const(0))
        scan_row, last_scan = counter(m, "scan_row", self.rows, read & scans)
        rounds = named(m, "rounds", read & ~scans & ~is_beta)
        piece, last_piece = counter(m, "piece", ceil_div(self.kda.key_dim, self.lanes), rounds)
        ends_scan, ends_vector = named(m, "ends_scan", read & scans & last_scan), rounds & last_piece
        with m.If(ends_scan):
            m.d.sync += scanned.eq(1)
        with m.Elif(ends_vector | read & is_beta):
            m.d.sync += [scanned.eq(0), vector.eq(Mux(is_beta, _Input.Q, vector + 1))]
        drive(
            m,
            tags,
            is_scan=scans,
            first_row=scans & (scan_row == 0),
            last_row=Mux(scans, last_scan, piece[part_bits:] == self.rows - 1),
            as_fractions=~is_block,
            completes=(vector == _Input.ALPHA) & last_piece,
            part=Mux(is_beta, beta_element[lane_bits:], piece),
            vector=vector,
            piece=piece,
            beta_lane=beta_element,
        )
        if self.rows == 1:
            return vector, Const(0)
        ends_row = read & scans | rounds & piece[:part_bits].all()
        return vector, stride(m, "row_offset", self.address_bits, command.row_step, ends_row, ends_scan | ends_vector)

    def _round(self, m: Module, tags: data.View) -> None:
        """Rounds what the reads bring, and queues it."""
        kda, schedule = self.kda, rounding_schedule(self.kda.pipeline)
        stages = follow_reads(m, schedule, named(m, "has_read", moves(self.reads)), tags)
        sizes = kda.key_dim, self.lanes, kda.vector_bits, kda.state_bits
        rounder = stages.place(
            "rounder",
            RowRounder(schedule, self.floats, *sizes, spans_rows=self.rows > 1),
            row=self.reads.data,
            part=stages["part"],
            is_last=stages["last_row"],
            as_fractions=stages["as_fractions"],
        )
        if self.rows > 1:
            stages.enter("top")
            block_top = register(m, "block_top", rounder.top, stages.enable())
            m.d.comb += rounder.earlier_top.eq(Mux(stages["first_row"], FLOAT_EXPONENT_MIN, block_top))

        stages.enter("round")
        gathered = place(
            m,
            "gathered",
            TokenQueue(kda),
            write=stages.enable() & ~stages["is_scan"],
            **{name: stages[name] for name in ("vector", "piece", "completes")},
            **{name: getattr(rounder, name) for name in ("mantissas", "exponent", "fractions")},
            beta=select(split(rounder.fractions, kda.state_bits), stages["beta_lane"]),
        )
        join(m, gathered.tokens, flipped(self.tokens))
