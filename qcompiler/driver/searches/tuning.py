"""--tune: each stage of gradient descent is kept only if the real runtime shows a gain on held-out samples."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.data.samples import Samples
from qcompiler.driver.pass_manager import require, trial
from qcompiler.driver.searches.losses import losses_of
from qcompiler.driver.searches.trials import can_measure
from qcompiler.ir import Graph
from qcompiler.passes.weights.store_constants import store_constants
from qcompiler.quantization.analyses import SENSITIVITIES
from qcompiler.quantization.capability import quantized_layers
from qcompiler.support.errors import UsageError
from qcompiler.target.target import Context, Pass

_FEWEST_SAMPLES, _MOST_HELD_OUT = 8, 16
_JUDGED = 32  # held-out pictures, with variations of them


def tune(graph: Graph, finishing: Sequence[Pass], context: Context) -> Graph | None:
    """A copy of the float graph with other roundings, ranges and biases. Where there is none, a note says why."""
    deadline = time.monotonic() + (context.options.tune or 0)
    if not any(node.precision.static for node in quantized_layers(graph)):
        context.notes.append("--tune has no effect: no layer has static scales")
        return None
    if len(context.data.fit) < _FEWEST_SAMPLES or not can_measure(graph, context):
        raise UsageError(f"--tune needs {_FEWEST_SAMPLES} real samples to fit, and a source that ONNX Runtime can run")
    import torch  # it takes seconds

    from qcompiler.tuning.blocks import reconstruct
    from qcompiler.tuning.network import Network
    from qcompiler.tuning.teacher import Teacher
    from qcompiler.tuning.whole import distil

    held_out, fit = context.data.fit.split(min(len(context.data.fit) // 6 + 1, _MOST_HELD_OUT))
    start, best, judged = time.monotonic(), graph.copy(), _with_variations(held_out, context)
    least = untuned = losses_of(trial(best, finishing, context), context, judged)
    judging, unstored = time.monotonic() - start, finishing[: [s.name for s in finishing].index(store_constants.name)]
    require(SENSITIVITIES, best, context)
    for tensor in best.values():
        tensor.traced_as = tensor.name
    teacher, device = Teacher(best, context, fit), "cuda" if torch.cuda.is_available() else "cpu"
    for stage, left in ((reconstruct, 2), (distil, 1)):
        if (seconds := (deadline - time.monotonic()) / left - judging) <= 0:
            continue
        with torch.inference_mode(False), torch.enable_grad():
            network = Network(trial(best, unstored, context), context, device)
            stage(network, teacher, seconds)
            network.write_to(tried := best.copy())
        losses = losses_of(trial(tried, finishing, context), context, judged)
        context.progress.log(f"tuning: {least.decibels:.1f} dB became {losses.decibels:.1f} dB")
        if losses.gains_on(least):
            best, least = tried, losses
    if least is untuned:
        context.notes.append(
            f"--tune gained nothing on held-out samples in {context.options.tune:g} s, and is not kept"
        )
        return None
    context.notes.append(f"--tune raised held-out samples from {untuned.decibels:.1f} dB to {least.decibels:.1f} dB")
    return best


def _with_variations(samples: Samples, context: Context) -> Samples:
    from qcompiler.tuning.pictures import can_vary, varied

    def variation(seed: int) -> Feeds:
        first, second = (samples.loaders[index % len(samples)]() for index in (seed, seed + 1))
        return varied(first, second, context.data.model_inputs, np.random.default_rng(seed))

    more = range(len(samples), _JUDGED) if can_vary(context.data.model_inputs) else ()
    return Samples((*samples.loaders, *(partial(variation, seed) for seed in more)))
