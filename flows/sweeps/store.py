"""Finished results on the client's disk. Any number of sweeps can use one store at once."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from ...inputs.errors import ToolError
from ...toolchain.cache import locked, remove, results_root

_KEYS_AT_ONCE = 500
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY")

Result = TypeVar("Result")


def key_of(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).digest()


class Store:
    """JSON values by key. A damaged value is missing, and a damaged store starts again from empty."""

    def __init__(self, name: str) -> None:
        self._file = results_root() / "sweeps" / f"{name}.sqlite"

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        def read(table: sqlite3.Connection) -> dict[bytes, Any]:
            found = {}
            for first in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[first : first + _KEYS_AT_ONCE]
                rows = table.execute(f"SELECT * FROM results WHERE key IN ({','.join('?' * len(some))})", some)
                found |= {key: json.loads(value) for key, value, crc in rows if zlib.crc32(key + value) == crc}
            return found

        return self._use(read)

    def put(self, results: Mapping[bytes, Any]) -> None:
        values = ((key, json.dumps(value).encode()) for key, value in results.items())
        rows = [(key, value, zlib.crc32(key + value)) for key, value in values]
        self._use(lambda table: table.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows))

    def _use(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        def attempt() -> Result:
            with closing(sqlite3.connect(self._file)) as table, table:
                # A killed process leaves it whole even so, and after a power cut it is only a cache.
                table.execute("PRAGMA synchronous = OFF")
                table.execute("CREATE TABLE IF NOT EXISTS results (key BLOB UNIQUE, value BLOB, crc INTEGER)")
                return action(table)

        with locked(self._file.with_suffix(".lock")):
            try:
                try:
                    return attempt()
                except (sqlite3.DatabaseError, ValueError, TypeError) as error:
                    if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
                        raise
                remove(self._file)
                return attempt()
            except sqlite3.DatabaseError as error:
                raise ToolError(f"cannot use {self._file}: {error}; free some space, or delete it") from None
