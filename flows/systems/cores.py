"""A design as a core of a die, and the formats in which it serves a model."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...compiler.units import kda_unit
from ...hw.core.chip import MAX_KEPT_KIB, ChipParams
from ...hw.core.instructions import ROW
from ...hw.core.state_words import state_word_bytes
from ...hw.designs import CHIPS
from ...hw.formats.blocks import ceil_div, round_up
from ...hw.formats.storage import FP32, MXFP4, Storage, value_storage, weight_storage
from ...hw.formats.weights import CODE_BITS
from ...hw.params import UnitParams
from ...hw.technology.systems import SystemParams
from ...hw.units.mac import MacParams
from ...inputs.errors import InputError
from ...models.systems.points import Served
from ...models.systems.sizing import core_for
from ...networks.census import DENSE, HEAD, LATENT, ROUTED, ROUTERS, SHARED, Census, Weights, merged
from ...networks.quantizers.matrices import FORMATS
from .models import open_census

_KINDS = {HEAD: "head", ROUTERS: "routers", **dict.fromkeys((DENSE, SHARED, LATENT), "blocks")}

Choices = tuple[tuple[str, Any], ...]


def chip_of(design: UnitParams, dense: str | None) -> tuple[UnitParams, ChipParams]:
    """Returns the design that a die repeats, and the chip that it is or, for a MAC array, that surrounds it.

    A chip for nano's images has no MXFP4, so it is built for `k3-mini` instead. If it holds all of nano's few weights
    on the chip, it holds none of the new model's.
    """
    array = None
    if isinstance(design, MacParams):
        array = design.replace(weights="both", wide_weights=True)
        steps = {"step_tokens": array.batch, "step_sequences": array.batch}
        design = CHIPS["k3-mini"].replace(mac_cols=1, pipeline=array.pipeline, **steps)
    if not isinstance(design, ChipParams):
        raise InputError(f"{design.kind} multiplies no matrices, so it cannot serve a model; choose a chip, or mac")
    if design.model == "nano":
        design = design.replace(model="k3-mini", weights_kept_kib=design.weights_kept_kib % MAX_KEPT_KIB)
    chip = design.replace(dense=dense or design.dense)
    return array or chip, chip


def formats_of(chip: ChipParams, census: Census) -> dict[str, str]:
    """Returns the core's own formats.

    Experts keep the model's format if the array has it, and else take the dense one.
    """
    matrices = [each.storage.name for each in census.parts.get(ROUTED, ()) if each.is_matrix]
    experts = chip.kind_formats.get("experts") or (None if set(matrices) <= set(FORMATS) else chip.dense)
    cache = f"int{round_up(chip.stored_cache_bits, CODE_BITS)}"
    formats = {"dense": chip.dense, "state": _state_storage(chip, census).name, "cache": cache}
    return formats | ({"experts": experts} if experts else {})


def _state_storage(chip: ChipParams, census: Census) -> Storage:
    """A word of state also has its exponents, and ends on a byte."""
    unit = kda_unit(chip, census.recurrence.key_dim if census.recurrence else ROW)
    bits = 8 * state_word_bytes(unit)
    return Storage(f"int{ceil_div(bits, unit.lanes)}", unit.state_bits, bits - unit.lanes * unit.state_bits, unit.lanes)


def served_by(design: UnitParams, chip: ChipParams, census: Census, params: SystemParams) -> Served:
    """Systems that differ only outside their cores share the result, so that they are scored together."""
    if params.experts not in (None, *FORMATS):
        raise InputError(f"the MAC array has no experts={params.experts}; choose {', '.join(FORMATS)}")
    array = tuple(vars(design).items()) if isinstance(design, MacParams) else None
    return _served(tuple(vars(chip).items()), array, census, params.experts, params.state, params.cache)


@lru_cache(maxsize=256)
def _served(
    choices: Choices, array: Choices | None, census: Census, experts: str | None, state: str, cache: str
) -> Served:
    chip = ChipParams(**dict(choices))

    def stored(weights: Weights) -> Weights:
        name = chip.kind_formats.get(_KINDS.get(weights.part, "attention"), chip.dense)
        if not (weights.is_matrix and (name := experts if weights.part == ROUTED else name)):
            return weights
        storage = weight_storage(name)
        return replace(
            weights, storage=storage if storage == MXFP4 else replace(storage, group=chip.dense_group), extra_bytes=0
        )

    own = _state_storage(chip, census)
    formats = own if state == own.name else value_storage(state), value_storage(cache), FP32
    model = Served(replace(census, weights=merged(map(stored, census.weights))), *formats)
    return replace(
        model, core=core_for(chip, MacParams(**dict(array)) if array else None, model, open_census(chip.model).network)
    )
