"""A device with the keys applied that change it, or what is assumed of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from ...hw.core.chip import ChipParams
from ...hw.params import Choices, UnitParams
from ...hw.technology.assumptions import Assumptions, Efficiencies
from ...hw.technology.devices import DeviceParams, sheet_source
from ...hw.technology.dies import DieParams
from ...hw.technology.prices import (
    DIE_PRICES,
    GPU_PRICES,
    MEMORY_PRICES,
    UNKNOWN_PRICE,
    WAFER_PRICES,
    DevicePrices,
    DiePrices,
    prices_at,
)
from ...hw.technology.scaling import Outlook, Span
from ...hw.technology.systems import SystemParams
from ...inputs.errors import ChoiceError
from ...inputs.messages import counted, show, suggest
from ...models.systems.calibration import Calibration, groups_of
from ...models.systems.core import Core
from ...models.systems.dies import Die, project
from ...models.systems.hardware import Hardware, sheet_hardware
from ...models.systems.points import Served
from ...models.systems.pricing import Tariff, tariff
from ...networks.census import Census


@dataclass(frozen=True)
class Assumed:
    """A key that can be overridden, with its value and where that comes from."""

    name: str
    value: float | str
    source: str


@dataclass(frozen=True, kw_only=True)
class _Device:
    """`given` are the efficiencies that the user set."""

    hardware: Hardware
    efficiency: Efficiencies
    given: Mapping[str, float]
    assume: Assumptions
    prices: dict[str, Span]

    def _shared(self, source: str) -> Iterator[Assumed]:
        yield from (Assumed(name, value, "given" if name in self.given else source) for name, value in self.efficiency)
        yield from _listed(self.assume)
        yield from (_ranged(DevicePrices.key_of(name), span) for name, span in self.prices.items())


@dataclass(frozen=True, kw_only=True)
class SheetDevice(_Device):
    """`basis` is the calibration's groups that it, its model and its engine belong to."""

    sheet: DeviceParams
    basis: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.sheet.name

    def tariff(self, outlook: Outlook) -> Tariff:
        return tariff(prices_at(self.prices, outlook), None)

    def assumed(self) -> Iterator[Assumed]:
        figures = (name for name, field in DeviceParams.model_fields.items() if field.title)
        yield from (Assumed(name, getattr(self.sheet, name), sheet_source(self.sheet, name)) for name in figures)
        yield from self._shared("fitted")


@dataclass(frozen=True, kw_only=True)
class DieDevice(_Device):
    """`design` is `chip`, or the array that stands in for the chip's own. `die` is the central projection.

    `formats` are the core's own, and `model` is in those that were asked for.
    """

    params: DieParams
    design: UnitParams
    chip: ChipParams
    formats: dict[str, str]
    model: Served
    core: Core
    die: Die

    @property
    def name(self) -> str:
        cores = f"{counted(self.die.cores, 'core')} ({self.design.size_label})"
        return f"a die of {cores} at {self.params.node} nm"

    def with_formats(self, system: SystemParams) -> SystemParams:
        return _with_formats(system, self.formats)

    def at(self, outlook: Outlook) -> tuple[Die, Hardware, Efficiencies]:
        die, hardware, efficiency = project(self.params, self.core, outlook)
        return die, _priced(hardware, self.prices, die), efficiency.model_copy(update=self.given)

    def tariff(self, outlook: Outlook) -> Tariff:
        return tariff(prices_at(self.prices, outlook), self.die)

    def assumed(self) -> Iterator[Assumed]:
        spans = {self.params.key_of(name): span for name, span in self.params.spans(self.core.costs.clock_mhz).items()}
        yield from (each for each in _listed(self.params) if each.name not in spans)
        yield from (_ranged(key, span) for key, span in spans.items())
        yield from self._shared("assumed")


Device = SheetDevice | DieDevice


