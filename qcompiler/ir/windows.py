"""The sliding window of a convolution or pool."""

from dataclasses import dataclass

from qcompiler.ir.dims import Dim
from qcompiler.ir.graph import Node


@dataclass(frozen=True)
class Window:
    sizes: tuple[Dim, ...]  # of the input's spatial axes
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]  # all beginnings, then all ends; zeros while `auto_pad` is unresolved
    auto_pad: str

    @staticmethod
    def of(node: Node) -> "Window":
        dims = node.inputs[0].dims
        sizes = dims[1:-1] if node.marks.get("_channels_last") else dims[2:]
        ones = (1,) * len(sizes)
        return Window(
            sizes,
            tuple(node.attr("kernel_shape") or node.inputs[1].static_shape[2:]),
            tuple(node.attr("strides") or ones),
            tuple(node.attr("dilations") or ones),
            tuple(node.attr("pads") or (0,) * 2 * len(sizes)),
            node.attr("auto_pad") or "NOTSET",
        )

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def spans(self) -> tuple[int, ...]:
        """The kernel's extent, dilation included."""
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations))

    def same_pads(self, upper: bool = True) -> tuple[int, ...] | None:
        """The pads that SAME stands for, or None where they depend on a dynamic size."""
        totals = []
        for size, span, stride in zip(self.sizes, self.spans, self.strides):
            if isinstance(size, str) and stride > 1:
                return None
            totals.append(max(span - ((size % stride if isinstance(size, int) else 0) or stride), 0))
        small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return (*small, *large) if upper else (*large, *small)

    def padding(self) -> str | None:
        """VALID or SAME if the pads amount to one of them. It is never SAME where that would take a negative pad."""
        automatic = self.auto_pad.startswith("SAME")
        if max(self.spans) == 1 if automatic else not any(self.pads):
            return "VALID"
        for size, span, stride in zip(self.sizes, self.spans, self.strides):
            if ((size % stride if isinstance(size, int) else 0) or stride) > span:  # old XNNPACK wraps around
                return None
        if automatic:
            return "SAME" if self.auto_pad == "SAME_UPPER" else None
        same = self.same_pads()
        if same is None or same[: self.rank] != self.pads[: self.rank]:
            return None
        # An end pad that no window reaches makes no difference.
        for axis, (size, span, stride) in enumerate(zip(self.sizes, self.spans, self.strides)):
            room = (size if isinstance(size, int) else 0) + self.pads[axis] - span
            if (room + self.pads[self.rank + axis]) // stride != (room + same[self.rank + axis]) // stride:
                return None
        return "SAME"

    def ceiled_pads(self) -> tuple[int, ...]:
        """Pads that stand for `ceil_mode`, which adds a last window if that starts before the end of the input."""
        ends = []
        for axis, (size, span, stride) in enumerate(zip(self.sizes, self.spans, self.strides)):
            end = min(self.pads[self.rank + axis] + stride - 1, span - 1)
            unread = (size + self.pads[axis] + end - span) % stride if isinstance(size, int) else 0
            ends.append(max(end - unread, 0))
        return (*self.pads[: self.rank], *ends)

    def crops(self, node: Node) -> tuple[int, ...]:
        """What a ConvTranspose cuts from its full output: all beginnings, then all ends. A negative end adds."""
        extras = node.attr("output_padding") or (0,) * self.rank
        wanted, begins, ends = node.attr("output_shape"), [], []
        for axis, (span, stride, extra) in enumerate(zip(self.spans, self.strides, extras)):
            if wanted:
                total = (node.inputs[0].extent(2 + axis) - 1) * stride + span + extra - wanted[axis - self.rank]
            elif self.auto_pad.startswith("SAME"):
                total = max(span + extra - stride, 0)
            else:
                begins.append(self.pads[axis])
                ends.append(self.pads[self.rank + axis] - extra)
                continue
            begins.append(max(total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2, 0))
            ends.append(total - begins[-1] - extra)
        return (*begins, *ends)
