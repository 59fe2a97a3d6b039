"""How a matrix lies in memory, and becomes the words of the weight buffer.

A panel is `mac.cols` outputs, and has a word for each tile of `mac.rows` inputs and each nibble, lowest nibble first.
In memory a word is its codes, as the array's `weights_codes` has them. Before each word that starts a group stand
the group's 16-bit scales, unless it is MXFP4, and then a byte for each INT4 zero point or MXFP4 scale. Both go by
column, and within a column by group if a tile holds several. Wider codes are centred, and have no zero points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..formats.blocks import Ints, ceil_div, split_blocks
from ..formats.weights import CODE_BITS
from ..units.mac import MacParams
from .instructions import Format

CENTRE = 1 << (CODE_BITS - 1)
# `LoadRows` takes so many columns at a time: the bytes of a beat on nano-kpu's port.
STRIP_COLUMNS = 16


def least_ring_for_weights(mac: MacParams, port_bytes: int, panel_words: int) -> int:
    """The fewest words in a ring that `LoadWeights` can fill with a whole panel.

    A beat is asked for only once all the words that end in it have room, and some may be the next panel's.
    """
    return panel_words + ceil_div(port_bytes, mac.rows * mac.cols // 2) - 1


def least_ring_for_rows(mac: MacParams, inputs: int, outputs: int) -> int:
    """The fewest words in a ring that `LoadRows` can fill: those of all the panels that share a strip."""
    return ceil_div(inputs, mac.rows) * ceil_div(min(outputs, STRIP_COLUMNS), mac.cols)


@dataclass(frozen=True)
class WeightWords:
    """`codes` is `[word, column, row]`. The others are `[word, column, segment]`, with MXFP4's bytes as scales."""

    codes: np.ndarray
    scales: Ints
    zeros: Ints


@dataclass(frozen=True)
class PanelLayout:
    mac: MacParams
    format: Format
    group_order: int
    words: int

    @cached_property
    def segments(self) -> int:
        return len(self.mac.segments)

    @cached_property
    def code_bytes(self) -> int:
        return self.mac.rows * self.mac.cols // 2

    @cached_property
    def groups_per_word(self) -> int:
        return max(1, self.segments >> self.group_order)

    @cached_property
    def words_per_group(self) -> int:
        return max(1, (1 << self.group_order) // self.segments) * self.format.passes

    @cached_property
    def scale_bytes(self) -> int:
        return 0 if self.format == Format.MXFP4 else 2 * self.mac.cols * self.groups_per_word

    @cached_property
    def group_bytes(self) -> int:
        """What stands before a word that starts a group."""
        return self.scale_bytes + self.mac.cols * self.groups_per_word * (self.format.passes == 1)

    @cached_property
    def size_bytes(self) -> int:
        return self.words * self.code_bytes + ceil_div(self.words, self.words_per_group) * self.group_bytes

    def pack(self, words: WeightWords) -> bytes:
        """Returns the bytes of any number of whole panels."""
        code_places, group_places = self._places()
        content = np.zeros((len(words.codes) // self.words, self.size_bytes), np.uint8)
        codes = words.codes.astype(np.uint8).reshape(len(content), self.words, -1)
        content[:, code_places] = codes[..., 0::2] | codes[..., 1::2] << CODE_BITS

        def per_group(values: Ints, kind: str) -> np.ndarray:
            firsts = values.reshape(len(content), self.words, -1)[:, :: self.words_per_group]
            chosen = firsts[..., :: self.segments // self.groups_per_word]
            return np.ascontiguousarray(chosen.astype(kind)).view(np.uint8)

        parts = {
            Format.MXFP4: [per_group(words.scales, "u1")],
            Format.INT4: [per_group(words.scales, "<i2"), per_group(words.zeros, "u1")],
        }.get(self.format, [per_group(words.scales, "<i2")])
        content[:, group_places] = np.concatenate(parts, axis=-1)
        return content.tobytes()

    def unpack(self, content: np.ndarray) -> WeightWords:
        mac, count = self.mac, len(content) // self.size_bytes
        # A panel's last group may be short.
        whole = split_blocks(content.reshape(count, -1), self.group_bytes + self.words_per_group * self.code_bytes)
        groups, pairs = whole[..., : self.group_bytes], whole[..., self.group_bytes :].astype("<u2")
        pairs = pairs.reshape(count, -1, self.code_bytes)[:, : self.words]

        def per_word(values: np.ndarray) -> Ints:
            words = values.repeat(self.words_per_group, axis=1)[:, : self.words].reshape(
                -1, mac.cols, self.groups_per_word
            )
            return words.repeat(self.segments // self.groups_per_word, axis=-1).astype(np.int64)

        # Each byte's two codes move apart, into a byte each.
        spread = ((pairs | pairs << CODE_BITS) & 0x0F0F).astype("<u2", copy=False)
        codes = spread.view(np.uint8).reshape(-1, mac.cols, mac.rows)
        is_mx = self.format == Format.MXFP4
        scales = per_word(groups if is_mx else np.ascontiguousarray(groups[..., : self.scale_bytes]).view("<i2"))
        zeros = per_word(groups[..., self.scale_bytes :] & 15) if self.format == Format.INT4 else 0 * scales
        return WeightWords(codes, scales, zeros)

    def _places(self) -> tuple[Ints, Ints]:
        """Where in a panel each byte of each word's codes lies, and each byte of each group."""
        word = np.arange(self.words)
        starts = word * self.code_bytes + (word // self.words_per_group + 1) * self.group_bytes
        groups = starts[:: self.words_per_group, None] + np.arange(-self.group_bytes, 0)
        return starts[:, None] + np.arange(self.code_bytes), groups
