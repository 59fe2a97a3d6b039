"""Finished results on the client's disk. Any number of sweeps can use one store at once."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from filelock import FileLock

from ...hw.errors import ToolError
from ...toolchain.cache import results_root

_KEYS_AT_ONCE = 500

Result = TypeVar("Result")


def key_of(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).digest()


class Store:
    """JSON values by key. A damaged store starts again from empty."""

    def __init__(self, name: str) -> None:
        self._file = results_root() / "sweeps" / f"{name}.sqlite"
        self._file.parent.mkdir(exist_ok=True)

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        def read(table: sqlite3.Connection) -> dict[bytes, Any]:
            found = {}
            for first in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[first : first + _KEYS_AT_ONCE]
                rows = table.execute(f"SELECT key, value FROM results WHERE key IN ({','.join('?' * len(some))})", some)
                found |= {key: json.loads(value) for key, value in rows}
            return found

        return self._use(read)

    def put(self, results: Mapping[bytes, Any]) -> None:
        rows = [(key, json.dumps(value)) for key, value in results.items()]
        self._use(lambda table: table.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows))

    def _use(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        def attempt() -> Result:
            with closing(sqlite3.connect(self._file)) as table, table:
                # A killed process leaves it whole even so, and after a power cut it is only a cache.
                table.execute("PRAGMA synchronous = OFF")
                table.execute("CREATE TABLE IF NOT EXISTS results (key BLOB UNIQUE, value TEXT)")
                return action(table)

        with FileLock(self._file.with_suffix(".lock")):
            try:
                return attempt()
            except sqlite3.OperationalError as error:
                raise ToolError(f"cannot use {self._file}: {error}; free some space, or delete it") from None
            except (sqlite3.DatabaseError, ValueError):
                self._file.unlink()
                return attempt()
