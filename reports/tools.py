"""The outside tools, for a terminal."""

from collections.abc import Iterator

from ..flows import DoctorResult


def doctor_parts(result: DoctorResult) -> Iterator[str]:
    for name, tool in result.tools.items():
        yield f"{name} {tool.version or 'is missing'} ({tool.purpose})\n    {tool.path or tool.advice}"
    yield f"Cache: {result.cache}"
