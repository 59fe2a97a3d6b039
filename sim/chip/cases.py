"""Runs for the cocotb bench of a chip, with the memory that its exact model leaves."""

import struct
from dataclasses import dataclass, replace

from ...compiler.compiler import Compiled
from ...compiler.layout import Workload
from ...hw.core.chip import DONE_RESPONSE, STATUS_BAD_HEADER, STATUS_BAD_TOKEN, STATUS_DONE
from ...hw.core.registers import Status
from ...models.exact.chip import decode_exactly
from ...networks.nano_image import HEADER_WORDS, run_header, with_outputs
from .memory import MEMORY_TIMINGS, MemoryTiming


@dataclass(frozen=True)
class Run:
    """Memory before and after, and the answer. Only `rewritten` bytes may hold other values on the way.

    On AXI, a `fault` is the bit of the status register that the bench is to provoke in mid-run.
    """

    image: bytes
    expected: bytes
    answer: int = DONE_RESPONSE
    rewritten: range = range(0)
    fault: Status | None = None


@dataclass(frozen=True)
class ChipCase:
    """Runs with no reset between them. If `interrupted`, a reset first cuts one off after its first write."""

    name: str
    runs: tuple[Run, ...] = ()
    timing: MemoryTiming = MEMORY_TIMINGS["timed"]
    interrupted: bool = False


def good_run(compiled: Compiled, seed: int, positions: int, prompt: int = 0, group: int = 0) -> Run:
    layout = compiled.layout
    workload = layout.seeded(seed, min(positions, layout.network.max_positions), prompt, group)
    return expected_run(compiled, layout.write_image(workload), workload)


def expected_run(compiled: Compiled, image: bytes, decoded: Workload, status: int = STATUS_DONE) -> Run:
    exact, layout = decode_exactly(compiled, [decoded]), compiled.layout
    expected = layout.memory_after(image, exact.logits[0], exact.argmaxes[0], exact.contexts[0], status)
    return Run(image, expected, rewritten=layout.rewritten)


def with_word(image: bytes, address: int, word: int) -> bytes:
    return image[:address] + struct.pack("<I", word) + image[address + 4 :]


def bad_header_run(good: Run, word: str, value: int) -> Run:
    image = with_word(good.image, 4 * HEADER_WORDS.index(word), value)
    return Run(image, with_word(image, run_header(good.image).status_address, STATUS_BAD_HEADER))


def bad_token_run(compiled: Compiled, seed: int, position: int, token: int) -> Run:
    """The positions before the bad id are decoded and written."""
    workload = compiled.layout.seeded(seed, position + 1)
    image = compiled.layout.write_image(replace(workload, tokens=(*workload.tokens[:position], token)))
    if not position:
        return Run(image, with_outputs(image, [], [], STATUS_BAD_TOKEN))
    return expected_run(compiled, image, replace(workload, tokens=workload.tokens[:position]), STATUS_BAD_TOKEN)


def chip_cases(compiled: Compiled, seed: int) -> list[ChipCase]:
    sizes, one_token = compiled.layout.network, good_run(compiled, seed, 1)
    bad_words = {"magic": 0, "hidden": sizes.hidden + 2, "tokens": 0, "logits_address": 4}
    bad_token = bad_token_run(compiled, seed, min(1, sizes.max_positions - 1), sizes.vocabulary)
    other_group = good_run(compiled, seed + 2, 2, group=(0, *compiled.layout.groups)[-1])
    faults = (replace(one_token, fault=fault) for fault in (Status.READ_ERROR, Status.WRITE_ERROR, Status.ABORTED))
    on_axi = [ChipCase("bus_errors_and_abort", (*faults, one_token))] if compiled.machine.params.bus == "axi" else []
    return [
        ChipCase("idle_after_reset"),
        ChipCase("prompt_then_greedy", (good_run(compiled, seed + 1, 3, prompt=2),)),
        ChipCase("bad_headers", tuple(bad_header_run(one_token, *each) for each in bad_words.items())),
        ChipCase("bad_token_then_stress", (bad_token, other_group), MEMORY_TIMINGS["slow-stress"]),
        ChipCase("reset_in_mid_run", (good_run(compiled, seed + 3, 2),), MEMORY_TIMINGS["stress"], interrupted=True),
        *on_axi,
    ]
