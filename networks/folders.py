"""Finds the folder of a model that is given by name: the one that kpugen ships, or one on the Hugging Face hub."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path

from ..inputs.errors import InputError
from ..inputs.files import is_hub_name
from .config import CONFIG_FILE
from .importers.quantization import SCHEME_FILES
from .tensor_files import INDEX_FILE
from .text import TEXT_FILES

K3_TALES = Path(__file__).with_name("k3_tales")
SETTINGS_FILES = (CONFIG_FILE, *SCHEME_FILES)


def named_folder(model: str, *, whole: bool = False) -> Path | None:
    """Gives None unless the model is k3-tales or on the hub, which sends weights only for the `whole` model."""
    if model == "k3-tales":
        return K3_TALES
    return _download(model, whole) if is_hub_name(model) else None


@cache
def _download(name: str, whole: bool) -> Path:
    # The client takes a second to import.
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    patterns = [*SETTINGS_FILES, *(("model*.safetensors", INDEX_FILE, *TEXT_FILES, "*tiktoken*") if whole else ())]
    try:
        with nullcontext() if whole else disable_progress_bars():
            folder = Path(snapshot_download(name, allow_patterns=patterns))
    except errors.GatedRepoError:
        raise InputError(f"{name} is gated on Hugging Face; accept its terms there, and run `hf auth login`") from None
    except (OSError, errors.HFValidationError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{name} is no folder here, and Hugging Face did not give it ({cause}); check the name and the connection"
        ) from None
    if not (folder / CONFIG_FILE).is_file():
        raise InputError(f"{name} has no {CONFIG_FILE} on Hugging Face; give a model in the form of `transformers`")
    return folder
