"""Reads what to sweep, from a file or from a design and `key=a,b,c` words."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from ...hw.core.chip import BUILT_IN_MODELS, SAMPLED_TEXT, ChipParams
from ...hw.designs import PATH_KEYS, PRESETS, load_design, model_path
from ...hw.params import UnitParams
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.devices import GPUS
from ...hw.technology.mapping import RecipeName
from ...hw.technology.memories import MemoryPricing
from ...inputs.errors import InputError
from ...inputs.files import is_slip, read_toml
from ...inputs.messages import show, suggest
from ...inputs.numerals import read_number, read_size
from ...models.cost.costs import DEFAULT_RECIPE
from ...models.systems.core import RECIPE as DIE_RECIPE
from ..checks import check_choice, check_clock, check_seed
from ..chips.texts import MAX_WINDOWS
from ..synthesis.recipes import RECIPES
from .metrics import METRICS, QUALITY_METRICS, SLOW_METRICS, Constraint, Kind, metric_named
from .ranges import Value, read_range, split_values

SWEEP_FORMAT_VERSION = 1
MAX_POINTS, MAX_KEYS, MAX_CONFIRMED, MAX_NAME = 2_000_000, 100, 1000, 200
# The keys whose values are paths, unless they are one of these names.
PATH_PRESETS = {"model": BUILT_IN_MODELS, "device": (*GPUS, *PRESETS), "dense.calibration": (SAMPLED_TEXT,)}
_BUDGETS: dict[Kind, int] = {"unit": 100_000, "chip": 10_000, "system": 1_000_000}
_SETTINGS = (
    *("name", "objectives", "constraints", "confirm", "budget", "seed", "recipe", "clock_mhz", "calibration"),
    *("memories", "text", "windows"),
)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A system has no `design`. Each key of `ranges` has two or more values; the others are `fixed`.

    `text` and `windows` are as `evaluate` takes them. `files` are those that the spec itself was read from.
    """

    name: str
    kind: Kind
    design: UnitParams | None
    fixed: dict[str, Value]
    ranges: dict[str, tuple[Value, ...]]
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...]
    confirm: int
    budget: int
    seed: int
    recipe: RecipeName
    clock_mhz: float
    memories: MemoryPricing
    calibration: str | None
    text: str | None
    windows: int | None
    files: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def inputs(self) -> tuple[object, ...]:
        """Returns every value that may be the path of a file that the sweep reads."""
        return *self.files, self.calibration, self.text, *(each for key in PATH_PRESETS for each in self.values_of(key))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.ranges.values()))

    @property
    def metrics(self) -> tuple[str, ...]:
        asked = (*self.objectives, *(each.metric for each in self.constraints))
        return tuple(name for name in METRICS[self.kind] if name not in SLOW_METRICS or name in asked)

    def choices_at(self, place: Sequence[int]) -> dict[str, Value]:
        return {key: values[at] for (key, values), at in zip(self.ranges.items(), place, strict=True)}

    def values_of(self, key: str) -> tuple[Value, ...]:
        return self.ranges.get(key) or ((self.fixed[key],) if key in self.fixed else ())


def read_spec(source: UnitParams | str | os.PathLike[str], words: Sequence[str], settings: Mapping[str, Any]) -> Spec:
    """The words and the settings that are not None take the place of a file's."""
    ranges: dict[str, tuple[Value, ...]] = {}
    _check_count(len(words))
    for word in words:
        key, equals, text = (part.strip() for part in word.partition("="))
        if not (key and equals) or key.lower() in ranges:
            raise InputError(f"{show(word)!r} is not a new key and its values; write it as rows=16,32,64")
        ranges[key.lower()] = _located(key.lower(), read_range(key.lower(), split_values(key.lower(), text)), Path())
    own, files = dict[str, Any](), tuple[Path, ...]()
    if isinstance(source, UnitParams):
        design, name = source, source.kind
    elif (name := os.fspath(source)).lower() in PRESETS and "device" not in ranges:
        design, name = PRESETS[name.lower()], name.lower()
    elif not name.lower().endswith(".toml") and ("device" in ranges or name.lower() == "kimi-k3"):
        design, ranges = None, {"model": _located("model", (name,), Path())} | ranges
    else:
        design, from_file, own, files = _read_file(Path(source))
        ranges, name = from_file | ranges, Path(source).stem
    given = {key: value for key, value in settings.items() if value is not None}
    return replace(_checked(design, ranges, {"name": name} | own | given), files=files)


def _located(key: str, values: tuple[Value, ...], folder: Path) -> tuple[Value, ...]:
    """Puts presets' names in lower case, and makes paths start from `folder`."""
    if (presets := PATH_PRESETS.get(key)) is None:
        return values
    locate = PATH_KEYS.get(key, model_path)
    return tuple(text.lower() if text.lower() in presets else locate(text, folder) for text in map(str, values))


def _check_count(keys: int) -> None:
    if keys > MAX_KEYS:
        raise InputError(f"the sweep has over {MAX_KEYS} keys, more than any design or system; check them")


