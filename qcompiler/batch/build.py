"""Running many jobs, a few at a time."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from qcompiler.batch.cache import Cache
from qcompiler.batch.job import Job
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.batch.run import Flag

RunJob = Callable[[Job, Cache, Flag], Outcome]


@dataclass
class Build:
    """Its state is readable at any time, by a display or after an interrupt."""

    jobs: Sequence[Job]
    running: set[int] = field(default_factory=set)
    outcomes: dict[int, Outcome] = field(default_factory=dict)

    @property
    def results(self) -> list[tuple[Job, Outcome]]:
        """In the job file's order, with those that never ended as interrupted."""
        return [(job, self.outcomes.get(index, Outcome(Status.INTERRUPTED))) for index, job in enumerate(self.jobs)]

    def run(self, run_job: RunJob, cache: Cache, at_once: int, finished: Callable[[Job, Outcome], None]) -> None:
        """The threads only wait: each job is a process. None is left when this returns or raises."""
        stop = threading.Event()

        def work(index: int) -> int:
            self.running.add(index)
            self.outcomes[index] = run_job(self.jobs[index], cache, stop)
            self.running.remove(index)
            return index

        pool = ThreadPoolExecutor(at_once)
        try:
            for future in as_completed([pool.submit(work, index) for index in range(len(self.jobs))]):
                finished(self.jobs[future.result()], self.outcomes[future.result()])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()
            pool.shutdown()
