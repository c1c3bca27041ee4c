"""Hardware that takes channels in multiples. Once padded, a tensor stays so for as long as its readers can take it.

A layer has zeros for weights on the added channels, so what they hold never matters, and every other code stays the
same. A Concat leaves them where they are, between its parts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Quant, Tensor, ops, resampling
from qcompiler.ir.rewriting import prune, substitute
from qcompiler.quantization.capability import objection_to
from qcompiler.quantization.conversions import conversion
from qcompiler.rewrites.codes import with_qparams
from qcompiler.support.errors import CompileError, Unsupported
from qcompiler.target.lowering import objection
from qcompiler.target.target import Context, Stage, graph_pass

_SPATIAL = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LpPool", "MaxPool", "Resize"})
_ELEMENTWISE = ops.UNARY | ops.BROADCASTING
_CARRIERS = _SPATIAL | _ELEMENTWISE | ops.REDUCTIONS | {"Concat", "Pad"}
# These are not defined for all that an added channel may hold, so they get one only if their row asks for it.
_PARTIAL = "Acos Acosh Asin Atanh Cast Cosh Div Exp Log Mod Pow Reciprocal Rsqrt Sinh Sqrt Tan"


def _has_multiples(graph: Graph, context: Context) -> bool:
    return any(rule.channel_multiple > 1 for rule in context.target.rules.values())


@graph_pass("pad-channels", Stage.ACCELERATE, order=20, applies=_has_multiples)
def pad_channels(graph: Graph, context: Context) -> None:
    """Pad channels to the multiple that each op's row asks for, and drop the padding only where it would show."""
    for scope in list(graph.graphs()):
        _Sweep(scope, context).run()


@dataclass(frozen=True)
class _Layout:
    axis: int
    width: int
    places: tuple[int, ...]  # where the real channels are

    @staticmethod
    def leading(axis: int, channels: int, multiple: int) -> "_Layout":
        return _Layout(axis, _round_up(channels, multiple), tuple(range(channels)))

    @property
    def is_padded(self) -> bool:
        return self.width > len(self.places)

    def spread(self, values: Array, axis: int, fill: float = 0) -> Array:
        """A constant with something for each real channel along this axis, with `fill` for the others."""
        wide = np.full((self.width, *np.moveaxis(values, axis, 0).shape[1:]), fill, values.dtype)
        wide[list(self.places)] = np.moveaxis(values, axis, 0)
        return np.ascontiguousarray(np.moveaxis(wide, 0, axis))


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


