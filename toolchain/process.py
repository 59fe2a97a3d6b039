"""Runs an outside program with a log, a time limit and no survivors."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..hw.errors import ToolError
from .cache import results_root

TIME_LIMIT_S = 4 * 3600

_running: set[subprocess.Popen[bytes]] = set()


def run_tool(
    name: str,
    command: Sequence[str | Path],
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    time_limit_s: float = TIME_LIMIT_S,
    own_log: str | None = None,
) -> str:
    """Returns what the program printed.

    An empty value in `env` unsets that variable. `own_log` names a log that the program writes in `folder`.
    """
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={key: value for key, value in {**os.environ, **(env or {})}.items() if value},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(
                f"{name} could not start: {error.strerror} ({command[0]}); see `kpugen doctor`"
            ) from None
        _running.add(process)
        try:
            status = process.wait(time_limit_s)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _stop(process)
        output.seek(0)
        text = output.read().decode(errors="replace")
    if status == 0:
        return text
    if own_log and (folder / own_log).exists():
        text = (folder / own_log).read_text(errors="replace") + text
    if status is None:
        raise tool_error(name, f"did not finish in {time_limit_s:g} s", text)
    if status == -signal.SIGKILL:
        raise tool_error(name, "was killed, most likely for want of memory", text)
    raise tool_error(name, f"failed with status {status}", text)


def tool_error(name: str, what: str, log: str) -> ToolError:
    """An error that quotes the telling line of a log, and keeps the rest in a file."""
    logs = results_root() / "logs"
    logs.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=logs, suffix=".log", delete=False) as file:
        file.write(log)
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    telling = [line for line in lines if re.search(r"\berror\b", line, re.I)][:1] or lines[-1:]
    return ToolError(f"{name} {what}{''.join(f': {line[:300]}' for line in telling)} (log: {file.name})")


def stop_all() -> None:
    """Ends the programs that other threads are waiting for."""
    for process in list(_running):
        _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    _running.discard(process)
