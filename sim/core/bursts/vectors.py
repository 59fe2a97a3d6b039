"""Random commands for the vector engine."""

from dataclasses import replace

from ....hw.core.instructions import (
    FUNCTIONS,
    ROW,
    Finish,
    Operand,
    Rows,
    Source,
    Vector,
)
from ..vector_commands import VectorCommand, random_command, rows_touched
from .draft import Bursts


class VectorBursts(Bursts):
    def vectors(self, count: int) -> None:
        build, commands, recent = self.build, list[VectorCommand](), [0]
        routed = self.draft.scalars.route() if self.draft.sometimes() else ()
        for _ in range(count):
            earlier = commands[-1].instruction.finish if commands else Finish.NONE
            commands.append(random_command(build, self.random, recent[-3:], earlier, build.scratch_rows, routed))
            recent += rows_touched(commands[-1])[1]
        self.draft.fill({row for each in commands for row in rows_touched(each)[0]}, anew=self.draft.sometimes())
        self.draft.fill(recent[1:])
        for each in commands:
            self.draft.add_vector(each)
        if any(each.instruction.finish == Finish.PICK for each in commands):
            self.draft.scalars.report_picks()

    def functions(self, count: int) -> None:
        """Many elements for few instructions, to reach all entries of the functions' tables."""
        random, rows = self.random, min(4 + count, self.build.scratch_rows // 4)
        starts = [rows * at for at in random.sample(range(self.build.scratch_rows // rows), 4)]
        a, b, c = (Operand(source=Source.SCRATCH, address=start, row_step=1) for start in starts[:3])
        # The functions level off for arguments that are negative or far from one.
        self.draft.fill(
            range(a.address, a.address + rows), self.draft.fractions if self.draft.sometimes() else None, anew=True
        )
        self.draft.fill(range(b.address, b.address + rows), self.draft.fractions, anew=self.draft.sometimes())
        c = c if self.draft.sometimes() else Operand()
        self.draft.fill(range(c.address, c.address + rows) if c.source else ())
        for finish in (*FUNCTIONS, random.choice((Finish.NONE, Finish.FIX))):
            result = Rows(address=starts[3], row_step=1)
            each = Vector(a=a, b=b, c=c, result=result, length=rows * ROW, tokens=1, finish=finish)
            self.draft.add_vector(
                VectorCommand(replace(each, point=random.randrange(32), subtract=self.draft.sometimes()))
            )
        self.draft.filled.update(range(starts[3], starts[3] + rows))
