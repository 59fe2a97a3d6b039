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
from ...networks.census import Census
from .device_files import DeviceSource, open_device
from .devices import Device, DieDevice, configure
from .models import served

_FORMATS = ("dense", "experts", "state", "cache")
# These change a chip's accuracy, or its Verilog alone. A design file may still state them, as it states every choice.
_UNUSED_BY_CORES = ("arithmetic", "dense_rounding", "dense_calibration")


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
        """Returns the keys of the device's file, overridden by `keys`."""
        if repr(source) not in self._opened:
            self._opened[repr(source)] = open_device(source, self.folder)
        return {**self._opened[repr(source)][1], **keys}

    def assemble(self, source: DeviceSource, keys: Mapping[str, Any]) -> tuple[System, Device]:
        given, keys, known = keys, self.keys_of(source, keys), SystemParams.model_fields
        base = self._opened[repr(source)][0]
        params = SystemParams(**{key: value for key, value in keys.items() if key in known and value is not None})
        rest = {key: value for key, value in keys.items() if key not in known}

        formats = tuple(getattr(params, name) for name in _FORMATS)

        def configured(changes: Mapping[str, Any]) -> Device:
            if (identity := (repr(source), repr(changes), params.engine, formats)) not in self._devices:
                self._devices[identity] = configure(base, changes, self.calibration, self.census, params)
            return self._devices[identity]

        system = self._system(params, device := configured(rest))
        if isinstance(device, DieDevice):
            _refuse_unused(given)
        if isinstance(device, DieDevice) and device.params.links is None and system.params.count == 1:
            system = self._system(params, device := configured(rest | {"die.links": False}))
        return system, device

    def _system(self, params: SystemParams, device: Device) -> System:
        if params.images and not self.census.vision:
            raise InputError(f"{self.census.name} has no vision encoder; leave the images out")
        if isinstance(device, DieDevice):
            params, model = _on_cores(params, device), device.model
        elif not (model := self._models.get(formats := tuple(getattr(params, name) for name in _FORMATS))):
            model = self._models[formats] = served(self.census, params)
        system = with_count(System(model, params, device.hardware, device.efficiency, device.assume))
        candidates(system)
        return system


def _on_cores(params: SystemParams, device: DieDevice) -> SystemParams:
    if device.params.links is False:
        if max(each or 1 for each in (params.count, params.nodes, *params.degrees)) > 1:
            raise InputError("a die with die.links=false works alone; give a count of 1, or leave its links in")
        params = params.model_copy(update={"count": 1})
    return device.with_formats(params)


def _refuse_unused(keys: Mapping[str, Any]) -> None:
    for key in keys:
        if key.replace(".", "_") in _UNUSED_BY_CORES:
            raise ChoiceError(f"{key} changes nothing in a die's speed, area or power; leave it out", key)
