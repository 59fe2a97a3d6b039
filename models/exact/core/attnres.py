"""The AttnRes engine."""

import numpy as np

from ....hw.core.instructions import ROW, Blend
from ....hw.formats.blocks import Blocks, Ints, ceil_div
from .. import attnres
from ..floats import ZERO, from_unit, pack, to_blocks
from .storage import Storage, Values


def run_attnres(storage: Storage, instruction: Blend, values: Values) -> None:
    each, params, form = instruction, storage.build.attnres, storage.build.floats
    assert params
    row, token = np.arange(ceil_div(params.width, ROW)), np.arange(values.y)[:, None]

    def beats_of(rows: Ints) -> Blocks:
        """The beats of a row share its exponent. The unit has at most a row's lanes."""
        blocks = to_blocks(form, rows.reshape(*rows.shape[:-2], -1)[..., : params.width], params.vector_bits, ROW)
        return Blocks(blocks.mantissas, blocks.element_exponents()[..., :: params.lanes], params.lanes)

    source = np.arange(each.sources)[:, None, None]
    if each.opens:
        storage.blended = [storage.scratch[each.query + row]]
    storage.blended.append(storage.scratch[each.first + (source * len(row) + row) * each.row_step + token])
    if not each.closes:
        return
    query, *parts = storage.blended
    storage.blended = [query]
    outcome = attnres.mix(params, beats_of(np.concatenate(parts)), beats_of(query))
    mixed, storage.saturations = outcome.mix, storage.saturations + int(outcome.overflow[..., -1].sum())
    result = np.full((values.y, len(row) * ROW), pack(form, ZERO))
    result[:, : params.width] = from_unit(form, mixed.mantissas, mixed.element_exponents(), params.vector_bits)
    storage.scratch[each.result + row * each.row_step + token] = result.reshape(values.y, -1, ROW)
