"""Giving axes to a Squeeze that has none, whose rank would otherwise depend on which dynamic sizes are 1.

A dynamic axis is kept, unless the nodes after it or the outputs' declared shapes only fit without it. One that is
dropped has to be 1, so a wrong size stops the file instead of changing its answer.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice

from qcompiler.frontends.opsets import upgrade
from qcompiler.ir import Builder, Dim, Graph, Node, Replacement, Tensor
from qcompiler.ir.folding import fold
from qcompiler.ir.walks import reachable

# A dynamic size: an input's symbol, or else the name of a Squeeze and one of its axes.
Size = Dim | tuple[str, int]
_MOST_TRIALS = 64


@dataclass
class _Reading:
    """What follows from taking the sizes in `ones` for 1."""

    ones: Collection[Size]
    axes: dict[str, list[int]] = field(default_factory=dict)  # by the name of each Squeeze
    kept: dict[Size, None] = field(default_factory=dict)
    misfits: tuple[int, ...] = ()  # the gravest kind first


def name_squeezed_axes(graph: Graph, opset: int, read_again: Callable[[], Graph]) -> None:
    """`graph` is not yet upgraded. Each trial works on a twin from `read_again`."""
    if not any(map(_lacks_axes, graph.all_nodes())):
        return
    best = _read(read_again(), opset, ())
    for ones in islice(_subsets(list(best.kept)), _MOST_TRIALS):
        if not any(best.misfits):
            break
        best = min(best, _read(read_again(), opset, ones), key=lambda reading: reading.misfits)
    _fix_to_one(graph, best.ones)
    for node in graph.all_nodes():
        if axes := best.axes.get(node.name):
            node.attrs, node.inputs = {}, [node.inputs[0], Builder(graph, node).const(axes)]
        elif axes is not None:
            node.op, node.attrs, node.inputs = "Identity", {}, node.inputs[:1]


def _lacks_axes(node: Node) -> bool:
    given = node.input(1)
    return node.op == "Squeeze" and not node.attrs.get("axes") and (given is None or given.shape == (0,))


def _subsets(sizes: list[Size]) -> Iterator[tuple[Size, ...]]:
    """The fewest first, and leading axes before later ones: a batch is the likeliest to be 1."""
    return (subset for count in range(1, len(sizes) + 1) for subset in combinations(sizes, count))


def _fix_to_one(graph: Graph, ones: Collection[Size]) -> None:
    for tensor in graph.inputs:
        tensor.shape = tensor.shape and tuple(1 if dim in ones else dim for dim in tensor.shape)


def _read(graph: Graph, opset: int, ones: Collection[Size]) -> _Reading:
    reading, doubtful = _Reading(ones), list[Tensor]()
    symbols = {dim for tensor in graph.inputs for dim in tensor.shape or () if isinstance(dim, str)}
    _fix_to_one(graph, ones)

    def settle(b: Builder, node: Node) -> Replacement:
        if not _lacks_axes(node):
            values = fold(node)  # sizes hang on pads and bounds that exporters compute
            return None if values is None else [b.const(value, value.dtype) for value in values]
        x = node.inputs[0]
        sizes: dict[int, Size] = {i: x.dims[i] if x.dims[i] in symbols else (node.name, i) for i in x.dynamic_axes}
        axes = reading.axes[node.name] = [i for i, dim in enumerate(x.dims) if dim == 1 or sizes.get(i) in ones]
        reading.kept |= dict.fromkeys(size for size in sizes.values() if size not in ones)
        doubtful.append(node.output)
        node.output.shape = None
        return b.Squeeze(x, axes) if axes else b.Identity(x)

    upgrade(graph, opset, settle)
    after = list(reachable(doubtful, lambda tensor: (y for node in tensor.consumers for y in node.outputs)))
    shapes = [(y.dims, graph.declared[y.name]) for y in after if y.shape is not None and y.name in graph.declared]
    pairs = [pair for found, declared in shapes if len(found) == len(declared) for pair in zip(found, declared)]
    reading.misfits = (
        len({node for tensor in after for node in tensor.consumers if node.fault}),
        sum(len(found) != len(declared) for found, declared in shapes),
        sum(_differ(found, declared, symbols, ones) for found, declared in pairs),
    )
    return reading


def _differ(found: Dim, declared: Dim | None, symbols: Collection[Dim], ones: Collection[Size]) -> bool:
    """Only numbers and the inputs' symbols say anything."""
    if declared in symbols:
        return found != (1 if declared in ones else declared)
    return isinstance(declared, int) and isinstance(found, int) and found != declared
