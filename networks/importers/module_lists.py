"""The lists by which a quantization scheme names the modules that it packs, or leaves alone."""

import fnmatch
import re
from functools import partial

from ...inputs.errors import InputError
from ...inputs.messages import show
from ..config import Settings

MAX_PATTERNS, MAX_WILDCARDS = 1024, 4
# A model with a vision tower keeps its text model under one of these.
_NESTINGS = (("", ""), ("", "language_model."), ("model.", "model.language_model."))


class ModuleList:
    """An entry is `re:` and a regular expression, or else whole parts of a module's name, with `*` for any text."""

    def __init__(self, settings: Settings, key: str, entries: list[str]) -> None:
        self._names, self._expressions, globs = set[str](), list[re.Pattern[str]](), list[str]()
        for entry in entries:
            if entry.startswith("re:"):
                self._expressions.append(_expression(settings, key, entry.removeprefix("re:")))
            elif "*" in (name := entry.replace("language_model.", "").removesuffix(".weight").strip(".")):
                globs.append(fnmatch.translate(f"*.{name}.*"))
            else:
                self._names.add(name)
        if len(globs) + len(self._expressions) > MAX_PATTERNS:
            raise settings.refusal(key, f"at most {MAX_PATTERNS:,} patterns, beside any number of plain names")
        self._globs = re.compile("|".join(globs) or "(?!)")
        self.tells_experts_apart = any(re.search(r"experts\\?\.[(\[]?[0-9]", entry) for entry in entries)

    @classmethod
    def under(cls, settings: Settings, *keys: str) -> "ModuleList":
        """Joins the lists under all these keys."""
        return cls(settings, settings.first_of(*keys), listed_under(settings, *keys))

    def __contains__(self, module: str) -> bool:
        parts = module.split(".")
        runs = (".".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
        if not self._names.isdisjoint(runs) or self._globs.match(f".{module}."):
            return True
        spellings = [new + module.removeprefix(old) for old, new in _NESTINGS if module.startswith(old)]
        return any(each.match(spelling) for each in self._expressions for spelling in spellings)


def listed_under(settings: Settings, *keys: str) -> list[str]:
    entries = []
    for key in filter(settings.has, keys):
        if not all(isinstance(each, str) for each in settings.items(key, "modules' names")):
            raise settings.refusal(key, "a list of modules' names")
        entries += settings.get(key)
    return entries


def _expression(settings: Settings, key: str, text: str) -> re.Pattern[str]:
    refusal = partial("{}: {} holds {!r}, {}; list the modules by name".format, settings.path, key, show(text))
    # Repeats within repeats can take years to match.
    if re.search(r"\)[*+{]", text) or len(re.findall(r"(?<!\\d)[*+{]", text)) > MAX_WILDCARDS:
        raise InputError(refusal(f"which repeats a group or has over {MAX_WILDCARDS} wildcards"))
    try:
        return re.compile(text, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError):
        raise InputError(refusal("which is no regular expression")) from None
