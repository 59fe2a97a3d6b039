import os
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster


class Cluster:
    """A scheduler on loopback. Its workers are processes in a folder of their own, with the test run's cache."""

    def __init__(self, scheduler, folder):
        self.address, self._folder, self.workers = scheduler.scheduler_address, folder, []
        self._env = dict(os.environ)
        self.client = Client(self.address, set_as_default=False)

    def have_workers(self, count):
        self.workers = [each for each in self.workers if each.poll() is None]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny", "--nthreads=1"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--memory-limit=0"]
        options = {"cwd": self._folder, "stderr": subprocess.DEVNULL}
        self.workers += [psutil.Popen(command, env=self._env, **options) for _ in range(count - len(self.workers))]
        self.client.wait_for_workers(count, timeout=120)
        return self.address


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, fresh_results):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, processes=True, **options) as scheduler:
        made = Cluster(scheduler, tmp_path_factory.mktemp("workers"))
        try:
            yield made
        finally:
            made.client.close()
            for worker in made.workers:
                if worker.poll() is None:
                    worker.kill()
                worker.wait()


@pytest.fixture
def empty_store(monkeypatch, tmp_path):
    """Call it for another."""

    def switch(name):
        monkeypatch.setenv("KPUGEN_RESULTS", str(tmp_path / name))

    switch("results")
    return switch
