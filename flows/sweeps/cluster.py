"""Runs tasks on Dask: on a scheduler that exists, or on a local cluster that starts when it is first needed."""

import logging
import os
import signal
import sys
import types
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from multiprocessing import resource_tracker
from typing import Any, Self

from ...inputs.errors import InputError, ToolError
from ...inputs.messages import counted, show
from ...toolchain.cache import scratch_folder
from ...toolchain.progress import Progress
from .subject import Subject
from .tasks import Choices, Failure, OtherVersionError, Outcome, Task

MAX_WORKERS, CONNECT_S = 1024, 10
# Synthesizing a chip takes about this much.
BYTES_PER_WORKER = 4 << 30
_LOOPBACK = "127.0.0.1"
# Dask's defaults suit large arrays and a dashboard. They would interrupt a task 150 times a second, and hand each
# freed array back to the system.
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def _without_main() -> Iterator[None]:
    """A new worker would import the user's script, and so start the sweep again, unless that had a guard."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """Hides Ctrl-C from processes that start in the block, since a worker would answer it with a traceback."""
    resource_tracker.ensure_running()  # starting it unblocks the signal
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _kill_workers(cluster: Any) -> None:
    """Kills the workers, and so their tools. Dask's own shutdown would wait for their tasks."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully()
        if pid := nanny.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs each lost worker and closed connection at length, and the sweep reports those itself."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        logger.setLevel(level)


class Workers(ExitStack):
    def __init__(self, scheduler: str | None, count: int | None, progress: Progress) -> None:
        super().__init__()
        if count is not None and (scheduler or type(count) is not int or not 1 <= count <= MAX_WORKERS):
            raise InputError(f"workers={show(count)} is not usable; give 1 to {MAX_WORKERS:,}, and no scheduler")
        self._scheduler, self._count, self._progress = scheduler, count, progress
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def client(self) -> Any:
        if not self._client:
            # These take a second to import, which a sweep that is all stored need not wait for.
            import distributed

            self.enter_context(_quietly())
            try:
                client = distributed.Client(self._scheduler or self._local(), timeout=CONNECT_S, set_as_default=False)
            except (OSError, ValueError, AssertionError) as error:
                if not self._scheduler:
                    raise ToolError(f"the local Dask cluster did not start: {error}") from None
                raise InputError(
                    f"no Dask scheduler answers at {show(self._scheduler)}; give its address as tcp://HOST:PORT"
                ) from None
            self._client = self.enter_context(client)
            if not client.nthreads():
                self._progress("waiting for a worker to join the scheduler")
        return self._client

    def _local(self) -> Any:
        import dask.config
        from dask.system import CPU_COUNT
        from distributed import LocalCluster
        from distributed.system import MEMORY_LIMIT

        count = self._count or max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER))
        self._progress(f"starting {counted(count, 'local worker')}")
        self.enter_context(_without_main())
        scratch = os.fspath(self.enter_context(scratch_folder()))
        with _without_ctrl_c(), dask.config.set({"temporary-directory": scratch, **_LOCAL_SETTINGS}):
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL + 1,
                local_directory=scratch,
                env={"TMPDIR": scratch},  # a worker that is killed removes nothing itself
            )
            self.enter_context(cluster)
            self.push(lambda failure, *_: _kill_workers(cluster) if failure else None)
        return cluster

    def run(
        self, task: Task, subject: Subject, batches: Iterable[tuple[Sequence[Any], Sequence[Choices]]]
    ) -> Iterator[dict[Any, Outcome]]:
        """Runs batches, each a list of labels and their points.

        Yields each batch's outcomes by label, as it finishes.
        """
        waiting = iter(batches)
        if not (first := next(waiting, None)):
            return
        client = self.client()
        from distributed import KilledWorker, as_completed

        # Unlike scattered data, a task's result is made again if its worker is lost.
        sent, running, finished = client.submit(_itself, subject, pure=False), {}, as_completed(loop=client.loop)

        def start(labels: Sequence[Any], points: Sequence[Choices]) -> None:
            future = client.submit(_run, task, sent, _Opaque(points), pure=False)
            running[future] = labels, points
            finished.add(future)

        def fill() -> None:
            for batch in islice(waiting, max(0, 8 + 2 * sum(client.nthreads().values()) - len(running))):
                start(*batch)

        try:
            start(*first)
            fill()
            for future in finished:
                labels, points = running.pop(future)
                try:
                    yield dict(zip(labels, future.result(), strict=True))
                except KilledWorker:
                    if len(labels) == 1:
                        yield {labels[0]: Failure("every worker that tried it died, most likely for want of memory")}
                    for label, point in zip(labels, points, strict=True) if len(labels) > 1 else ():
                        start([label], [point])
                fill()
        except (OtherVersionError, ImportError):
            raise ToolError(
                "a worker lacks this version of kpugen; if its code has just changed, run the sweep again, and "
                "otherwise install the same one on every machine"
            ) from None
        except (OSError, CancelledError) as error:
            raise ToolError(f"the Dask scheduler was lost ({error}); run the sweep again to go on") from None


class _Opaque:
    """Dask would search a list of points for tasks, which takes longer than scoring them."""

    def __init__(self, points: Sequence[Choices]) -> None:
        self.points = points


def _itself(subject: Subject) -> Subject:
    return subject


def _run(task: Task, subject: Subject, batch: _Opaque) -> list[Outcome]:
    return task(subject, batch.points)
