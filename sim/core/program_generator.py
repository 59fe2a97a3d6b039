"""Random programs for a whole core, which store every result where a bench can check it."""

from collections.abc import Callable, Iterable, Sequence
from random import Random

from ...hw.core.build import Build
from ...hw.formats.blocks import ceil_div
from .bursts.draft import Draft
from .bursts.products import ProductBursts
from .bursts.transfers import TransferBursts
from .bursts.units import UnitBursts
from .bursts.vectors import VectorBursts
from .listing import Assembled, Listing
from .scalar_steps import ScalarSteps

# Results stay in the scratchpad for so many bursts, so that their stores do not hold up the next engine.
_BURSTS_UNSTORED = 3
# A short program has short bursts.
_LEAST_WORK_PER_COMMAND = 100


# Each kind of burst, as often as it should come.
EVERYTHING = (*["vectors"] * 4, *["products", "transfers"] * 2, "functions", "scalars", "recurrences", "mixes")
ARITHMETIC = ("functions", "mixes", "mixes", "recurrences", "products")


def random_program(
    build: Build, seed: str, work: int, address_bits: int, kinds: Sequence[str] = EVERYTHING
) -> Assembled:
    """Bursts of the `kinds` that the build has, until they would take about `work` cycles one by one."""
    draft = Draft(build, random := Random(seed), address_bits)
    bursts, coming = _bursts(draft), list[str]()
    if "scalars" in kinds:
        draft.scalars.report_start()
    while draft.listing.work < work:
        coming, draft.burst = coming or random.sample(kinds, len(kinds)), draft.burst + 1
        bursts[coming.pop()](min(random.choice((1, 2, 3, 5, 10)), ceil_div(work, _LEAST_WORK_PER_COMMAND)))
        draft.store(row for row, burst in draft.unstored.items() if burst <= draft.burst - _BURSTS_UNSTORED)
    draft.store(draft.unstored)
    draft.scalars.report_saturations()
    return draft.listing.finish()


def _bursts(draft: Draft) -> dict[str, Callable[[int], None]]:
    vector, matrix, units = VectorBursts(draft), ProductBursts(draft), UnitBursts(draft)
    return {
        "vectors": vector.vectors,
        "functions": vector.functions,
        "products": matrix.products,
        "transfers": TransferBursts(draft).transfers,
        "scalars": draft.scalars.add_some,
        "recurrences": units.recurrences if draft.build.kda else matrix.products,
        "mixes": units.mixes if draft.build.attnres else vector.functions,
    }


def hopping_programs(build: Build, seed: str, address_bits: int) -> list[Assembled]:
    """Three that test the program cache, if they run in turn.

    Two jump to each of its lines from the last down, before any is fetched ahead, so the second shows whether the cache
    has forgotten the first. The third always jumps to a line whose slot is still being filled with another.
    """
    slots = build.program_lines
    down, ahead = range(slots - 1, 0, -1), range(slots + 1, (slots + 1) ** 2, slots + 1)
    return [_hopping(build, f"{seed} {at}", address_bits, lines) for at, lines in enumerate((down, down, ahead))]


def _hopping(build: Build, seed: str, address_bits: int, lines: Iterable[int]) -> Assembled:
    listing = Listing(build, random := Random(seed), address_bits)
    ScalarSteps(listing, random).visit_lines(lines)
    return listing.finish()
