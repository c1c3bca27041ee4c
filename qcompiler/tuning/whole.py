"""Tuning all scales and biases at once, by the errors of the outputs. Only this sees errors that add up."""

import math

import numpy as np
import torch

from qcompiler.ir import Array
from qcompiler.scoring.variation import as_viewed
from qcompiler.tuning.descent import descend
from qcompiler.tuning.network import Network
from qcompiler.tuning.teacher import Teacher

_SCALE_RATE, _BIAS_RATE = 0.002, 0.003
_MOST_STEPS = 1500


def distil(network: Network, teacher: Teacher, seconds: float) -> None:
    outputs = {tensor.name: tensor for tensor in network.graph.outputs}

    def learn() -> None:
        sample = teacher.draw()
        wanted, values = teacher.outputs(sample), network.run(network.graph.nodes, network.fed(teacher.feeds(sample)))
        noise, gradients = 1e-24, dict[torch.Tensor, Array]()
        for each in teacher.weights.on(wanted, sample):
            result = values[outputs[each.view.name]]
            error = as_viewed(each.view, result.detach().cpu().numpy() - wanted[each.view.name]) * each.factors
            noise += float(np.square(error).sum())
            if result.requires_grad:
                gradients[result] = gradients.get(result, 0) + as_viewed(each.view, error * each.factors)
        if gradients:  # the loss is the root of the noise, so that no one sample decides
            torch.autograd.backward([*gradients], [network.tensor(g / math.sqrt(noise)) for g in gradients.values()])

    _, scales, biases = network.parameters(network.graph.nodes)
    descend(
        [(scales, _SCALE_RATE), (biases, _BIAS_RATE)], learn, seconds, _MOST_STEPS, "tuning", teacher.context.progress
    )
