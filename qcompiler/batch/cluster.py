"""Running jobs on a Dask cluster, whose workers see the same files under the same paths."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from qcompiler._errors import UsageError, first_line
from qcompiler.batch.cache import Cache, holds
from qcompiler.batch.jobs import Job
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.batch.run import POLL_SECONDS, Flag, run_job

_SECONDS_WITHOUT_WORKERS = 300  # long enough for an adaptive cluster to grow
_SECONDS_TO_CONNECT = 10


class Cluster:
    def __init__(self, client: Any, stopped: Any) -> None:
        self._client, self._stopped = client, stopped

    def run_job(self, job: Job, cache: Cache, stop: Flag) -> Outcome:
        """Dask runs a job again elsewhere if its worker dies."""
        try:
            outcome = self._wait(self._client.submit(run_job, job, cache, self._stopped, pure=False), stop)
        except (Exception, CancelledError) as error:
            return Outcome(Status.CRASHED, f"Dask could not run it: {type(error).__name__}: {first_line(error)}")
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