class _Sweep:
    def __init__(self, graph: Graph, context: Context) -> None:
        self.graph, self.context = graph, context
        self.nodes: list[Node] = []
        self.layouts: dict[Tensor, _Layout] = {}  # of the tensors that are computed with padding
        self.padded: dict[tuple[Tensor, _Layout], Tensor] = {}
        self.unwritten: set[Tensor] = set()  # those that only exist padded so far
        self.wanted: set[Tensor] = set()  # those from which padding can be carried to where it is of use
        for node in reversed(graph.nodes):
            carries = node.op in _CARRIERS and (node.output in self.wanted or self._hands_over(node))
            if not context.why_on_host(node) and (carries or context.rule(node).channel_multiple > 1):
                self.wanted.update(node.inputs)

    def run(self) -> None:
        for node in self.graph.nodes:
            try:
                widened = not self.context.why_on_host(node) and self._widen(node)
            except Unsupported as error:
                raise CompileError(f"the channels of {node.label} cannot be padded: {error}") from None
            for tensor in () if widened else list(node.inputs):
                self._write(tensor)
            self.nodes.append(node)
        for tensor in self.graph.outputs:
            self._write(tensor)
        self.graph.nodes = self.nodes
        prune(self.graph)

    def _widen(self, node: Node) -> bool:
        """Make the node work on padded tensors, if it has to or its operands are padded anyway."""
        multiple = self.context.rule(node).channel_multiple
        if multiple == 1 and not self._carries(node):
            return False
        if len(node.outputs) > 1 or not all(tensor.is_float for tensor in (node.inputs[0], node.output)):
            return False
        layout: _Layout | None
        if ops.has_weights(node) or (node.op in ops.OUTPUT_CHANNEL_AXIS and multiple > 1):
            layout = self._layer(node, multiple)
        elif node.op == "Concat":
            layout = self._concat(node, multiple)
        else:
            layout = self._channelwise(node, multiple)
        if layout is None:
            return False
        if layout.is_padded:
            result = node.output
            node.outputs[0] = wide = self._resized(result, layout.axis, layout.width)
            self.layouts[result], self.padded[result, layout] = layout, wide
            self.unwritten.add(result)
        return True

    def _carries(self, node: Node) -> bool:
        onward = node.output in self.wanted or self._hands_over(node) or ops.has_weights(node)
        return onward and any(tensor in self.layouts for tensor in node.inputs)

    def _hands_over(self, node: Node) -> bool:
        """Where only the host can slice, padding is best dropped once the values are floats anyway."""
        return node.op == "Convert" and not node.output.quant and "Slice" not in self.context.target.rules

    def _layer(self, node: Node, multiple: int) -> _Layout:
        x, axis, groups = node.inputs[0], ops.channel_axis(node), node.attr("group", 1)
        inputs, outputs = x.extent(axis), node.output.extent(axis)
        given = self._fitting(x, axis, multiple)
        by_input, by_output = (0, 1) if node.op == "ConvTranspose" else (1, 0)
        if groups == 1:
            reads = given or _Layout.leading(axis, inputs, multiple)
            writes = _Layout.leading(axis, outputs, multiple)
            weights = self._spread(self._spread(node.inputs[1], reads, by_input), writes, by_output)
        elif groups == inputs == outputs:
            reads = writes = given or _Layout.leading(axis, inputs, multiple)
            weights, node.attrs["group"] = self._spread(node.inputs[1], reads, 0), reads.width
        else:  # whole groups are added
            each = (inputs // groups, outputs // groups)
            node.attrs["group"] = more = _round_up(groups, math.lcm(*(multiple // math.gcd(multiple, n) for n in each)))
            reads, writes = (_Layout(axis, more * n, tuple(range(groups * n))) for n in each)
            weights = self._spread(node.inputs[1], writes if by_output == 0 else reads, 0)
        bias = [self._spread(node.inputs[2], writes, 0)] if node.input(2) else []
        for tensor in node.inputs[1:]:  # computed ones, which only get this far if they need no padding
            self._write(tensor)
        node.inputs = [self._arranged(x, reads, node), weights, *bias]
        node.rounding = node.channels = None
        return writes

    def _concat(self, node: Node, multiple: int) -> _Layout | None:
        axis = self._axis(node)
        if node.attr("axis") % node.output.rank != axis:
            return self._channelwise(node, multiple)
        places, width = list[int](), 0
        for position, part in enumerate(list(node.inputs)):
            channels = part.extent(axis)
            layout = self._fitting(part, axis, multiple) or _Layout.leading(axis, channels, multiple)
            node.inputs[position] = self._arranged(part, layout, node)
            places += [width + place for place in layout.places]
            width += layout.width
        return _Layout(axis, width, tuple(places))

    def _channelwise(self, node: Node, multiple: int) -> _Layout | None:
        """An op that keeps each channel to itself."""
        y, axis = node.output, self._axis(node)
        if y.rank < 2 or not self._keeps_channels(node, axis, multiple):
            return None
        channels, from_end = y.extent(axis), axis - y.rank
        operands = [t for t in node.inputs if t.name] if node.op in _ELEMENTWISE else ops.data_inputs(node)
        data = [t for t in operands if t.rank >= -from_end and t.dims[from_end] == channels]
        data = [t for t in data if t.scalar is None or node.op == "Concat"]  # a single number broadcasts
        given = {self._fitting(t, axis, multiple) if t.rank == y.rank else None for t in data if t.value is None}
        if multiple == 1 and (None in given or len(given) != 1):  # padding another operand would save nothing
            return None
        layout = given.pop() if len(given) == 1 else None
        layout = layout or _Layout.leading(axis, channels, multiple)
        for position, tensor in enumerate(list(node.inputs)):
            if tensor in data:
                node.inputs[position] = self._arranged(tensor, replace(layout, axis=tensor.rank + from_end), node)
            else:
                self._write(tensor)
        if node.op == "Resize" and (sizes := node.input(3)) and layout.is_padded:
            named = resampling.named_axes(node)
            wide = [layout.width if each == axis else size for each, size in zip(named, sizes.ints)]
            node.inputs[3] = Builder(self.graph, node).const(wide, np.int64)
        return layout

    def _keeps_channels(self, node: Node, axis: int, multiple: int) -> bool:
        if node.op in ("Pad", "Resize", *ops.REDUCTIONS) and not ops.has_constant_settings(node):
            return False
        if node.op == "Resize":
            return axis not in resampling.resized_axes(node)
        if node.op in ops.REDUCTIONS:
            return bool(node.attr("keepdims")) and axis not in ops.reduced_axes(node)
        if node.op == "Pad":
            return not node.input(3) and not any(node.inputs[1].ints[axis :: node.output.rank])
        if node.op in _SPATIAL:
            return axis == 1
        elementwise = node.op in _ELEMENTWISE and (multiple > 1 or node.op not in _PARTIAL.split())
        return elementwise or node.op == "Concat"

    def _axis(self, node: Node) -> int:
        """Where the node's channels are: axis 1, unless a Linear has padded the last one."""
        padded = [(layout, t) for t in node.inputs if (layout := self.layouts.get(t)) and t.rank == node.output.rank]
        return 1 if node.op in _SPATIAL or not padded else padded[0][0].axis

    def _fitting(self, tensor: Tensor, axis: int, multiple: int) -> _Layout | None:
        layout = self.layouts.get(tensor)
        return layout if layout and layout.axis == axis and layout.width % multiple == 0 else None

    def _arranged(self, tensor: Tensor, layout: _Layout, reader: Node) -> Tensor:
        """The tensor in this layout. Unless it is computed so, that has the real channels first."""
        if tensor.value is not None:
            return self._spread(tensor, layout, layout.axis)
        if (tensor, layout) in self.padded:
            return self.padded[tensor, layout]
        self._write(tensor)
        if not layout.is_padded:
            return tensor
        b, pads = Builder(self.graph, reader), [0] * 2 * tensor.rank
        pads[tensor.rank + layout.axis] = layout.width - len(layout.places)
        wide = self.padded[tensor, layout] = self._moved(b, tensor, lambda x: b.Pad(x, pads, _growing=True))
        return wide

    def _write(self, tensor: Tensor) -> None:
        """Compute a tensor without its padding."""
        if tensor not in self.unwritten:
            return
        self.unwritten.remove(tensor)
        layout = self.layouts[tensor]
        wide = self.padded[tensor, layout]
        b = Builder(self.graph, wide.producer)
        runs = np.split(layout.places, np.flatnonzero(np.diff(layout.places) > 1) + 1)

        def narrow(x: Tensor) -> Tensor:
            return b.concat([b.slice(x, layout.axis, int(run[0]), int(run[-1]) + 1) for run in runs], layout.axis)

        substitute(self._moved(b, wide, narrow), tensor)

    def _moved(self, b: Builder, x: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
        """Run a Pad or Slices on the device, or else on the host. Codes come back from there as they were."""
        result = move(x)
        for node in b.nodes:
            node.reason = "its neighbours take channels in other multiples"
        problem = next(filter(None, (self._lacks(node) for node in b.nodes)), None)
        if problem and self.context.target.host is None:
            raise Unsupported(f"{problem}; a target needs Pad and Slice, or a host, to add and drop channels")
        if problem:
            b.discard()
            made = x.made_by("Convert")
            real = made.inputs[0] if made and x.quant and not made.inputs[0].quant else x
            real = self._converted(b, x, None) if real.quant else real
            first, result = len(b.nodes), move(real)
            for node in b.nodes[first:]:
                node.reason = node.fallback = f"its channels are padded, and {problem}"
            result = self._converted(b, result, x.quant) if x.quant else result
        self.nodes += b.nodes
        return result

    def _lacks(self, node: Node) -> str | None:
        target = self.context.target
        if node.op not in target.rules or node.precision not in target.rules[node.op].precisions:
            return f"{target.name} has no {node.precision} kernel for {node.op}"
        return objection(node, target) or objection_to(node, node.precision, self.context)

    def _converted(self, b: Builder, x: Tensor, quant: Quant | None) -> Tensor:
        assert b.node is not None
        b.nodes.append(conversion(self.graph, x, quant.dtype if quant else None, b.node))
        return with_qparams(b.nodes[-1].output, quant)

    def _resized(self, tensor: Tensor, axis: int, width: int) -> Tensor:
        wide = tensor.like(self.graph.tensor_names.fresh(f"{tensor.name}/padded"))
        wide.shape = tuple(width if each == axis else dim for each, dim in enumerate(tensor.dims))
        return wide

    def _spread(self, constant: Tensor, layout: _Layout, axis: int) -> Tensor:
        if not layout.is_padded:
            return constant
        wide, quant = self._resized(constant, axis, layout.width), constant.quant
        zero = 0 if quant is None else int(quant.zero_point.flat[0])
        wide.value = layout.spread(constant.array, axis, zero)
        if quant is not None and quant.axis == axis:
            scale, zero_point = layout.spread(quant.scale, 0, quant.step), layout.spread(quant.zero_point, 0, zero)
            wide.quant = replace(quant, scale=scale, zero_point=zero_point)
        return wide
