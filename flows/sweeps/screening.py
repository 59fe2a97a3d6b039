"""Refuses a sweep that can have no valid point, without waiting for workers to start."""

from ...compiler.limits import check_network
from ...hw.designs import with_choices
from ...inputs.errors import ChoiceError, InputError
from ..chips.model_files import open_chip_model, open_k3
from ..systems.assembly import Assembler
from ..systems.device_files import open_device
from .ranges import Value
from .spec import Spec


def no_valid_point(reason: object) -> InputError:
    return InputError(f"no point of the sweep is valid: {reason}")


def check_values(spec: Spec, assembler: Assembler | None) -> None:
    """Each key needs a value that is not wrong by itself. Values that are only wrong together are left to workers."""
    for key in sorted((*spec.fixed, *spec.ranges), key=lambda key: key != "device"):
        faults = (_fault(spec, assembler, key, value) for value in spec.values_of(key))
        if (first := next(faults)) and all(faults):
            raise no_valid_point(first)


def _fault(spec: Spec, assembler: Assembler | None, key: str, value: Value) -> InputError | None:
    if key in ("model", "device"):
        try:
            if key == "device":
                open_device(str(value))
            elif model := spec.design and open_k3(str(value)):
                check_network(model.network)
            elif spec.design:
                open_chip_model(str(value))
        except InputError as error:
            return error
        return None
    fault = None
    for device in spec.values_of("device") if assembler else [None]:
        try:
            if assembler:
                assembler.assemble(str(device), {key: value})
            elif spec.design:
                with_choices(spec.design, {key: value})
            return None
        except InputError as error:
            if not (isinstance(error, ChoiceError) and error.key == key):
                return None
            fault = fault or error
    return fault
