"""What is known at compile time about the values of integer tensors."""

from qcompiler.ir import ops, symbolic
from qcompiler.ir.graph import Node
from qcompiler.ir.tensor import Tensor

# What qcompiler.backend promises of this module. The rest is private to the compiler.
__all__ = ["copied_axes", "is_position"]

_COUNTING = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})
_FARTHEST = 64  # tensors that one question may visit


def is_position(tensor: Tensor) -> bool:
    """Whether it holds sizes or indices into a tensor: numbers that are not negative, and that fit in int32."""
    pending = [tensor]
    for _ in range(_FARTHEST):
        sources = _sources(pending.pop())
        if sources is None:
            return False
        pending += sources
        if not pending:
            return True
    return False


def is_small(tensor: Tensor) -> bool:
    """Whether it fits in int32, whatever its type."""
    if tensor.value is not None:
        return all(abs(item) < 2**31 for item in (int(tensor.value.min(initial=0)), int(tensor.value.max(initial=0))))
    return tensor.known is not None or is_position(tensor)


def copied_axes(reshape: Node) -> list[int]:
    """The axes where the shape of a Reshape may hold a zero that stands for the input's size."""
    x, wanted = reshape.inputs[0], symbolic.elements(reshape.inputs[1])
    if reshape.attr("allowzero") or wanted is None:
        return []
    return [axis for axis, size in enumerate(wanted[: x.rank]) if size == 0 or symbolic.may_be_negative(size)]


def _sources(tensor: Tensor) -> list[Tensor] | None:
    """The tensors that make this one a position if they all are, or None if nothing does."""
    if tensor.dtype.kind not in "iub":
        return None
    if tensor.value is not None:
        return [] if is_small(tensor) and tensor.value.min(initial=0) >= 0 else None
    if tensor.dtype.kind in "ub" and tensor.dtype.itemsize < 4:
        return []
    node = tensor.producer
    if node is None or tensor.dtype.itemsize < 4:
        return None
    if node.op in _COUNTING or (node.op == "TopK" and tensor is node.outputs[1]):
        return []
    if node.op in ("Concat", "Div", "Max", "Min"):
        return list(node.inputs)
    if node.op == "Range" and (node.inputs[2].scalar or 0) > 0 and is_small(node.inputs[1]):
        return [node.inputs[0]]
    if node.op == "Mod" and not node.attr("fmod"):
        return [node.inputs[1]]
    return [node.inputs[0]] if node.op == "Cast" or node.op in ops.MOVEMENTS - {"Pad"} else None
