"""The safetensors files of a checkpoint folder, mapped into memory a tensor at a time.

The safetensors package refuses a truncated file as a whole, and cannot say which tensor is cut short.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..inputs.errors import InputError
from ..inputs.files import Entries, parse_json, read_limited
from ..inputs.messages import show
from .config import CONFIG_FILE
from .layers.spec import Shape

SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
# K3's own index is about 60 MB. The header's limit is the safetensors format's.
MAX_INDEX_BYTES, MAX_HEADER_BYTES = 1 << 28, 100_000_000
_ITEM_BYTES = {"BF16": 2, "F16": 2, "F32": 4, "F64": 8, "U8": 1}
_LENGTH_BYTES = 8


def bfloat16() -> np.dtype:
    import ml_dtypes  # takes over a second, and only weights need it

    return np.dtype(ml_dtypes.bfloat16)


def checkpoint_folder(path: Path) -> Path | None:
    """The folder that a path stands for: itself, or that of a checkpoint's weights, index or config."""
    # Path's own tests raise on a name that is too long.
    if os.path.isdir(path):  # noqa: PTH112
        return path
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    has_weights = any((path.parent / name).exists() for name in (SINGLE_FILE, INDEX_FILE))
    is_part = path.suffix.lower() == ".safetensors" or (has_weights and path.name in (CONFIG_FILE, INDEX_FILE))
    return path.parent if is_part else None


def weight_files(folder: Path) -> list[Path]:
    """Lists a folder's safetensors files and their index."""
    return [*folder.glob(INDEX_FILE), *folder.glob("*.safetensors")]


class Stored(NamedTuple):
    """Where a tensor lies."""

    name: str
    file: Path
    offset: int
    dtype: str
    shape: Shape

    def array(self) -> np.ndarray:
        dtype = bfloat16() if self.dtype == "BF16" else np.dtype(f"<{self.dtype[0].lower()}{_ITEM_BYTES[self.dtype]}")
        return np.memmap(self.file, dtype, "r", self.offset, self.shape)


class _Header(NamedTuple):
    entries: dict[str, Any]
    data_start: int
    file_bytes: int


class TensorFiles:
    """A shard's header is read when one of its tensors is first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._headers: dict[str, _Header] = {}
        self._shards = self._read_index(folder / INDEX_FILE) if (folder / INDEX_FILE).exists() else {}
        if any(os.path.isfile(folder / shard) for shard in set(self._shards.values())):  # noqa: PTH113
            return
        # Tools that merge shards tend to leave the old index behind.
        if (folder / SINGLE_FILE).is_file():
            names = (name for name in self._header(SINGLE_FILE).entries if name != "__metadata__")
            self._shards = dict.fromkeys(names, SINGLE_FILE)
        elif self._shards:
            raise InputError(f"{folder / INDEX_FILE} names only shards that are not there; copy it or them again")
        else:
            raise InputError(f"{folder} has neither {SINGLE_FILE} nor {INDEX_FILE}; give a whole checkpoint's folder")

    def __contains__(self, name: str) -> bool:
        return name in self._shards

    def __iter__(self) -> Iterator[str]:
        return iter(self._shards)

    def find(self, name: str) -> Stored:
        if name not in self._shards:
            raise InputError(f"{self.folder} lacks the tensor {name}, which its config implies; copy it again")
        file = self.folder / self._shards[name]
        if not os.path.isfile(file):  # noqa: PTH113
            raise InputError(f"{file} is missing, and with it the tensor {name}; copy it again")
        header = self._header(self._shards[name])
        match header.entries.get(name):
            case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [int(start), int(end)]} if all(
                type(number) is int and number >= 0 for number in (*shape, start)
            ):
                if dtype not in _ITEM_BYTES:
                    known = ", ".join(_ITEM_BYTES)
                    raise InputError(f"the tensor {name} is {show(dtype)}; convert it to one of {known}")
                if end - start != math.prod(shape) * _ITEM_BYTES[dtype]:
                    raise InputError(f"{file} gives the tensor {name} a size that its shape does not; copy it again")
                if header.data_start + end > header.file_bytes:
                    raise InputError(f"{file} ends before the end of the tensor {name}; copy it again")
                return Stored(name, file, header.data_start + start, dtype, tuple(shape))
        raise InputError(f"{file} has no usable entry for the tensor {name}; copy it again")

    @staticmethod
    def _read_index(path: Path) -> dict[str, str]:
        entries = parse_json(read_limited(path, MAX_INDEX_BYTES, "a checkpoint's index"), path)
        shards = Entries(path, {key.lower(): value for key, value in entries.items()}).get("weight_map")
        if not isinstance(shards, dict) or not all(isinstance(each, str) for each in shards.values()):
            raise InputError(f"{path} has no weight_map from tensors to files; copy it again")
        for shard in set(shards.values()):
            if Path(shard).name != shard or "\0" in shard:
                raise InputError(f"{path} names {show(shard)!r}; a shard must lie in the same folder")
        return shards

    def _header(self, shard: str) -> _Header:
        if shard not in self._headers:
            path = self.folder / shard
            try:
                with path.open("rb") as file:
                    start, file_bytes = file.read(_LENGTH_BYTES), path.stat().st_size
                    length = int.from_bytes(start, "little")
                    if start == b"version ":
                        raise InputError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
                    if length > min(MAX_HEADER_BYTES, file_bytes - _LENGTH_BYTES):
                        raise InputError(f"{path} is cut short, or is not a safetensors file; copy it again")
                    entries = parse_json(file.read(length), f"the header of {path}")
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}; copy it again") from None
            self._headers[shard] = _Header(entries, _LENGTH_BYTES + length, file_bytes)
        return self._headers[shard]
