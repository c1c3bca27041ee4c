"""The rules that a file breaks: those of integer arithmetic on any runtime, then its format's own."""

from collections.abc import Iterator

import numpy as np

from qcompiler.runtime.file_format import FileNode, Violation
from qcompiler.tools.formats import ModelFile

_BIAS_TOLERANCE = 1e-3


def violations(file: ModelFile) -> list[tuple[FileNode, Violation]]:
    return [
        (node, violation)
        for node in file.contents.nodes
        for violation in dict.fromkeys((*_bad_scales(node), *_bad_bias(node), *file.format.audit(node)))
    ]


def _bad_scales(node: FileNode) -> Iterator[Violation]:
    for tensor in (*node.inputs, *node.outputs):
        if tensor.quant and not (np.isfinite(tensor.quant.scale) & (tensor.quant.scale > 0)).all():
            per_channel = tensor.quant.axis is not None  # as for a pruned channel, which is still computed right
            yield Violation(f"a scale of '{tensor.name}' is not a positive number", fatal=not per_channel)


def _bad_bias(node: FileNode) -> Iterator[Violation]:
    data, weights, bias = [*(tensor.quant for tensor in node.inputs), None, None, None][:3]
    if not (node.weighted and data and weights and bias and bias.dtype.itemsize > 2):
        return
    if bias.scale.size != weights.scale.size:
        yield Violation(f"its bias has {bias.scale.size} scales for the {weights.scale.size} of its weights")
        return
    found, wanted = bias.scale.ravel(), (data.step * weights.scale).ravel()
    if (wrong := np.flatnonzero(~np.isclose(found, wanted, _BIAS_TOLERANCE, 0))).size:
        yield Violation(
            f"its bias has the scale {found[wrong[0]]:.6g}, but integer kernels take it to be the input's times the "
            f"weights', {wanted[wrong[0]]:.6g}"
        )
