"""Adam, on a schedule that follows the clock."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from qcompiler.support.progress import Progress

_BATCH = 2  # samples a step
_WARM_UP = 0.05  # of the time


def descend(
    rates: Sequence[tuple[Sequence[torch.Tensor], float]],
    learn: Callable[[], None],
    seconds: float,
    most_steps: int,
    label: str,
    progress: Progress,
) -> None:
    """`learn` adds the gradients of one sample. It ends within the time, or after so many steps."""
    groups = [{"params": parameters, "full": rate} for parameters, rate in rates if parameters]
    if not groups:
        return
    parameters = [each.requires_grad_() for some, _ in rates for each in some]
    optimizer, start, steps = torch.optim.Adam(groups, fused=True), time.monotonic(), 0
    while (spent := time.monotonic() - start) * (1 + 1 / max(steps, 1)) < seconds and steps < most_steps:
        done = max(spent / seconds, steps / most_steps)
        progress.show(label, round(100 * done), 100)
        for _ in range(_BATCH):
            learn()
        for group in optimizer.param_groups:
            group["lr"] = group["full"] * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        if all(each.grad is None or each.grad.isfinite().all() for each in parameters):
            optimizer.step()
        optimizer.zero_grad()
        steps += 1
    for each in parameters:
        each.requires_grad_(False)
    progress.log(f"{label}: {steps} steps")