def configure(
    base: DeviceParams | UnitParams | None,
    keys: Mapping[str, Any],
    calibration: Calibration,
    census: Census,
    system: SystemParams,
) -> Device:
    """Applies `keys` to a device. They are all the keys that `SystemParams` does not have."""
    efficiencies, assumptions, priced, own, *changes = _sorted(keys, _kinds(base))
    given = Efficiencies(**efficiencies).model_dump(exclude_unset=True) if efficiencies else {}
    assume = Assumptions(**assumptions)
    if not isinstance(base, UnitParams):
        sheet = base.replace(**own) if base else DeviceParams(**own)
        groups = groups_of(census, sheet, system.engine)
        prices = DevicePrices(**priced).spans({"device": GPU_PRICES.get((base or sheet).name, UNKNOWN_PRICE)})
        return SheetDevice(
            hardware=_priced(sheet_hardware(sheet, system.engine), prices, None),
            prices=prices,
            efficiency=calibration.efficiencies(groups).model_copy(update=given),
            given=given,
            assume=assume,
            sheet=sheet,
            basis=tuple(calibration.basis(groups)),
        )

    from .cores import chip_of, formats_of, served_by  # the compiler is slow to import, and a GPU does not need it

    design, chip = chip_of(base.replace(**changes[0]), system.dense)
    params, formats = DieParams(**own), formats_of(chip, census)
    model = served_by(design, chip, census, _with_formats(system, formats))
    assert model.core
    die, hardware, efficiency = project(params, model.core, "central")
    prices = DiePrices(**priced).spans({"wafer": WAFER_PRICES[params.node], **MEMORY_PRICES[params.hbm], **DIE_PRICES})
    return DieDevice(
        hardware=_priced(hardware, prices, die),
        prices=prices,
        efficiency=efficiency.model_copy(update=given),
        given=given,
        assume=assume,
        params=params,
        design=design,
        chip=chip,
        formats=formats,
        model=model,
        core=model.core,
        die=die,
    )


def _with_formats(system: SystemParams, formats: Mapping[str, str]) -> SystemParams:
    return system.model_copy(update={name: getattr(system, name) or each for name, each in formats.items()})


def has_key(base: DeviceParams | UnitParams | None, key: str) -> bool:
    return key in SystemParams.model_fields or key.replace(".", "_") in _places(_kinds(base))


def _kinds(base: DeviceParams | UnitParams | None) -> tuple[type[Choices], ...]:
    own = (DiePrices, DieParams, type(base)) if isinstance(base, UnitParams) else (DevicePrices, DeviceParams)
    return Efficiencies, Assumptions, *own


def _priced(hardware: Hardware, prices: dict[str, Span], die: Die | None) -> Hardware:
    rates = tariff(prices_at(prices, "central"), die)
    return replace(hardware, dollars_per_s=rates.dollars_per_s, dollars_per_joule=rates.dollars_per_joule)


def _ranged(key: str, span: Span) -> Assumed:
    ends = f"{span.worst:,.5g} to {span.best:,.5g}: " * (span.worst != span.best)
    return Assumed(key, span.at("central"), ends + span.source)


def _sorted(keys: Mapping[str, Any], kinds: tuple[type[Choices], ...]) -> list[dict[str, Any]]:
    """Sorts the keys into values for each of the `kinds`, by field.

    A key may have an underscore for its dot, as a Python argument must.
    """
    places, values = _places(kinds), list[dict[str, Any]]({} for _ in kinds)
    for key, value in keys.items():
        if (place := places.get(key.replace(".", "_"))) is None:
            known = [*SystemParams.model_fields, *(kind.key_of(name) for kind in kinds for name in kind.model_fields)]
            hint = "give a design as the device" if key.startswith("die") and DieParams not in kinds else None
            raise ChoiceError(f"this device has no parameter {show(key)}; {hint or suggest(key, known)}", key)
        values[place[0]][place[1]] = value
    return values


@cache
def _places(kinds: tuple[type[Choices], ...]) -> dict[str, tuple[int, str]]:
    """A unit's keys may also start with its kind, which tells `mac.batch` from the system's `batch`."""
    names = [(at, kind, name) for at, kind in enumerate(kinds) for name in kind.model_fields]
    places = {f"{kind.kind}_{name}": (at, name) for at, kind, name in names if issubclass(kind, UnitParams)}
    return places | {kind.key_of(name).replace(".", "_"): (at, name) for at, kind, name in names}


def _listed(choices: Choices) -> Iterator[Assumed]:
    for name, field in type(choices).model_fields.items():
        if (value := getattr(choices, name)) is not None:
            yield Assumed(
                choices.key_of(name), value, "given" if name in choices.model_fields_set else field.title or ""
            )
