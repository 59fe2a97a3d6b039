"""The program, the sequencer and the command queues together."""

from dataclasses import dataclass, fields
from typing import Self

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, flipped

from ....hw.core.build import STEP_BITS, Build
from ....hw.core.chip import STATUS_BAD_HEADER
from ....hw.core.encoding import FieldWidths, instruction_bytes
from ....hw.core.instructions import KINDS, SATURATING, Engine, Instruction
from ....hw.core.latencies import Latencies, is_pipelined
from ....hw.core.repertoire import Repertoire, awaited_engines, used_values
from ....hw.formats.blocks import ceil_div
from ...common.block import Block, place
from ...common.records import drive, join, record
from ..ports import PERMITS, PickPort, command_layout, memory_beats, memory_reads, pick_read, table_write
from .command_queue import CommandQueue
from .logic_rom import RomWords
from .ports import body_layout, instruction_layout
from .program_cache import ProgramCache
from .rom_program import RomContents, RomProgram
from .sequencer import Sequencer, SequencerParams


@dataclass(frozen=True, kw_only=True)
class ControlParams:
    """The fields are those of a `Build`. `kinds` has the instruction of each engine that is there."""

    kinds: tuple[type[Instruction], ...]
    widths: FieldWidths
    queue_depths: tuple[int, ...]
    tokens: int
    ranks: int
    pick_bits: int
    table_entries: int
    rom: tuple[Instruction, ...]
    program_lines: int
    port_bytes: int
    signature: bytes
    counts_saturations: bool
    repertoire: Repertoire
    pipeline: int
    memory_ports: int
    latencies: Latencies

    @property
    def engines(self) -> dict[Engine, type[Instruction]]:
        return {kind.engine: kind for kind in self.kinds if kind.engine is not None}

    @classmethod
    def of(cls, build: Build) -> Self:
        shared = (field.name for field in fields(cls) if field.name != "kinds")
        return cls(kinds=tuple(build.engines.values()), **{name: getattr(build, name) for name in shared})


