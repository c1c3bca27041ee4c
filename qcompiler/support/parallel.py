"""Using every core. ONNX Runtime and numpy release the interpreter's lock, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from qcompiler.support.cpus import usable_cpus

T = TypeVar("T")
CORES = usable_cpus()
MOST_LANES = 4  # each holds its own activations


def side_by_side(function: Callable[..., T], calls: Iterable[tuple[Any, ...]], lanes: int) -> Iterator[T]:
    """The function's result for each tuple of arguments, in order. Only a few are taken ahead, so memory is flat."""
    if lanes == 1:
        yield from (function(*arguments) for arguments in calls)
        return
    with ThreadPoolExecutor(lanes) as pool:
        running: deque[Future[T]] = deque()
        for arguments in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) > lanes:
                yield running.popleft().result()
        yield from (future.result() for future in running)
