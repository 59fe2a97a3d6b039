"""Reads a Hugging Face checkpoint folder. It opens JSON and safetensors, and runs no code."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..hw.formats.blocks import Floats, ceil_div
from ..hw.formats.mx import MX_BLOCK, MxBlocks, unpack_mxfp4
from ..inputs.errors import InputError
from .census import ROUTED
from .checkpoint_names import Place, place_of
from .config import CONFIG_FILE, config_entries
from .importers.families import describe
from .k3_workload import Tensor
from .layers.spec import Shape, Use
from .tensor_files import Stored, TensorFiles

K3_PREFIX = "language_model."
# The vision tower, multi-token prediction, and what some files keep although it follows from the config.
_OUTSIDE_THE_MODEL = re.compile(
    r"(^|\.)(vision_tower|vision_model|visual|mm_projector|multi_modal_projector|mtp(_layers)?)\."
    r"|rotary_emb\.inv_freq$|\.weight_shape$"
)
_LAYER = re.compile(r"model\.layers\.([0-9]{1,9})\.")


class Checkpoint(Mapping[str, Floats]):
    """A network's parameters. Opening checks every tensor's entry; its values are read each time they are asked for.

    `warnings` tell of what the files hold and the network leaves out.
    """

    def __init__(self, folder: Path) -> None:
        config = config_entries(folder / CONFIG_FILE)
        self.folder, self.network = folder, describe(config, folder / CONFIG_FILE)
        self._files = TensorFiles(folder)
        names = (place_of(self.network, name, ()).name for name in ("emb", "head", "final_norm.w"))
        self._prefix = K3_PREFIX * any(K3_PREFIX + name in self._files for name in names)
        self._shapes: dict[str, Shape] = {}
        for name, shape, _ in self.network.tensors():
            self._shapes[name] = shape
            self._parts(name)
        self.warnings = self._check_unused((config.get("text_config") or config).get("num_nextn_predict_layers"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __getitem__(self, name: str) -> Floats:
        stored = self.stored(name)
        values = stored.values() if isinstance(stored, MxBlocks) else stored.astype(np.float64)
        if self._is_logarithm(name):
            with np.errstate(over="ignore"):
                values = np.exp(values)
        if not np.isfinite(values).all():
            raise InputError(f"the tensor {self._prefix}{self._place(name).name} is not all finite; copy it again")
        return values

    @property
    def has_packed_experts(self) -> bool:
        return any(len(self._parts(name)) == 2 for name in self if self.network.role_of(name).part == ROUTED)

    def tensors(self) -> dict[str, Tensor]:
        """All of the model, checked a tensor at a time to be finite. Each keeps the width that it has in its file."""
        tensors: dict[str, Tensor] = {}
        for name in self:
            if name == "head" and self._place(name) == self._place("emb"):
                tensors[name] = tensors["emb"]
                continue
            values, stored = self[name], self.stored(name)
            if isinstance(stored, MxBlocks):
                tensors[name] = replace(stored, codes=stored.codes.astype(np.uint8))
            else:
                tensors[name] = values if self._is_logarithm(name) else np.array(stored)
        return tensors

    def stored(self, name: str) -> MxBlocks | np.ndarray:
        """A tensor in the description's shape and the file's format: MXFP4 keeps its codes and scales."""
        place, shape = self._place(name), self._shapes[name]

        def ours(part: Stored) -> np.ndarray:
            array = part.array()
            if place.rows is None:
                return array
            return array.reshape(place.heads, -1, array.shape[-1])[:, place.rows].reshape(shape[0], -1)

        first, *scales = map(ours, self._parts(name))
        if not scales:
            return first.ravel()[: math.prod(shape)].reshape(shape)
        # An odd number of inputs leaves the last nibble empty.
        blocks = unpack_mxfp4(first, *scales)
        return replace(blocks, codes=blocks.codes[:, : shape[1]])

    def _check_unused(self, predicting_layers: object) -> tuple[str, ...]:
        """A tensor that nothing uses is a sign of another model than the config describes."""
        used, count = {part.name for name in self for part in self._parts(name)}, len(self.network.layers)
        unused = [name for name in self._files if name not in used and not _OUTSIDE_THE_MODEL.search(name)]
        layers = {name: int(match[1]) for name in unused if (match := _LAYER.search(name))}
        if within := [name for name in unused if layers.get(name, -1) < count]:
            kinds = list(dict.fromkeys(re.sub(r"[0-9]+(?=\.)", "N", name)[-100:] for name in within))
            raise InputError(
                f"{self.folder} holds {len(within):,} tensors that nothing in its config uses: {', '.join(kinds[:6])}"
                f"{' and more' * (len(kinds) > 6)}; use the config that came with the weights"
            )
        predicting = {layer for name, layer in layers.items() if ".eh_proj." in name}
        first_extra = count + (predicting_layers if type(predicting_layers) is int else 0)
        if not (extra := {layer for layer in layers.values() if layer >= first_extra} - predicting):
            return ()
        return (f"{self.folder} holds {count + len(extra)} layers, of which only its config's first {count} are run.",)

    def _is_logarithm(self, name: str) -> bool:
        return self.network.role_of(name).use == Use.SLOPES

    def _place(self, name: str) -> Place:
        place = place_of(self.network, name, self._shapes[name])
        if name == "head" and self.network.tied and self._prefix + place.name not in self._files:
            return self._place("emb")
        return place

    def _parts(self, name: str) -> list[Stored]:
        """The tensor's values, or its packed codes and their scales."""
        place = self._place(name)
        stored = self._prefix + place.name
        if len(place.shape) == 2 and any(f"{stored}_{part}" in self._files for part in ("packed", "scale")):
            outputs, inputs = place.shape
            packed = self._checked(f"{stored}_packed", [(outputs, ceil_div(inputs, 2))], is_bytes=True)
            return [packed, self._checked(f"{stored}_scale", [(outputs, ceil_div(inputs, MX_BLOCK))], is_bytes=True)]
        # K3 pads its decay slopes to a head's size.
        is_padded = self.network.role_of(name).use == Use.SLOPES
        padded = [(max(self.network.spec_of(name).head_dim, *place.shape),)] if is_padded else []
        return [self._checked(stored, [place.shape, *padded], is_bytes=False)]

    def _checked(self, name: str, shapes: list[Shape], *, is_bytes: bool) -> Stored:
        """Axes of one do not count: the same vector is stored as `[n]`, `[1, n]` or `[1, 1, n, 1]`."""
        found = self._files.find(name)
        if _squeezed(found.shape) not in map(_squeezed, shapes):
            raise InputError(
                f"the tensor {name} has the shape {list(found.shape)}, and the config implies {list(shapes[0])}; "
                "use the config that came with the weights"
            )
        if (found.dtype == "U8") != is_bytes:
            raise InputError(f"the tensor {name} is {found.dtype}; it must be {'U8' if is_bytes else 'floating-point'}")
        return found._replace(shape=next(shape for shape in shapes if _squeezed(shape) == _squeezed(found.shape)))


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