class Control(Block):
    """Runs the program from reset until it `ends` with its `answer`. `Sequencer` and `CommandQueue` state the timing.

    Each engine has a stream of commands that is named after it, one of permits if it leads, and a bit in `finished`.
    Without a ROM, the program comes through `reads` and `beats`, and the end waits for any that are under way. Only
    simulations read `step`, the number of the instruction in hand, and `dispatched`, which has a bit for each engine.
    """

    finished: Signal
    saturates: Signal
    picks: PickPort
    table: stream.Interface
    reads: stream.Interface
    beats: stream.Interface
    ends: Signal
    answer: Signal
    step: Signal
    dispatched: Signal

    def __init__(self, params: ControlParams) -> None:
        self.params, widths = params, params.widths
        ports = {
            **{
                f"{engine.name.lower()}_commands": Out(stream.Signature(command_layout(kind, widths, params.tokens)))
                for engine, kind in params.engines.items()
            },
            **{f"{each.name.lower()}_permits": Out(PERMITS) for each in params.engines if params.latencies.leads[each]},
            "finished": In(len(Engine)),
            "picks": Out(pick_read(params.tokens, params.ranks, params.pick_bits)),
            "table": In(table_write(widths.address)),
            "ends": Out(1),
            "answer": Out(widths.word),
            "step": Out(STEP_BITS),
            "dispatched": Out(len(Engine)),
        }
        ports |= {"saturates": In(len(SATURATING))} if params.counts_saturations else {}
        if not params.rom:
            ports |= {"reads": Out(memory_reads(widths.wide)), "beats": In(memory_beats(params.port_bytes))}
        super().__init__("control", params, ports)

    def commands(self, engine: Engine) -> stream.Interface:
        return getattr(self, f"{engine.name.lower()}_commands")

    def permits(self, engine: Engine) -> stream.Interface:
        return getattr(self, f"{engine.name.lower()}_permits")

    def build(self) -> Module:
        m, params = Module(), self.params
        contents = RomContents(params.rom, params.widths) if params.rom else None
        program = place(m, "program", RomProgram(contents) if contents else self._cache())
        sizes = SequencerParams(
            widths=params.widths,
            repertoire=params.repertoire,
            engines=tuple(params.engines),
            body_bits=len(program.instructions.word.body),
            step_bits=len(program.instructions.step),
            tokens=params.tokens,
            ranks=params.ranks,
            pick_bits=params.pick_bits,
            table_entries=params.table_entries,
            latencies=params.latencies,
        )
        sequencer = place(m, "sequencer", Sequencer(sizes), finished=self.finished)
        if params.counts_saturations:
            drive(m, sequencer, saturates=self.saturates)
        join(m, program.instructions, sequencer.instructions)
        join(m, sequencer.picks, flipped(self.picks))
        join(m, flipped(self.table), sequencer.table)
        for engine in params.engines:
            if contents is None or contents.bodies[engine]:
                self._queue(m, engine, sequencer, contents)
        drive(m, self, step=program.instructions.step, dispatched=sequencer.dispatched)
        if isinstance(program, ProgramCache):
            join(m, program.reads, flipped(self.reads))
            join(m, flipped(self.beats), program.beats)
            drive(m, program, stops=sequencer.ends)
            drive(m, self, ends=(sequencer.ends | program.refuses) & program.idle)
            drive(m, self, answer=Mux(program.refuses, STATUS_BAD_HEADER, sequencer.answer))
        else:
            drive(m, self, ends=sequencer.ends, answer=sequencer.answer)
        return m

    def _cache(self) -> ProgramCache:
        params, widths = self.params, self.params.widths
        layout = instruction_layout(widths, max(body_layout(kind, widths).size for kind in KINDS))
        assert ceil_div(layout.size, 8) == instruction_bytes(widths)
        return ProgramCache(
            layout,
            lines=params.program_lines,
            port_bytes=params.port_bytes,
            address_bits=widths.wide,
            signature=params.signature,
            registered=is_pipelined(params.pipeline),
            memory_ports=params.memory_ports,
        )

    def _queue(self, m: Module, engine: Engine, sequencer: Sequencer, contents: RomContents | None) -> None:
        """Adds an engine's queue.

        With a ROM, an entry holds the command's number, and only the values and waits that some command has.
        """
        params, name, commands = self.params, engine.name.lower(), self.commands(engine)
        layout, body = commands.payload.shape(), body_layout(params.engines[engine], params.widths)
        values, awaited, rom = [key for key in layout.members if key not in body.members], params.engines, None
        if contents:
            own = [each for each in params.rom if each.engine == engine]
            values, rom = used_values(own), RomWords(contents.bodies[engine], body.size)
            awaited = [each for each in awaited_engines(own) if each in params.engines]

        bits, depth = {key: layout[key].width for key in values}, params.queue_depths[engine]
        entry = record(body=rom.address_bits if rom else body.size, **bits)
        leads, registered = params.latencies.leads[engine] > 0, is_pipelined(params.pipeline)
        bypassed = sum(
            1 << at for at, each in enumerate(awaited) if not params.latencies.hand_over_between(each, engine)
        )
        queue = CommandQueue(
            name, entry.size, depth, len(awaited), leads=leads, registered=registered, bypassed=bypassed, rom=rom
        )
        place(m, queue.label, queue)
        if leads:
            join(m, queue.permits, flipped(self.permits(engine)))
        given = entry(queue.inlet.payload)
        taken = record(body=rom.columns if rom else body.size, **bits)(queue.outlet.payload)
        drive(m, given, body=sequencer.instructions.word.body, **{key: sequencer.values[key] for key in values})
        drive(m, queue, owed=Cat(sequencer.owed[each] for each in awaited))
        drive(m, queue, finished=Cat(self.finished[each] for each in awaited))
        m.d.comb += [queue.inlet.valid.eq(sequencer.dispatched[engine]), sequencer.room[engine].eq(queue.inlet.ready)]

        held = body(rom.widened(taken.body) if rom else taken.body)
        drive(m, commands.payload, **{key: held[key] for key in body.members}, **{key: taken[key] for key in values})
        m.d.comb += [commands.valid.eq(queue.outlet.valid), queue.outlet.ready.eq(commands.ready)]
