"""All that a worker needs to know of a sweep, with the files that it names, so that no disk has to be shared."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ...hw.designs import with_choices
from ...hw.params import UnitParams
from ...hw.technology.mapping import RecipeName
from ...hw.technology.memories import MemoryPricing
from ...inputs.errors import InputError
from ...inputs.files import is_hub_name, read_limited
from ...networks.text import MAX_TEXT_BYTES
from ...toolchain.cache import cached_folder, digest, file_digest, source_digest
from ..chips.model_files import model_files, open_k3
from .metrics import SLOW_METRICS, Constraint, Kind
from .ranges import Value
from .spec import PATH_PRESETS, Spec

MAX_SENT_BYTES, _SMALL_BYTES = 1 << 29, 1 << 24
# The choices whose values may be parcels' paths. A `text` is a choice only of the task that scores it.
FILE_KEYS = (*PATH_PRESETS, "text")
# These paths are local. As an attribute of the subject, they would travel with it to another machine.
_UNPACKED = WeakKeyDictionary["Subject", dict[Any, str]]()


@cache
def code_digest() -> str:
    root = Path(__file__).parents[2]
    fitted = sorted(file for package in ("models", "flows") for file in (root / package).rglob("*.json"))
    return digest(
        source_digest("hw", "networks", "compiler", "models", "rtl_gen", "sim", "flows"), file_digest(*fitted)
    )


@dataclass(frozen=True)
class Parcel:
    """A file, or a folder's files. `entry` is the file's name, or empty for the folder."""

    entry: str
    contents: dict[str, bytes]
    digest: str

    @classmethod
    def of(cls, path: Path, *, needs_weights: bool) -> "Parcel":
        """A checkpoint is sent as its config alone if that will do and its weights are large."""
        if needs_weights and is_hub_name(str(path)):
            open_k3(str(path))  # fetches them
        _, *checkpoint = model_files(path)
        files, entry = checkpoint or [path], "" if checkpoint else path.name
        try:
            if checkpoint and not needs_weights and sum(file.stat().st_size for file in files) > _SMALL_BYTES:
                files, entry = files[:1], files[0].name
            if not all(map(Path.is_file, files)):
                raise InputError(f"{files[0]} is neither a preset nor an ordinary file; check the path")
            if sum(file.stat().st_size for file in files) > MAX_SENT_BYTES:
                fix = (
                    "leave out error, perplexity, kl and --confirm, which need weights"
                    if checkpoint
                    else "check the path"
                )
                raise InputError(f"{path} is over {MAX_SENT_BYTES:,} bytes, too large to send to workers; {fix}")
            contents = {file.name: file.read_bytes() for file in sorted(files)}
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
        sums = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
        return cls(entry, contents, digest(entry, sums))

    @classmethod
    def of_text(cls, path: Path) -> "Parcel":
        content = read_limited(path, MAX_TEXT_BYTES, "a text")
        return cls(path.name, {path.name: content}, digest(path.name, hashlib.sha256(content).hexdigest()))

    def unpack(self) -> str:
        def fill(folder: Path) -> None:
            for name, data in self.contents.items():
                (folder / name).write_bytes(data)

        return str(cached_folder("sweep-inputs", self.digest, fill) / self.entry)


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    """A point's choices change the `design`'s, or are a system's keys. `parcels` go by the path that names them.

    Only a system has `objectives` and `constraints` here, since they decide its layout.
    """

    kind: Kind
    design: UnitParams | None
    recipe: RecipeName
    clock_mhz: float
    memories: MemoryPricing
    calibration: str | None
    parcels: dict[str, Parcel]
    code: str
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...]

    @classmethod
    def of(cls, spec: Spec) -> "Subject":
        def named(key: str) -> list[str]:
            return [str(each) for each in spec.values_of(key) if each not in PATH_PRESETS[key]]

        paths = (*named("model"), *named("device"), *filter(None, [spec.calibration]))
        texts = (*named("dense.calibration"), *filter(None, [spec.text]))
        needs_weights = bool(spec.confirm) or any(each in spec.metrics for each in SLOW_METRICS)
        return cls(
            kind=spec.kind,
            design=spec.design,
            recipe=spec.recipe,
            clock_mhz=spec.clock_mhz,
            memories=spec.memories,
            calibration=spec.calibration,
            parcels={path: Parcel.of(Path(path), needs_weights=needs_weights) for path in paths}
            | {path: Parcel.of_text(Path(path)) for path in texts},
            code=code_digest(),
            objectives=() if spec.design else spec.objectives,
            constraints=() if spec.design else spec.constraints,
        )

    @property
    def store_name(self) -> str:
        calibration = self.calibration and self.parcels[self.calibration].digest
        aims = self.objectives, [(each.metric, each.sign, each.limit) for each in self.constraints]
        kinds = self.kind, self.design and self.design.kind
        return digest(*kinds, self.recipe, self.clock_mhz, self.memories, calibration, aims, self.code)

    def identity(self, choices: Mapping[str, Value]) -> list[tuple[str, Any]]:
        """Returns a point's key for the store.

        Files count by their contents, and choices that were not stated are left out.
        """
        design = self.design
        stated = {design.key_of(field): getattr(design, field) for field in design.model_fields_set} if design else {}
        files = {key: self.parcels[str(choices[key])].digest for key in FILE_KEYS if choices.get(key) in self.parcels}
        return sorted({**stated, **choices, **files}.items())

    def unpacked(self) -> dict[Any, str]:
        """Where each path's files are on this machine."""
        if self not in _UNPACKED:
            _UNPACKED[self] = {path: parcel.unpack() for path, parcel in self.parcels.items()}
        return _UNPACKED[self]

    def design_at(self, choices: Mapping[str, Value]) -> UnitParams:
        assert self.design
        return with_choices(self.design, choices)
