"""A quantized graph as a function of its roundings, scales and biases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from qcompiler.ir import Array, Graph, Node, Precision, Quant, Tensor, ops
from qcompiler.quantization.ranges import never_clipped
from qcompiler.quantization.scale_groups import joined_groups
from qcompiler.quantization.weight_pairs import code_bounds
from qcompiler.rewrites.weight_rows import bias_of
from qcompiler.target.target import Context
from qcompiler.tuning.kernels import Kernels

Values = dict[Tensor, torch.Tensor]
_NEAR_A_TIE = 0.45  # steps from its code, where a weight starts if its float value lies further


class _Round(torch.autograd.Function):  # type: ignore[misc]
    """To a step, within two codes. The step's gradient is that of LSQ (Esser et al., 2020, arXiv:1902.08153)."""

    @staticmethod
    def forward(state: Any, x: torch.Tensor, step: torch.Tensor, low: int, high: int) -> torch.Tensor:
        exact = x / step
        codes = exact.round().clamp_(low, high)
        inside = exact.sub_(codes).abs_().le_(0.5)
        state.save_for_backward(inside, x, rounded := codes.mul_(step), step)
        return rounded

    @staticmethod
    def backward(state: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        inside, x, rounded, step = state.saved_tensors
        passed = gradient * inside
        if not state.needs_input_grad[1]:
            return passed, None, None, None
        return passed, (gradient * rounded).addcmul_(passed, x, value=-1).sum() / step, None, None


@dataclass
class Layer:
    codes: torch.Tensor  # the weights in steps, before they are rounded
    steps: torch.Tensor
    bounds: tuple[torch.Tensor, torch.Tensor]  # of the codes
    bias: torch.Tensor
    shift: torch.Tensor  # of the bias, in `unit`s
    unit: float
    _settled: torch.Tensor | None = None  # the weights, while they are not being tuned

    def operands(self) -> list[torch.Tensor]:
        weights = None if self.codes.requires_grad else self._settled
        if weights is None:
            rounded = self.codes.detach().round().clamp_(*self.bounds)
            weights = (self.codes - self.codes.detach() + rounded) * self.steps
        self._settled = None if self.codes.requires_grad else weights
        return [weights, self.bias + self.shift * self.unit]


class Network:
    """`graph` has its scales and roundings, and still holds its constants in float."""

    def __init__(self, graph: Graph, context: Context, device: str) -> None:
        self.graph, self.device, self._kernels = graph, device, Kernels()
        self.layers = {node: self._layer(node, context) for node in graph.nodes if _is_tuned(node)}
        self.stretches: dict[Tensor, torch.Tensor] = {}  # the logarithm of a factor on the scale
        for members in _free_groups(graph, context):
            self.stretches |= dict.fromkeys(members, self.tensor(np.float32(0)))
        self._constants: Values = {}

    def tensor(self, values: Array | np.generic) -> torch.Tensor:
        return torch.tensor(np.asarray(values), device=self.device)

    def parameters(self, nodes: Sequence[Node]) -> tuple[list[torch.Tensor], ...]:
        """Those that these nodes depend on: roundings, scales and biases."""
        layers = [self.layers[node] for node in nodes if node in self.layers]
        scales = dict.fromkeys(self.stretches[t] for node in nodes for t in node.outputs if t in self.stretches)
        return [layer.codes for layer in layers], list(scales), [layer.shift for layer in layers]

    def fed(self, feeds: dict[str, Array]) -> Values:
        return {tensor: self._rounded(tensor, self.tensor(feeds[tensor.name])) for tensor in self.graph.inputs}

    def run(self, nodes: Iterable[Node], given: Values, unrounded: frozenset[Tensor] = frozenset()) -> Values:
        values = dict(given)
        for node in nodes:
            if layer := self.layers.get(node):
                inputs: Sequence[torch.Tensor | None] = [values[node.inputs[0]], *layer.operands()]
            else:
                inputs = [
                    values[t] if t in values else self._constant(node, t) if t.name else None for t in node.inputs
                ]
            for tensor, result in zip((t for t in node.outputs if t.name), self._kernels.run(node, inputs)):
                values[tensor] = result if tensor in unrounded else self._rounded(tensor, result)
        return values

    def write_to(self, planned: Graph) -> None:
        """Annotate the float graph that this one was made from, so that its passes arrive at what was found."""
        nodes, tensors = {node.name: node for node in planned.nodes}, {t.name: t for t in planned.values()}
        for node, layer in self.layers.items():
            assert node.rounding is not None
            weights, bias = (each.detach().cpu().numpy() for each in layer.operands())
            codes = node.rounding.quant.quantize(weights)
            nodes[node.name].rounding = replace(node.rounding, codes=codes, bias=bias)
        for name, stretch in {tensor.traced_as: each for tensor, each in self.stretches.items()}.items():
            if observed := tensors[name].observed:
                factor = float(stretch.detach().exp())
                tensors[name].observed = replace(observed, low=observed.low * factor, high=observed.high * factor)

    def _layer(self, node: Node, context: Context) -> Layer:
        assert node.rounding and node.output.quant
        quant, weights = node.rounding.quant, node.inputs[1].array
        steps = quant.scale.reshape([-1 if axis == quant.axis else 1 for axis in range(weights.ndim)])
        codes = np.rint(quant.dequantize(node.rounding.codes) / steps)
        start = codes + np.clip(weights / steps - codes, -_NEAR_A_TIE, _NEAR_A_TIE)
        low, high = (self.tensor(each.astype(np.float32)) for each in code_bounds(node, context.target.scheme, codes))
        latent, shift = self.tensor(start), self.tensor(0 * bias_of(node))
        return Layer(
            latent, self.tensor(steps), (low, high), self.tensor(bias_of(node)), shift, _unit(node.output.quant)
        )

    def _constant(self, node: Node, tensor: Tensor) -> torch.Tensor:
        if tensor not in self._constants:
            rounding = node.rounding if node.precision is not Precision.FLOAT and tensor is node.input(1) else None
            quant = rounding.quant if rounding else tensor.quant
            codes = rounding.codes if rounding else quant.quantize(tensor.array) if quant else tensor.array
            self._constants[tensor] = self.tensor(quant.dequantize(codes) if quant else codes)
        return self._constants[tensor]

    def _rounded(self, tensor: Tensor, value: torch.Tensor) -> torch.Tensor:
        if (quant := tensor.quant) is None or _only_repeats(tensor):
            return value
        step, limits = torch.scalar_tensor(quant.step, device=self.device), np.iinfo(quant.dtype)
        step = step * self.stretches[tensor].exp() if tensor in self.stretches else step
        return _Round.apply(value, step, limits.min - int(quant.zero_point), limits.max - int(quant.zero_point))


def _is_tuned(node: Node) -> bool:
    return (
        ops.has_free_weights(node)
        and node.precision.static
        and node.op != "ConvTranspose"
        and node.rounding is not None
    )


def _unit(quant: Quant) -> float:
    """An 8-bit step of this range."""
    return (quant.bounds[1] - quant.bounds[0]) / 255


def _only_repeats(tensor: Tensor) -> bool:
    node = tensor.made_by(*ops.MOVEMENTS, "MaxPool", "Relu")
    return node is not None and all(tensor.quant and tensor.quant.same(t.quant) for t in ops.data_inputs(node))


def _free_groups(graph: Graph, context: Context) -> list[list[Tensor]]:
    """Those 8-bit scales that follow from ranges of their own. An output's holds all that calibration saw."""
    if context.target.scheme.activation_scale is not None or context.options.ranges != "auto":
        return []
    joined, whole = joined_groups(graph, context), never_clipped(graph)
    groups = list(dict.fromkeys(joined[tensor] for tensor in graph.values() if tensor.quant and tensor.is_activation))
    uses = Counter(name for group in groups for name in {tensor.traced_as for tensor in group.members})

    def is_free(tensor: Tensor) -> bool:
        # A wider range would bring back a Clip that its scale makes needless.
        bound = (
            tensor in whole
            or tensor.made_by("Clip")
            or any(node.op == "Convert" and node.output.exported for node in tensor.outputs)
        )
        return (
            bool(tensor.traced_as) and uses[tensor.traced_as] == 1 and tensor.stored_dtype.itemsize == 1 and not bound
        )

    activations = [
        [tensor for tensor in group.members if tensor.is_activation] for group in groups if not group.required
    ]
    return [members for members in activations if all(map(is_free, members))]
