"""What `run` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...hw.core.chip import ChipParams
from ...hw.formats.blocks import Floats
from ...hw.params import Arithmetic
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...sim.chip.memory import MemoryName
from .layer_costs import LayerCost
from .profile import Profile
from .timed_runs import PhaseCost

EngineName = Literal["rtl", "exact", "float"]


@dataclass(frozen=True)
class SequenceResult:
    """Each position's input token, its logits and their argmax.

    `text` is the prompt followed by what was generated. If the sequence ended early, `stopped_at` is the token that
    ended it, which is not among the inputs.
    """

    inputs: tuple[int, ...]
    argmaxes: tuple[int, ...]
    logits: Floats = field(repr=False, compare=False, metadata={"json": False})
    text: str | None = None
    stopped_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`inputs`, `argmaxes` and `logits` are those of the first of the `sequences`.

    `tokens` counts the positions of them all, from `first_position` on, without drafts that were wrong.
    Only the `rtl` engine has cycles, and only it can fail. `prefill` is the steps of the given tokens, `decode` those
    of the generated ones, and `drafting` the check of drafts with its replay.
    `worst_cosine_gap` is the largest `1 - cos` between a row of logits and the float reference's for the same inputs.
    `difference` names the first instruction in which the RTL left its exact model.
    `arithmetic` is the form of the Verilog that was simulated. `warnings` tell of results that are far from the
    float reference's, and of a checkpoint that was run in part. `saturations` counts the rows of vectors and the
    AttnRes mixes that left their range.
    """

    design: ChipParams
    engine: EngineName
    tokens: int
    inputs: tuple[int, ...]
    argmaxes: tuple[int, ...]
    logits: Floats = field(repr=False, compare=False, metadata={"json": False})
    logits_file: Path | None
    worst_cosine_gap: float
    sequences: tuple[SequenceResult, ...] = ()
    layers: tuple[LayerCost, ...] = ()
    first_position: int = 0
    accepted_drafts: int | None = None
    prefix_file: Path | None = None
    trace_file: Path | None = None
    passed: bool = True
    difference: str | None = None
    memory: MemoryName | None = None
    clock_mhz: float = DEFAULT_CLOCK_MHZ
    cycles: int | None = None
    cycles_per_token: float | None = None
    tokens_per_s: float | None = None
    bytes_read_per_token: float | None = None
    prefill: PhaseCost | None = None
    decode: PhaseCost | None = None
    drafting: PhaseCost | None = None
    profile: Profile | None = field(default=None, repr=False)
    arithmetic: Arithmetic | None = None
    saturations: int | None = None
    warnings: tuple[str, ...] = ()
