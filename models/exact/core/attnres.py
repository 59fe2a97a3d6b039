"""The AttnRes engine."""

import numpy as np

from ....hw.core.instructions import ROW, Blend
from ....hw.formats.blocks import Blocks, ceil_div
from .. import attnres
from ..floats import Numbers, from_blocks, to_blocks
from .storage import Storage, Values


def run_attnres(storage: Storage, instruction: Blend, values: Values) -> None:
    each, params, form = instruction, storage.build.attnres, storage.build.floats
    assert params
    row, token = np.arange(ceil_div(params.width, ROW)), np.arange(values.y)[:, None]

    def beats_of(rows: Numbers) -> Blocks:
        """The beats of a row share its exponent. The unit has at most a row's lanes."""
        x = rows.each(lambda part: part.reshape(*part.shape[:-2], -1)[..., : params.width])
        blocks = to_blocks(form, x, params.vector_bits, ROW)
        return Blocks(blocks.mantissas, blocks.element_exponents()[..., :: params.lanes], params.lanes)

    source = np.arange(each.sources)[:, None, None]
    if each.opens:
        storage.blended = [storage.read(each.query + row)]
    storage.blended.append(storage.read(each.first + (source * len(row) + row) * each.row_step + token))
    if not each.closes:
        return
    query, *parts = storage.blended
    storage.blended = [query]
    sources = Numbers(*map(np.concatenate, zip(*parts, strict=True)))
    mixed = from_blocks(form, attnres.mix(params, beats_of(sources), beats_of(query)).mix, params.vector_bits)
    result = Numbers.zeros(values.y, len(row) * ROW)
    result.put((..., slice(params.width)), mixed)
    storage.write(each.result + row * each.row_step + token, result.each(lambda part: part.reshape(values.y, -1, ROW)))
