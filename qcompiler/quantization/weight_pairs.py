"""Weights for kernels that add the products of two neighbouring input channels in 16 bits, as x86 without VNNI does.

A uint8 input reaches 255, so such a sum cannot saturate while the two codes add up to at most 128. Large weights
are seldom neighbours, so this costs far less than the usual cure of giving every weight seven bits.
"""

import numpy as np

from qcompiler.ir import Array, Node, Precision, ops
from qcompiler.target.rules import Scheme

_LARGEST_CODE, _LARGEST_SUM = 127, 128


def is_paired(node: Node, scheme: Scheme) -> bool:
    if not scheme.paired_weights or node.op == "ConvTranspose" or ops.is_channelwise(node):
        return False
    return scales_its_rows(node) or node.precision is Precision.INT8


def scales_its_rows(node: Node) -> bool:
    return node.op == "Linear" and node.precision is Precision.DYNAMIC and not node.marks.get("_float_inputs")


def pair_sums(weights: Array) -> Array:
    """Along the input channels, which are axis 1. An odd one out has none."""
    return np.asarray(weights[:, :-1:2] + weights[:, 1::2])


def code_bounds(node: Node, scheme: Scheme, steps: Array) -> tuple[Array, Array]:
    """The least and the greatest code of each weight, given in steps. The two of a pair share the room that is left."""
    bounds = [np.broadcast_to(np.int8(_LARGEST_CODE), steps.shape)] * 2
    if is_paired(node, scheme):
        bounds = [bound.copy() for bound in bounds]
        for bound, signed in zip(bounds, (-steps, steps)):
            room = np.maximum(_LARGEST_SUM - pair_sums(signed), 1) / 2  # the nearest code is always allowed
            for half in (np.s_[:, :-1:2], np.s_[:, 1::2]):
                bound[half] = np.floor(signed[half] + room).clip(-_LARGEST_CODE, _LARGEST_CODE)
    return -bounds[0], bounds[1]