def _read_file(path: Path) -> tuple[UnitParams | None, dict[str, tuple[Value, ...]], dict[str, Any], tuple[Path, ...]]:
    """Reads a sweep file: a design file with `[ranges]` and `[sweep]` tables, or one with a `model` and a `device`."""
    entries, design = read_toml(path, "a sweep file", PRESETS), None
    _check_count(len(entries))
    entries.take_version(SWEEP_FORMAT_VERSION)
    if (base := entries.take("design")) is not None:
        is_file = str(base).lower().endswith(".toml")
        if not is_file and str(base).strip().lower() not in (*PRESETS, ChipParams.kind):
            raise InputError(f"{path}: there is no preset {show(base)}; {suggest(str(base), PRESETS)}")
        design = load_design(path.parent / base if is_file else base)
    elif entries.get("ranges.device", entries.get("device")) is None:
        raise InputError(f'{path} does not say what to sweep; give design = "nano", or a model and a device')
    settings, ranges = dict[str, Any](), dict[str, tuple[Value, ...]]()
    for key, value in entries.items():
        table = key.partition(".")[0]
        if meant := [each for each in ("sweep", "ranges") if table != each and is_slip(table, each)]:
            raise InputError(f"{path} has a table [{show(table)}]; did you mean [{meant[0]}]?")
        if key.startswith("sweep."):
            if (setting := key.removeprefix("sweep.")) not in _SETTINGS:
                raise InputError(f"{path}: [sweep] has no {show(setting)}; {suggest(setting, _SETTINGS)}")
            settings[setting] = str(path.parent / str(value)) if setting in ("calibration", "text") else value
        elif key in _SETTINGS:
            raise InputError(f"{path}: {key} is a setting of the sweep; move it under [sweep]")
        else:
            name = key.removeprefix("ranges.")
            if name in ranges:
                raise InputError(f"{path} gives {name} both as fixed and as a range; keep one")
            is_list = isinstance(value, str) and ";" in value and name not in PATH_PRESETS
            values = split_values(name, value) if is_list else value
            ranges[name] = _located(name, read_range(name, values), path.parent)
    return design, ranges, settings, (path, *[path.parent / str(base)] * (base is not None))


def _whole(settings: Mapping[str, Any], key: str, default: int, low: int, high: int) -> int:
    if type(value := read_size(settings.get(key, default))) is not int or not low <= value <= high:
        raise InputError(f"{key} is {show(repr(value))}; give a whole number from {low} to {high:,}")
    return value


def _listed(settings: Mapping[str, Any], key: str) -> list[Any]:
    given = settings.get(key, [])
    return list(given) if isinstance(given, list | tuple) else [given]


def _checked(design: UnitParams | None, ranges: dict[str, tuple[Value, ...]], settings: Mapping[str, Any]) -> Spec:
    kind: Kind = "system" if design is None else "chip" if isinstance(design, ChipParams) else "unit"
    if design is None:
        ranges = {"model": ("kimi-k3",)} | ranges
        if "device" not in ranges or len(ranges["model"]) > 1:
            raise InputError("a system has one model and at least one device; add a word such as device=b300,h200")
    for key in ranges if design else ():
        if design and key not in design.choices:
            raise InputError(f"{design.kind}: there is no parameter {show(key)}; {suggest(key, design.choices)}")
    if design and "model" in design.choices:
        ranges = {"model": (design.choices["model"],)} | ranges
    if isinstance(design, ChipParams) and design.calibration_file:
        ranges = {"dense.calibration": (design.calibration_file,)} | ranges
    varied = {key: values for key, values in ranges.items() if len(values) > 1}
    if not varied:
        raise InputError(
            "nothing varies; give a key two or more values, as in rows=16,32 or rows=8..24, or under [ranges]"
        )

    words = [word for each in _listed(settings, "objectives") for word in str(each).replace(";", ",").split(",")]
    objectives = tuple(dict.fromkeys(metric_named(kind, each) for each in words)) or tuple(METRICS[kind])[:2]
    if len(objectives) < 2:
        raise InputError(f"a trade-off needs two or more objectives; choose from {', '.join(METRICS[kind])}")
    constraints = [Constraint.read(kind, each) for each in _listed(settings, "constraints")]
    confirm, calibration = _whole(settings, "confirm", 0, 0, MAX_CONFIRMED), settings.get("calibration")
    if confirm and not design:
        raise InputError("a system is only modelled, so it cannot be confirmed; sweep its core as a chip for that")
    if not design and (unused := {"recipe", "clock_mhz", "memories"} & set(settings)):
        raise InputError(f"a system has no {min(unused)}; leave it out, and set a die's keys as `estimate` takes them")
    if calibration and design:
        raise InputError("a calibration is for a system's devices; leave it out")
    asked = {*objectives, *(each.metric for each in constraints)}
    if (unused := {"text", "windows"} & set(settings)) and asked.isdisjoint(QUALITY_METRICS):
        raise InputError(
            f"the {min(unused)} setting serves a chip's perplexity or kl; name one of those, or leave it out"
        )
    name, recipe = (
        settings["name"],
        str(settings.get("recipe", DEFAULT_RECIPE if design else DIE_RECIPE)).strip().lower(),
    )
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"the name {show(repr(name))} is not usable; give 1 to {MAX_NAME} printable characters")
    check_choice("recipe", recipe, RECIPES)
    memories: Any = str(settings.get("memories", "flat")).strip().lower()
    check_choice("memory pricing", memories, get_args(MemoryPricing))
    check_clock(clock_mhz := read_number(settings.get("clock_mhz", DEFAULT_CLOCK_MHZ)))
    return Spec(
        name=name,
        kind=kind,
        design=design,
        fixed={key: values[0] for key, values in ranges.items() if len(values) == 1},
        ranges=varied,
        objectives=objectives,
        constraints=(*constraints, *[Constraint("missing_gb", "<=", 0)] * (design is None)),
        confirm=confirm,
        budget=_whole(settings, "budget", _BUDGETS[kind], 2, MAX_POINTS),
        seed=check_seed(read_size(settings.get("seed", 0))),
        recipe=next(each for each in RECIPES if each == recipe),
        clock_mhz=float(clock_mhz),
        memories=memories,
        calibration=calibration and os.fspath(calibration),
        text=os.fspath(settings["text"]) if "text" in settings else None,
        windows=_whole(settings, "windows", 1, 1, MAX_WINDOWS) if "windows" in settings else None,
    )
