"""The IR's ops on PyTorch's tensors. One that the table lacks runs on ONNX Runtime, and backward in numpy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from qcompiler.analysis.derivatives import DERIVATIVES, unbroadcast
from qcompiler.ir import Node, ops
from qcompiler.ir.exporter import export
from qcompiler.ir.subgraphs import extract
from qcompiler.ir.windows import Window
from qcompiler.support.errors import Unsupported

Kernel = Callable[..., Any]  # (node, *inputs) -> its output, or a sequence of them; None for a form that it lacks


def _padded(x: torch.Tensor, pads: Sequence[int], value: float) -> torch.Tensor:
    """`pads` are ONNX's, for the last axes."""
    half = len(pads) // 2
    pairs = [pad for axis in reversed(range(half)) for pad in (pads[axis], pads[half + axis])]
    return functional.pad(x, pairs, value=value) if any(pairs) else x


def _conv(node: Node, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    window = Window.of(node)
    if window.auto_pad.startswith("SAME") or window.rank > 3:
        return None
    begins, ends = window.pads[: window.rank], window.pads[window.rank :]
    x, pads = (x, begins) if begins == ends else (_padded(x, window.pads, 0), 0)
    convolve = getattr(functional, f"conv{window.rank}d")
    return convolve(x, weights, bias, window.strides, pads, window.dilations, node.attr("group"))


def _max_pool(node: Node, x: torch.Tensor) -> Any:
    window = Window.of(node)
    if window.auto_pad.startswith("SAME") or window.rank != 2 or node.attr("ceil_mode") or len(node.outputs) > 1:
        return None
    return functional.max_pool2d(_padded(x, window.pads, -np.inf), window.kernel, window.strides, 0, window.dilations)


def _pad(node: Node, x: torch.Tensor, pads: torch.Tensor, value: torch.Tensor | None = None, axes: Any = None) -> Any:
    plain = node.attr("mode") == "constant" and axes is None
    return _padded(x, pads.tolist(), 0.0 if value is None else float(value)) if plain else None


def _mean(node: Node, x: torch.Tensor, *_: Any) -> Any:
    axes = ops.reduced_axes(node) if ops.has_constant_settings(node) else None
    return x.mean(axes, bool(node.attr("keepdims"))) if axes else None


def _slice(node: Node, x: torch.Tensor, *_: Any) -> Any:
    ranges = ops.slice_ranges(node) if ops.has_constant_settings(node) else None
    if ranges is None or any(each.step < 0 for each in ranges.values()):
        return None
    return x[tuple(slice(*ranges.get(axis, slice(None)).indices(size)) for axis, size in enumerate(x.shape))]


def _split(node: Node, x: torch.Tensor, *_: Any) -> Any:
    sizes = [tensor.dims[node.attr("axis")] for tensor in node.outputs]
    return x.split(sizes, node.attr("axis")) if all(isinstance(size, int) for size in sizes) else None


def _clip(node: Node, x: torch.Tensor, *_: Any) -> Any:
    return x.clamp(*bounds) if (bounds := ops.clamp_bounds(node)) else None


def _plain(function: Callable[..., Any]) -> Kernel:
    return lambda node, *inputs: function(*inputs)


_KERNELS: Mapping[str, Kernel] = {
    **dict.fromkeys(ops.RESHAPES, lambda node, x, *_: x.reshape(node.output.dims) if node.output.is_static else None),
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "Clip": _clip,
    "Concat": lambda node, *parts: torch.cat(parts, node.attr("axis")),
    "Conv": _conv,
    "Convert": lambda node, x: x,
    "Div": _plain(torch.div),
    "Exp": _plain(torch.exp),
    "Gelu": lambda node, x: functional.gelu(x, approximate=node.attr("approximate")),
    "GlobalAveragePool": lambda node, x: x.mean(tuple(range(2, x.ndim)), True),
    "HardSwish": _plain(functional.hardswish),
    "LeakyRelu": lambda node, x: functional.leaky_relu(x, node.attr("alpha")),
    "Linear": _plain(functional.linear),
    "MatMul": _plain(torch.matmul),
    "MaxPool": _max_pool,
    "Mul": _plain(torch.mul),
    "Pad": _pad,
    "ReduceMean": _mean,
    "Relu": _plain(torch.relu),
    "Rsqrt": lambda node, x: x.clamp(min=1e-30).rsqrt(),
    "Sigmoid": _plain(torch.sigmoid),
    "Slice": _slice,
    "Softmax": lambda node, x: x.softmax(node.attr("axis")),
    "Split": _split,
    "Sub": _plain(torch.sub),
    "Tanh": _plain(torch.tanh),
    "Transpose": lambda node, x: x.permute(node.attr("perm")),
}


class Kernels:
    def __init__(self) -> None:
        self._sessions: dict[Node, Any] = {}

    def run(self, node: Node, inputs: Sequence[torch.Tensor | None]) -> Sequence[torch.Tensor]:
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        kernel = _KERNELS.get(node.op) if node.output.is_float and "_definition" not in node.marks else None
        results = kernel(node, *inputs) if kernel else None
        if results is None:
            if node not in self._sessions:
                self._sessions[node] = _session(node)
            results = _OnRuntime.apply(node, self._sessions[node], *inputs)
        return [results] if isinstance(results, torch.Tensor) else results


def _session(node: Node) -> Any:
    """On real numbers, with each operand that may have been rounded or tuned as an input."""
    alone = extract([node])
    twin, outputs = alone.nodes[0], alone.nodes[0].outputs
    for tensor in twin.tensors:
        tensor.quant = None
    for position in _fed(node):
        twin.inputs[position] = twin.inputs[position].like(f"operand{position}")
        twin.inputs[position].value = None
    alone.inputs = [twin.inputs[position] for position in _fed(node)]
    return export(alone, [tensor for tensor in outputs if tensor.name]).session(optimize=False)


def _fed(node: Node) -> list[int]:
    data = range(len(node.inputs)) if ops.has_weights(node) else ops.data_positions(node)
    return [i for i, tensor in enumerate(node.inputs) if tensor.name and (tensor.value is None or i in data)]


class _OnRuntime(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(state: Any, node: Node, session: Any, *inputs: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        state.node, state.device = node, next(each.device for each in inputs if each is not None)
        state.inputs = [None if each is None else each.detach().cpu().numpy() for each in inputs]
        feeds = {f"operand{position}": np.require(state.inputs[position], requirements="C") for position in _fed(node)}
        state.outputs = session.run(None, feeds)
        return tuple(torch.as_tensor(each, device=state.device) for each in state.outputs)

    @staticmethod
    def backward(state: Any, gradient: torch.Tensor, *_: Any) -> tuple[torch.Tensor | None, ...]:
        """With no derivative, what lies before the op learns only from its own block."""
        found: list[torch.Tensor | None] = [None] * len(state.inputs)
        if (derivative := DERIVATIVES.get(state.node.op)) and state.node.output.is_float:
            with np.errstate(all="ignore"), suppress(Unsupported, ValueError, IndexError):
                gradients = derivative(state.node, gradient.cpu().numpy(), state.outputs[0], *state.inputs)
                for position, (x, each) in enumerate(zip(state.inputs, gradients)):
                    if each is not None and state.needs_input_grad[2 + position]:
                        found[position] = torch.tensor(unbroadcast(each, x.shape), device=state.device)
        return None, None, *found
