"""Steps that the rewrites of spatial ops share. Sizes may be dynamic throughout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qcompiler.ir import Builder, Node, Tensor, dims
from qcompiler.ir.builder import Operand, Size
from qcompiler.ir.windows import Window
from qcompiler.rewrites.decompositions.indices import element


def plus(b: Builder, left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return right if left == 0 else left if right == 0 else b.Add(left, right)


def over(b: Builder, size: Size, divisor: int) -> Size:
    """Rounded toward zero. A size fits in int32, which more runtimes can divide."""
    if isinstance(size, int):
        return int(size / divisor)
    return size if divisor == 1 else b.cast(b.Div(b.cast(size, np.int32), divisor), np.int64)


def real(b: Builder, size: Size) -> Tensor:
    return b.cast(b.vector([size]), np.float32)


def arange(b: Builder, size: Size) -> Tensor:
    return b.const(np.arange(size)) if isinstance(size, int) else b.Range(0, b.reshape(size, []), 1)


def reshaped(b: Builder, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Like `Builder.reshape`, but a lone dynamic size is left to -1, which keeps the shape a constant."""
    if sum(isinstance(size, Tensor) for size in sizes) == 1 and 0 not in sizes and -1 not in sizes:
        sizes = [size if isinstance(size, int) else -1 for size in sizes]
    return b.reshape(x, sizes)


def keeping(result: Tensor, x: Tensor, changed: Sequence[int]) -> Tensor:
    """Tell inference that only these axes of `x` changed, which it cannot see behind run-time arguments."""
    known = result.shape or tuple(dims.opaque(result.name, axis) for axis in range(x.rank))
    result.shape = tuple(known[axis] if axis in changed else dim for axis, dim in enumerate(x.dims))
    return result


def padded(b: Builder, x: Tensor, pads: Sequence[Size], value: Operand = None, **attrs: Any) -> Tensor:
    """Pad the last axes with a constant. `pads` are all beginnings, then all ends, and none is negative."""
    count = len(pads) // 2
    unpadded: list[Size] = [0 for _ in range(x.rank - count)]
    before, after = [*unpadded, *pads[:count]], [*unpadded, *pads[count:]]
    changed = [axis for axis in range(x.rank) if (before[axis], after[axis]) != (0, 0)]
    if not changed:
        return x
    return keeping(b.Pad(x, b.vector([*before, *after]), value, _growing=True, **attrs), x, changed)


def window_pads(b: Builder, node: Node) -> list[Size]:
    """The pads with which a plain VALID window gives this node's output, whatever its auto_pad and ceil_mode."""
    window = Window.of(node)
    if not window.auto_pad.startswith("SAME"):
        return list(window.ceiled_pads() if node.attr("ceil_mode") else window.pads)
    small, large = list[Size](), list[Size]()
    for axis, (span, stride) in enumerate(zip(window.spans, window.strides)):
        last = b.vector([plus(b, b.size(node.inputs[0], 2 + axis), -1)])
        total = b.Max(b.Sub(span - 1, b.Mod(last, stride)), 0)
        half = b.vector([over(b, total, 2)])
        small.append(element(b, half, 0))
        large.append(element(b, b.Sub(total, half), 0))
    return [*small, *large] if window.auto_pad == "SAME_UPPER" else [*large, *small]


def window_count(b: Builder, size: Size, span: int, stride: int) -> Size:
    """How many windows fit."""
    return over(b, plus(b, size, stride - span), stride)


def window_indices(b: Builder, size: Size, kernel: int, stride: int, dilation: int = 1) -> Tensor:
    """[windows, kernel]: the positions that each window reads."""
    count = window_count(b, size, (kernel - 1) * dilation + 1, stride)
    return b.Add(reshaped(b, b.Mul(arange(b, count), stride), [count, 1]), np.arange(kernel) * dilation)


def window_attrs(node: Node, axes: Sequence[int | None]) -> dict[str, Any]:
    """The node's window on some of its spatial axes. None adds an axis on which it does nothing."""
    attrs, rank = {}, Window.of(node).rank
    for name, idle in {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_shape": 1, "output_padding": 0}.items():
        if values := node.attrs.get(name):
            attrs[name] = [idle if axis is None else values[axis - rank] for axis in axes]
    if pads := node.attrs.get("pads"):
        attrs["pads"] = [0 if axis is None else pads[side + axis] for side in (0, rank) for axis in axes]
    return attrs


def as_2d(b: Builder, node: Node) -> Tensor | None:
    """A 1-D convolution or pool, on an image of one row."""
    if node.inputs[0].rank != 3 or node.wants(1):
        return None
    rows = [reshaped(b, t, [b.size(t, 0), b.size(t, 1), 1, b.size(t, 2)]) for t in node.inputs[:2]]
    y = b.again(node, *rows, node.input(2), **window_attrs(node, [None, 0]))
    return reshaped(b, y, [b.size(y, axis) for axis in (0, 1, 3)])
