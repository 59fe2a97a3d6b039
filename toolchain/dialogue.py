"""Exchanges lines of text with an outside program that keeps running."""

import io
import os
import selectors
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .process import started, stop_if_abandoned, tool_error

_POLL_S = 0.1


class Dialogue:
    def __init__(self, name: str, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._name, self._process, self._errors = name, process, errors
        self._input, self._output, self._unread = process.stdin, process.stdout, b""

    def say(self, line: str) -> None:
        # If the program has ended, `hear` says why.
        with suppress(BrokenPipeError), open(self._input.fileno(), "wb", closefd=False) as pipe:
            pipe.write(f"{line}\n".encode())

    def hear(self) -> str:
        """The program's next line."""
        while b"\n" not in self._unread:
            with selectors.DefaultSelector() as selector:
                selector.register(self._output, selectors.EVENT_READ)
                while not selector.select(_POLL_S):
                    stop_if_abandoned()
            if not (more := os.read(self._output.fileno(), io.DEFAULT_BUFFER_SIZE)):
                status = self._process.wait()
                self._errors.seek(0)
                raise tool_error(
                    self._name, f"ended with status {status}", self._errors.read().decode(errors="replace")
                )
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()


@contextmanager
def converse(
    name: str,
    command: Sequence[str | Path],
    folder: Path,
    *,
    descriptors: Sequence[int] = (),
) -> Iterator[Dialogue]:
    """The program is given the open files in `descriptors`, and is ended when the block is left."""
    with tempfile.TemporaryFile() as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "pass_fds": descriptors}
        with started(name, command, folder, None, **pipes) as process:
            yield Dialogue(name, process, errors)
