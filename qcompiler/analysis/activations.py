"""All of one sample's activations. Those that are quick to make again are not held, which halves the memory."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from qcompiler.ir import Array, Tensor, ops

_RECENT = 2  # a sweep asks for each a few times in a row


def is_derived(tensor: Tensor) -> bool:
    node = tensor.producer
    if node is None or tensor.dtype != np.float32 or tensor.exported or any(each.quant for each in node.tensors):
        return False
    if any(each.made_by("Mul", *ops.CLAMPS) for each in node.inputs):  # so that no chain is made again
        return False
    return ops.clamp_bounds(node) is not None or (node.op == "Mul" and "_clamp" not in node.marks)


class Activations:
    def __init__(self, tapped: Iterable[tuple[Tensor, Array]]) -> None:
        self._held, self._recent = dict(tapped), deque[tuple[Tensor, Array]](maxlen=_RECENT)
        self._shapes: dict[Tensor, tuple[int, ...]] = {}

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return self._shapes[tensor] if tensor in self._shapes else self[tensor].shape

    def release(self, tensor: Tensor) -> None:
        """Only its shape will be asked for again."""
        if tensor in self._held:
            self._shapes[tensor] = self._held.pop(tensor).shape

    def __getitem__(self, tensor: Tensor) -> Array:
        if tensor in self._held:
            return self._held[tensor]
        if tensor.value is not None:
            return tensor.value
        if (found := next((array for each, array in self._recent if each is tensor), None)) is None:
            self._recent.append((tensor, found := self._derive(tensor)))
        return found

    @np.errstate(all="ignore")
    def _derive(self, tensor: Tensor) -> Array:
        node = tensor.inputs[0]
        x, bounds = self[node.inputs[0]], ops.clamp_bounds(node)
        return np.asarray(x * self[node.inputs[1]] if bounds is None else x.clip(*bounds), np.float32)
