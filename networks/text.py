"""Text to token ids and back, by a checkpoint's `tokenizer.json`."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ..inputs.errors import InputError
from ..inputs.files import decode_text, read_limited
from .config import CONFIG_FILE, Settings, config_entries

TOKENIZER_FILE, GENERATION_FILE = "tokenizer.json", "generation_config.json"
TEXT_FILES = (TOKENIZER_FILE, GENERATION_FILE)
MAX_TOKENIZER_BYTES, MAX_TEXT_BYTES = 1 << 27, 1 << 22


class Tokenizer:
    """That of the checkpoint in `folder`, whose network has so many tokens. An id in `ends` closes a text."""

    def __init__(self, folder: Path, vocabulary: int) -> None:
        import tokenizers  # only text needs it

        self._file, self._vocabulary = folder / TOKENIZER_FILE, vocabulary
        if not self._file.exists():
            raise _no_tokenizer(folder)
        content = decode_text(read_limited(self._file, MAX_TOKENIZER_BYTES, "a tokenizer"), self._file)
        try:
            self._library = tokenizers.Tokenizer.from_str(content).compile()
        except ValueError as error:
            raise InputError(f"{self._file} is not a tokenizer ({str(error)[:200]}); copy it again") from None
        self.ends = _end_tokens(folder)

    def encode(self, text: str, *, as_prompt: bool = True) -> tuple[int, ...]:
        """A prompt gets the tokens that the model expects around one, such as Llama's first."""
        if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise InputError(f"the text is over {MAX_TEXT_BYTES:,} bytes; give a part of it")
        if text.encode(errors="replace").decode() != text:
            raise InputError("the text has bytes that are not UTF-8; give it as UTF-8")
        try:
            # A file that was saved after training may still ask to cut and pad every text.
            ids = tuple(self._library.encode(text, add_special_tokens=as_prompt, padding=None, truncation=None).ids)
        except ValueError as error:
            raise InputError(
                f"{self._file} cannot encode the text ({str(error)[:200]}); use only what its vocabulary has"
            ) from None
        if max(ids, default=0) >= self._vocabulary:
            raise InputError(
                f"{self._file} gives the id {max(ids)}, and the model has {self._vocabulary:,} tokens; "
                "use the tokenizer that came with the weights"
            )
        return ids

    def encode_file(self, path: Path) -> tuple[int, ...]:
        """Encodes a file's text, and adds no token to it."""
        return self.encode(decode_text(read_limited(path, MAX_TEXT_BYTES, "a text"), path), as_prompt=False)

    def decode(self, ids: Iterable[int]) -> str:
        return self._library.decode(list(map(int, ids)))

    def special_id(self, text: str) -> int | None:
        """The id of a mark such as `</s>`, which decoded text leaves out."""
        token = self._library.token_to_id(text) if text.isprintable() else None
        return token if token is not None and not self.decode([token]) else None

    def incremental_decoder(self, after: Iterable[int] = ()) -> Callable[[int], str]:
        """Gives each id's text as it arrives, `after` a prompt's. A character that spans ids comes with the last."""
        decoder = self._library.decode_stream(ids=list(map(int, after)), skip_special_tokens=True)
        return lambda token: decoder.step(int(token)) or ""


def _no_tokenizer(folder: Path) -> InputError:
    if found := next((file for pattern in ("*tiktoken*", "tokenizer.model") for file in folder.glob(pattern)), None):
        return InputError(
            f"{folder} has {found.name} and no {TOKENIZER_FILE}, and kpugen runs none of a checkpoint's code; make the "
            f"ids with the model's own tokenizer and give them to `run --tokens`, or put a {TOKENIZER_FILE} beside it"
        )
    return InputError(f"{folder} has no {TOKENIZER_FILE}; put the model's own there, or give ids to `run --tokens`")


def _end_tokens(folder: Path) -> frozenset[int]:
    """The settings for generation go before the config's own."""
    files = [
        Settings(file, config_entries(file))
        for name in (GENERATION_FILE, CONFIG_FILE)
        if (file := folder / name).exists()
    ]
    for settings in (*files, *(each.inner("text_config") for each in files if each.has("text_config"))):
        if (stated := settings.get("eos_token_id")) is not None:
            ids = stated if isinstance(stated, list) else [stated]
            if not all(type(each) is int for each in ids):
                raise settings.refusal("eos_token_id", "an id, or a list of them")
            return frozenset(ids)
    return frozenset()
