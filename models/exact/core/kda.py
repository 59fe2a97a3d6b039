"""The KDA engine."""

import numpy as np

from ....hw.core.instructions import ROW, Recur, State
from ....hw.core.state_words import pack_heads, unpack_heads
from ....hw.formats.blocks import Blocks, Ints, ceil_div
from ....hw.units.kda import KdaParams
from .. import kda
from ..floats import ZERO, from_unit, pack, to_blocks, to_fraction, unpack
from .storage import Storage, Values


def run_kda(storage: Storage, instruction: Recur, values: Values) -> None:
    each, params = instruction, storage.build.kda
    assert params
    kept = (each.address + values.w + np.arange(each.heads) * params.words_per_head).tolist()
    if each.source == State.NOWHERE or not values.z:
        state = kda.zero_state(params, (each.heads,))
    else:
        heads = [storage.kept_states[at] if each.source == State.KEPT else storage.states_in.popleft() for at in kept]
        state = unpack_heads(params, np.array(heads))
    if values.y:
        state = _take_tokens(storage, params, each, np.arange(values.x, values.x + values.y)[:, None], state)
    if each.sink == State.QUEUE:
        storage.states_out.extend(pack_heads(params, state))
    elif each.sink == State.KEPT:
        storage.kept_states.update(zip(kept, pack_heads(params, state), strict=True))


def _take_tokens(storage: Storage, params: KdaParams, each: Recur, token: Ints, state: Blocks) -> Blocks:
    form, rows_per_head, head = storage.build.floats, ceil_div(params.key_dim, ROW), np.arange(each.heads)
    offsets = token[..., None] + (head[:, None] * rows_per_head + np.arange(rows_per_head)) * each.row_step

    def heads_at(base: int) -> Ints:
        """`[token, head, channel]` words."""
        return storage.scratch[base + offsets].reshape(len(token), each.heads, -1)[..., : params.key_dim]

    q, k, v = (to_blocks(form, heads_at(base), params.vector_bits, params.key_dim) for base in (each.q, each.k, each.v))
    element = each.first_head + head
    strengths = storage.scratch[each.beta + token + element // ROW * each.row_step, element % ROW]
    alpha, beta = (to_fraction(form, unpack(form, x), params.state_bits) for x in (heads_at(each.alpha), strengths))

    outputs = np.full((len(token), each.heads, rows_per_head * ROW), pack(form, ZERO))
    for at in range(len(token)):
        result = kda.step(params, state, kda.Token(q[at], k[at], v[at], alpha[at], beta[at]))
        state, output = result.state, result.output
        outputs[at, :, : params.value_dim] = from_unit(form, output.mantissas, output.exponents, params.vector_bits)
    storage.scratch[each.result + offsets] = outputs.reshape(*offsets.shape, ROW)
    return state
