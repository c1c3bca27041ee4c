"""Running jobs on a Dask cluster, whose workers see the same files under the same paths."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from qcompiler.batch.cache import Cache
from qcompiler.batch.job import Job
from qcompiler.batch.keys import Recipe, recipe_of
from qcompiler.batch.loaded_files import first_changed
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.batch.run import POLL_SECONDS, Flag, run_job
from qcompiler.support.digests import holds
from qcompiler.support.errors import CompileError, UsageError, as_failure, first_line

_SECONDS_WITHOUT_WORKERS = 300  # long enough for an adaptive cluster to grow
_SECONDS_TO_CONNECT = 10


def run_if_alike(job: Job, asked: Recipe, cache: Cache, stop: Flag) -> Outcome:
    """On a worker, which may have an old copy of the folder, or other tools."""
    try:
        if differences := asked.differences(recipe_of(job)):
            return _unlike(differences)
        cache.open()
    except (CompileError, OSError) as error:
        return Outcome(Status.FAILED, f"on a worker: {as_failure(error)}")
    return run_job(job, cache, stop)


def _unlike(differences: list[str]) -> Outcome:
    advice = "Workers must share this folder, and have the same qcompiler, plugins and libraries."
    return Outcome(Status.FAILED, f"a worker differs from this machine in {', '.join(differences)}. {advice}")


class Cluster:
    def __init__(self, client: Any, stopped: Any) -> None:
        self._client, self._stopped = client, stopped

    def run_job(self, job: Job, cache: Cache, stop: Flag) -> Outcome:
        """Dask runs a job again elsewhere if its worker dies."""
        try:
            ours = recipe_of(job)
        except (CompileError, OSError) as error:
            return Outcome(Status.FAILED, str(as_failure(error)))
        try:
            outcome = self._wait(self._client.submit(run_if_alike, job, ours, cache, self._stopped, pure=False), stop)
        except (Exception, CancelledError) as error:
            return Outcome(Status.CRASHED, f"Dask could not run it: {type(error).__name__}: {first_line(error)}")
        if changed := first_changed(outcome.loaded, job.folder):
            return _unlike([str(changed)])
        for path, digest in outcome.files.items():
            if not holds(job.folder / path, digest):
                return Outcome(Status.FAILED, f"a worker wrote {path}, but it is not here: they must share this folder")
        return outcome

    def _wait(self, future: Any, stop: Flag) -> Outcome:
        staffed = time.monotonic()
        while not future.done():
            if stop.is_set():
                return Outcome(Status.INTERRUPTED)
            if time.monotonic() - staffed > _SECONDS_WITHOUT_WORKERS:
                if not self._client.nthreads():
                    return Outcome(Status.CRASHED, "the cluster has no workers")
                staffed = time.monotonic()
            time.sleep(POLL_SECONDS)
        outcome: Outcome = future.result()
        return outcome


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: install qcompiler with its `dask` extra") from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach the Dask scheduler at {address}: {first_line(error)}") from None
    with client:
        stopped = distributed.Event(f"qcompile-{uuid.uuid4().hex}", client)
        try:
            yield Cluster(client, stopped)
        finally:
            with suppress(OSError):  # the scheduler may be gone
                stopped.set()  # cancelling a future would leave its job running
