"""The three engines that use the memory port."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ....hw.core.instructions import ROW, Load, LoadRows, LoadWeights, Space, Store
from ....hw.core.weight_words import PanelLayout, WeightWords
from ....hw.formats.bit_fields import pack_integers, unpack_integers
from ....hw.formats.blocks import Ints, ceil_div, unpack_nibbles
from ....hw.formats.weights import CODE_BITS
from .storage import WORD_MASK, Storage, Values

_INTEGER_TYPES = {Space.INT16: "<i2", Space.UINT16: "<u2", Space.UINT8: "u1"}
_panel_layout: Callable[..., PanelLayout] = lru_cache(maxsize=256)(PanelLayout)


def _bytes_at(storage: Storage, address: int, size: int) -> np.ndarray:
    if address + size > len(storage.memory):
        raise IndexError(f"the program used the bad address {address + size - 1}")
    return storage.memory[address : address + size]


def load_weights(storage: Storage, instruction: LoadWeights, values: Values) -> None:
    layout = _panel_layout(storage.build.mac, instruction.format, instruction.group_order, instruction.panel_words)
    content = _bytes_at(storage, values.x + instruction.offset, instruction.panels * layout.size_bytes)
    _hold(storage, layout.unpack(content), keeps=instruction.keeps)


def load_rows(storage: Storage, instruction: LoadRows, values: Values) -> None:
    mac, each = storage.build.mac, instruction
    tiles = ceil_div(each.inputs, mac.rows)
    panels = ceil_div(each.outputs, mac.cols)
    segment = np.arange(ceil_div(each.inputs, ROW))

    def columns_at(address: int, rows: int, kind: str) -> np.ndarray:
        array = _bytes_at(storage, address, rows * each.columns * np.dtype(kind).itemsize).view(kind)
        return array.reshape(rows, -1)[:, each.first : each.first + each.outputs].T

    def by_word(columns: np.ndarray, per_tile: int) -> Ints:
        whole = np.zeros((panels * mac.cols, tiles * per_tile), np.int64)
        whole[: columns.shape[0], : columns.shape[1]] = columns
        return whole.reshape(panels, mac.cols, tiles, -1).swapaxes(1, 2).reshape(-1, mac.cols, per_tile)

    group = segment >> values.w
    scales, zeros = (
        columns_at(at, group[-1] + 1, kind)[:, group] for at, kind in ((values.y, "<i2"), (values.z, "u1"))
    )
    codes = by_word(unpack_nibbles(columns_at(values.x, each.inputs // 2, "u1")), mac.rows)
    words = WeightWords(codes, by_word(scales, mac.rows // ROW), by_word(zeros & 15, mac.rows // ROW))
    _hold(storage, words, keeps=each.keeps)


def _hold(storage: Storage, words: WeightWords, *, keeps: bool) -> None:
    if keeps:
        storage.kept_weights[storage.kept_words] = words
        storage.kept_words += len(words.codes)
    else:
        storage.ring.append(words)


def load(storage: Storage, instruction: Load, values: Values) -> None:
    build, each, count = storage.build, instruction, values.y + instruction.records
    records = _bytes_at(storage, values.x + each.offset, count * each.record_bytes).reshape(count, -1)
    word = np.arange(ceil_div(each.record_bytes, build.word_bytes(each.space)))
    words = np.zeros((count, len(word) * build.word_bytes(each.space)), np.uint8)
    words[:, : each.record_bytes] = records
    position = np.arange(count)[:, None]
    match each.space:
        case Space.SCRATCH:
            storage.scratch[each.address + values.z + word * each.step] = words[-1].view("<u4").reshape(-1, ROW)
        case Space.SCALAR:
            storage.table[each.address + position] = words.view("<u4")[:, :1]
        case Space.NIBBLES:
            nibbles = unpack_nibbles(words[-1]).astype(np.int64).reshape(-1, ROW)
            storage.scratch[each.address + values.z + word * each.step] = build.floats.pack(
                nibbles, np.array(-each.point)
            )
        case Space.INT16 | Space.UINT16 | Space.UINT8:
            integers = words.view(_INTEGER_TYPES[each.space]).astype(np.int64)
            rows = each.address + values.z + position // ROW * each.step + word
            storage.scratch[rows, position % ROW] = build.floats.pack(integers, np.array(-each.point))
        case Space.STATE:
            storage.states_in.extend(words)
        case Space.CACHE:
            channels = unpack_integers(words, build.cache_passes * CODE_BITS, len(word) * ROW).reshape(count, -1, ROW)
            storage.window[each.address + position // ROW * each.step + word, position % ROW] = channels


def store(storage: Storage, instruction: Store, values: Values) -> None:
    build, each, count = storage.build, instruction, values.y + instruction.records
    if each.space == Space.STATE:
        records = np.array([storage.states_out.popleft() for _ in range(count)])
    elif each.space == Space.SCALAR:
        records = np.array([values.z & WORD_MASK], "<u4").view(np.uint8)
    else:
        word = np.arange(ceil_div(each.record_bytes, build.word_bytes(each.space)))
        elements = storage.scratch[each.address + values.z + word * each.step].ravel()
        records = pack_integers(elements, build.word_bytes(each.space) * 8 // ROW)
    target = _bytes_at(storage, values.x + each.offset, count * each.record_bytes)
    target.reshape(count, -1)[:] = records[..., : each.record_bytes]
