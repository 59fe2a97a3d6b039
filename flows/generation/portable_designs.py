"""The design file of a generated folder, with a copy of the model that it names."""

from collections.abc import Iterator
from pathlib import Path

from ...hw.core.chip import BUILT_IN_MODELS, ChipParams
from ...hw.designs import design_toml
from ...hw.params import UnitParams
from ...networks.config import CONFIG_FILE
from ...networks.tensor_files import checkpoint_folder
from ..chips.model_files import model_files
from ..output_folders import MARK, is_marked

MOST_COPIED_BYTES = 1 << 26
MODEL_ENDING = ".model"
# A model's files have no room for a mark, so this list vouches for them.
_COPIES = "copied.txt"


def design_files(design: UnitParams, top: str, folder: Path) -> dict[str, str | bytes]:
    """Returns the design file and copies of its model, so that the folder can be moved.

    Of a large checkpoint, only the config is copied.
    """
    head, home = f"# {MARK}. To make changes, edit a copy.\n", f"{top}{MODEL_ENDING}"
    if not isinstance(design, ChipParams) or design.model in BUILT_IN_MODELS or not Path(design.model).exists():
        return {f"{top}.toml": head + design_toml(design)}
    given = Path(design.model)
    files, model = [given], f"{home}/{given.name}"
    if checkpoint := checkpoint_folder(given):
        files = sorted(file for file in {*model_files(checkpoint), *checkpoint.glob("*.json")} if file.is_file())
        model = home
        if sum(file.stat().st_size for file in files) > MOST_COPIED_BYTES:
            head += "# The model's weights were too large to copy. To run them, add model=FOLDER to the command.\n"
            files, model = [checkpoint / CONFIG_FILE], f"{home}/{CONFIG_FILE}"
    if given.resolve().is_relative_to(folder.resolve()):
        # It is in the folder already. If it is an earlier copy, it must not be removed as stale.
        files = [file for file in copied_files(folder / home) if file.name != _COPIES and file.is_file()]
        head, model = head.partition("\n")[0] + "\n", f"./{given.resolve().relative_to(folder.resolve())}"
    copies: dict[str, str | bytes] = {f"{home}/{file.name}": file.read_bytes() for file in files}
    if copies:
        copies[f"{home}/{_COPIES}"] = "".join(f"{line}\n" for line in (f"{MARK}.", *(file.name for file in files)))
    return {f"{top}.toml": head + design_toml(design, model), **copies}


def copied_files(home: Path) -> Iterator[Path]:
    """Lists the files that an earlier run copied into a model's folder."""
    if is_marked(home / _COPIES):
        names = (home / _COPIES).read_text(encoding="utf-8", errors="replace").splitlines()[1:]
        yield from (home / Path(name).name for name in (*names, _COPIES))
