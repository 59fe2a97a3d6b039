"""Runs an outside program with a log, a time limit and no survivors."""

import os
import queue
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..inputs.errors import InputError, ToolError
from ..inputs.messages import show
from ..inputs.numerals import read_number
from .cache import results_root

TIME_LIMIT_S = 4 * 3600
MOST_JOBS = 8
_POLL_S, _WIND_DOWN_S = 0.1, 1.0
# What compilers, C++, Python and the shell say when memory runs out.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|bad_alloc|memory exhausted|cannot allocate memory|MemoryError|Killed signal terminated|\] Killed$",
    re.I | re.M,
)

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
    stop_if_abandoned()
    time_limit_s = _usual_time_limit() if time_limit_s == TIME_LIMIT_S else time_limit_s
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        with started(name, command, folder, env, **streams) as process:
            status = _wait(process, time_limit_s, each_second)
        output.seek(0)
        text = output.read().decode(errors="replace")
    if status == 0:
        return text
    if own_log and (folder / own_log).exists():
        text = (folder / own_log).read_text(errors="replace") + text
    if status is None:
        raise tool_error(name, f"did not finish in {time_limit_s:g} s", text)
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        raise tool_error(name, "was killed, most likely for want of memory", text)
    if _OUT_OF_MEMORY.search(text):
        raise tool_error(name, "ran out of memory", text)
    raise tool_error(name, f"failed with status {status}", text)


@contextmanager
def started(
    name: str, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a program, which is killed when the block or this process ends. The options are those of `Popen`."""
    variables = {key: value for key, value in {**os.environ, **(env or {})}.items() if value}
    try:
        process: subprocess.Popen[Any] = subprocess.Popen(
            command, cwd=folder, env=variables, start_new_session=True, **options
        )
    except OSError as error:
        raise ToolError(f"{name} could not start: {error.strerror} ({command[0]}); see `kpugen doctor`") from None
    with process:
        try:
            with _guard(process.pid):
                yield process
        finally:
            _stop(process)


def _usual_time_limit() -> float:
    given = os.environ.get("KPUGEN_TOOL_SECONDS") or TIME_LIMIT_S
    if isinstance(seconds := read_number(given), str) or seconds <= 0:
        raise InputError(f"KPUGEN_TOOL_SECONDS is {show(given)}; set it to a number of seconds, such as 600")
    return seconds


def tool_error(name: str, what: str, log: str) -> ToolError:
    """An error that quotes the telling line of a log, and keeps the rest in a file."""
    logs = results_root() / "logs"
    logs.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=logs, suffix=".log", delete=False) as file:
        file.write(log)
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b", line, re.I)]
    missing_files = [line for line in lines if re.search("no such file|file .* not found", line, re.I)]
    telling = [*errors, *missing_files][:1] or lines[-1:]
    return ToolError(f"{name} {what}{''.join(f': {line[:300]}' for line in telling)} (log: {file.name})")


def run_together(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Runs jobs that mostly wait for programs, one per core. The first error, or Ctrl-C, ends them all.

    After Ctrl-C, a job that is busy in Python is not waited for. It stops before its next program, or with the process.
    """
    abandoned, waiting, results = threading.Event(), deque(enumerate(jobs)), dict[int, Result]()
    reasons, endings = (*getattr(_thread, "stop_on", ()), abandoned), queue.SimpleQueue[BaseException | None]()

    def work() -> None:
        _thread.stop_on = reasons
        try:
            while job := _next_of(waiting):
                stop_if_abandoned()
                results[job[0]] = job[1]()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    # A pool's threads would hold up the end of the process.
    threads = [threading.Thread(target=work, daemon=True) for _ in jobs[: min(os.cpu_count() or 1, MOST_JOBS)]]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            if error := endings.get():
                raise error
    except BaseException as error:
        abandoned.set()
        deadline = time.monotonic() + _WIND_DOWN_S
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()) if isinstance(error, KeyboardInterrupt) else None)
        raise
    return [results[index] for index in range(len(jobs))]


def stop_if_abandoned() -> None:
    """Raises if another job of `run_together` has failed. A long job calls it now and then."""
    if any(reason.is_set() for reason in getattr(_thread, "stop_on", ())):
        raise CancelledError


def _next_of(waiting: deque[Result]) -> Result | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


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
            guard.wait()


def _wait(process: subprocess.Popen[bytes], time_limit_s: float, each_second: Callable[[], None]) -> int | None:
    start, seconds = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < time_limit_s:
        stop_if_abandoned()
        if elapsed >= seconds + 1:
            seconds = int(elapsed)
            each_second()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_S)
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Even a program that has ended may have left children, as make does when it is killed."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
