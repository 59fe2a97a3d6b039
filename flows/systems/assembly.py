"""From a device and a flat set of keys to a system that the model can score."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...hw.technology.systems import SystemParams
from ...inputs.errors import ChoiceError, InputError
from ...models.systems.calibration import Calibration
from ...models.systems.layouts import candidates, with_count
from ...models.systems.points import Served, System
from ...networks.census import ROUTED, Census
from .device_files import DeviceSource, open_device
from .devices import Device, DieDevice, configure
from .models import served

_FORMATS = ("dense", "experts", "state", "cache")
# A die's cores keep nothing between steps. A design file may still state these, as it states every choice.
_UNUSED_BY_CORES = ("program", "weights_kept_kib", "state_kept_kib")
_ARRAY_FORMATS = ("int16", "int8", "int4", "mxfp4")


@dataclass
class Assembler:
    """Remembers devices and formats, which the points of a sweep mostly share. Paths start from `folder`."""

    census: Census
    calibration: Calibration
    folder: Path = Path()
    _opened: dict[Any, Any] = field(default_factory=dict)
    _devices: dict[tuple[Any, ...], Device] = field(default_factory=dict)
    _models: dict[tuple[str | None, ...], Served] = field(default_factory=dict)

    def keys_of(self, source: DeviceSource, keys: Mapping[str, Any]) -> dict[str, Any]:
        """With those of the device's file."""
        if repr(source) not in self._opened:
            self._opened[repr(source)] = open_device(source, self.folder)
        return {**self._opened[repr(source)][1], **keys}

    def assemble(self, source: DeviceSource, keys: Mapping[str, Any]) -> tuple[System, Device]:
        given, keys, known = keys, self.keys_of(source, keys), SystemParams.model_fields
        base = self._opened[repr(source)][0]
        params = SystemParams(**{key: value for key, value in keys.items() if key in known and value is not None})
        rest = {key: value for key, value in keys.items() if key not in known}

        def configured(changes: Mapping[str, Any]) -> Device:
            if (identity := (repr(source), repr(changes), params.engine, params.dense)) not in self._devices:
                self._devices[identity] = configure(
                    base, changes, self.calibration, self.census, params.engine, params.dense
                )
            return self._devices[identity]

        system = self._system(params, device := configured(rest))
        if isinstance(device, DieDevice):
            _refuse_unused(given)
        if isinstance(device, DieDevice) and device.params.links is None and system.params.count == 1:
            system = self._system(params, device := configured(rest | {"die.links": False}))
        return system, device

    def _system(self, params: SystemParams, device: Device) -> System:
        if isinstance(device, DieDevice):
            params = self._on_cores(params, device)
        if params.images and not self.census.vision:
            raise InputError(f"{self.census.name} has no vision encoder; leave the images out")
        if (formats := tuple(getattr(params, name) for name in _FORMATS)) not in self._models:
            self._models[formats] = served(self.census, params)
        system = with_count(System(self._models[formats], params, device.hardware, device.efficiency, device.assume))
        candidates(system)
        return system

    def _on_cores(self, params: SystemParams, device: DieDevice) -> SystemParams:
        """Experts keep a format that the array has, and otherwise take the dense one."""
        if params.experts not in (None, *_ARRAY_FORMATS):
            raise InputError(f"the MAC array has no experts={params.experts}; choose {', '.join(_ARRAY_FORMATS)}")
        if device.params.links is False:
            if max(each or 1 for each in (params.count, params.nodes, *params.degrees)) > 1:
                raise InputError("a die with die.links=false works alone; give a count of 1, or leave its links in")
            params = params.model_copy(update={"count": 1})
        formats = device.formats
        if any(
            each.is_matrix and each.storage.name not in _ARRAY_FORMATS for each in self.census.parts.get(ROUTED, ())
        ):
            formats["experts"] = formats["dense"]
        return params.model_copy(update={name: getattr(params, name) or each for name, each in formats.items()})


def _refuse_unused(keys: Mapping[str, Any]) -> None:
    for key in keys:
        if key.replace(".", "_") in _UNUSED_BY_CORES:
            cause = "whose cores hold weights, state and program in memory"
            raise ChoiceError(f"{key} changes nothing on a die, {cause}; leave it out", key)
