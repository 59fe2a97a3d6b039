"""Runs a chip from its command to its answer, on the exact model or on the RTL beside it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler.compiler import Compiled, compile_chip
from ..compiler.layout import Workload
from ..compiler.streaming_layout import StreamingLayout
from ..hw.core.chip import DONE_RESPONSE
from ..hw.core.streaming import StreamingMachine
from ..hw.formats.blocks import Floats, Ints
from ..hw.params import Arithmetic
from ..models.exact.chip import Decoded, decode_exactly
from ..models.exact.floats import Numbers
from ..networks.context import Context
from ..networks.k3_workload import K3Workload
from ..networks.nano_image import describe_address, read_outputs
from ..networks.uniform import uniform
from ..sim.chip.differences import first_difference
from ..sim.chip.fast import Simulated, build_simulator, simulate
from ..sim.chip.memory import MemoryTiming
from ..toolchain.process import run_together, stop_if_abandoned
from ..toolchain.progress import Progress
from .generation import chip_rtl
from .layer_costs import LayerOutputs


@dataclass(frozen=True)
class Pass:
    """By position: the input, the logits as they are written, their argmax, and each layer's output."""

    inputs: tuple[int, ...]
    logits: Ints
    argmaxes: Ints
    layers: Floats
    context: Context | None
    simulated: Simulated | None = None
    difference: str | None = None

    def first(self, count: int) -> "Pass":
        return replace(
            self, **{name: getattr(self, name)[:count] for name in ("inputs", "logits", "argmaxes", "layers")}
        )


def inputs_of(workload: Workload, argmaxes: Ints) -> tuple[int, ...]:
    return (*workload.prompt, *argmaxes[len(workload.prompt) - 1 : -1].tolist())


@dataclass(frozen=True)
class Runner:
    """`built` is the chip as it was compiled for its own model. Without a memory's `timing`, no RTL is simulated."""

    built: Compiled
    timing: MemoryTiming | None
    seed: int
    progress: Progress
    arithmetic: Arithmetic

    def run(self, compiled: Compiled, workload: Workload, image: bytes | None = None) -> Pass:
        outputs = LayerOutputs(compiled)

        def watch(step: int, result: Numbers) -> None:
            stop_if_abandoned()
            outputs(step, result)

        def model() -> Decoded:
            return decode_exactly(compiled, [workload], watch)

        if not self.timing:
            self.progress("running the exact model")
            exact, simulated, difference = model(), None, None
            logits, argmaxes = exact.logits[0], exact.argmaxes[0]
        else:
            content = image or compiled.layout.write_image(workload)
            jobs: list[Any] = [lambda: self._simulate(content, len(workload.tokens)), model]
            simulated, exact = run_together(jobs)
            logits, argmaxes = read_outputs(content, simulated.memory)
            difference = self._difference(compiled, workload, content, simulated, exact)
        inputs = inputs_of(workload, argmaxes)
        return Pass(inputs, logits, argmaxes, outputs.rows(), exact.contexts[0], simulated, difference)

    def _simulate(self, image: bytes, tokens: int, *, keep_rows: bool = False) -> Simulated:
        machine = self.built.machine
        assert self.timing
        rtl = chip_rtl(self.built, progress=self.progress, arithmetic=self.arithmetic)
        simulator = build_simulator(machine, rtl, self.progress)
        self.progress(f"simulating {tokens} tokens")
        return simulate(simulator, machine, [image], self.timing, self.seed, keep_rows=keep_rows)[0]

    def _difference(
        self, compiled: Compiled, workload: Workload, image: bytes, simulated: Simulated, exact: Decoded
    ) -> str | None:
        expected = compiled.layout.memory_after(image, exact.logits[0], exact.argmaxes[0], exact.contexts[0])
        if (simulated.memory, simulated.response) == (expected, DONE_RESPONSE):
            return None
        self.progress("looking for the first step that differs")
        rows = self._simulate(image, len(workload.tokens), keep_rows=True).rows
        if found := first_difference(compiled, workload, rows):
            return str(found)
        wrong = np.flatnonzero(np.frombuffer(simulated.memory, np.uint8) != np.frombuffer(expected, np.uint8))
        place = describe_address(image, int(wrong[0])) if len(wrong) else "the answer"
        return f"no step that ran differs, but {place} does"

    def speculate(self, compiled: Compiled, workload: K3Workload, drafts: tuple[int, ...]) -> tuple[list[Pass], int]:
        """Checks drafts of what follows the prompt, replays those that are right, and goes on. Also counts those."""
        layout, machine, passes = compiled.layout, self.built.machine, list[Pass]()
        assert isinstance(layout, StreamingLayout) and isinstance(machine, StreamingMachine)
        *earlier, newest = workload.prompt
        context, further = workload.context or layout.first_context(), len(workload.tokens) - len(workload.prompt)

        def run(program: Compiled, tokens: tuple[int, ...], start: Context, prompt_length: int = 0) -> Context:
            passes.append(
                self.run(program, replace(workload, tokens=tokens, prompt_length=prompt_length, context=start))
            )
            return passes[-1].context or start

        if earlier:
            context = run(compiled, tuple(earlier), context)
        checked = run(compile_chip(layout.variant(machine, "draft")), (newest, *drafts), context)
        argmaxes = passes[-1].argmaxes.tolist()
        kept = next((at for at, draft in enumerate(drafts) if draft != argmaxes[at]), len(drafts)) + 1
        cache, log = checked.cache[: (context.position + kept) * layout.sizes.entry_bytes], checked.log
        context = replace(context, cache=cache, log=log[: kept * layout.sizes.log_bytes])
        passes[-1] = replace(passes[-1].first(kept), context=Context(context.position + kept, context.state, cache))
        if "kda" in uniform(layout.network).layers:
            left = run(compile_chip(layout.variant(machine, "replay")), (newest, *drafts)[:kept], context)
            passes[-1] = replace(passes[-1].first(0), context=replace(left, log=b""))
        if further:
            run(compiled, (argmaxes[kept - 1], *[0] * (further - 1)), passes[-1].context or context, 1)
        return passes, kept - 1
