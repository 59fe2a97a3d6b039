"""Runs an outside program with a log, a time limit and no survivors."""

import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..hw.errors import ToolError
from .cache import results_root

TIME_LIMIT_S = 4 * 3600
MOST_JOBS = 8

Result = TypeVar("Result")

_thread = threading.local()


def run_tool(
    name: str,
    command: Sequence[str | Path],
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    time_limit_s: float = TIME_LIMIT_S,
    own_log: str | None = None,
    each_second: Callable[[], None] = lambda: None,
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
            raise ToolError(f"{name} could not start: {error.strerror} ({command[0]}); see `kpugen doctor`") from None
        try:
            with _guard(process.pid):
                status = _wait(process, time_limit_s, each_second)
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


def run_together(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Runs jobs that mostly wait for programs, one per core. The first error, or Ctrl-C, ends them all."""
    abandoned = threading.Event()
    reasons = (*getattr(_thread, "stop_on", ()), abandoned)

    def run(job: Callable[[], Result]) -> Result:
        _thread.stop_on = reasons
        return job()

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_JOBS)) as pool:
        futures = [pool.submit(run, job) for job in jobs]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]


@contextmanager
def _guard(group: int) -> Iterator[None]:
    """Ends a process group if this process is killed outright, which closes the pipe that the guard is reading."""
    command = ["/bin/sh", "-c", 'read line; kill -s KILL -- "-$1"', "guard", str(group)]
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def _wait(process: subprocess.Popen[bytes], time_limit_s: float, each_second: Callable[[], None]) -> int | None:
    deadline = time.monotonic() + time_limit_s
    while time.monotonic() < deadline:
        if any(reason.is_set() for reason in getattr(_thread, "stop_on", ())):
            raise CancelledError
        with suppress(subprocess.TimeoutExpired):
            return process.wait(1)
        each_second()
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
