"""Layout as algebra: f(T(x)) equals T(f'(x)), where f' is f with its axes renumbered.

One forward sweep holds each transpose back as a view, and runs every op that has a rule in the frame that costs the
fewest moved bytes. A Transpose is written only when some op needs the elements in another order than they are in.
A missing rule costs speed, never correctness.
"""

from dataclasses import dataclass

from qcompiler.ir import Builder, Graph, Node, Tensor
from qcompiler.ir.rewriting import prune, substitute
from qcompiler.rewrites.axis_rules import Perm, inverse, moved_inputs, renumber, reshape_frames

_GUESSED_SIZE = 8  # of a dynamic axis


def slide_transposes(graph: Graph) -> None:
    for scope in list(graph.graphs()):
        _Sweep(scope).run()


@dataclass(frozen=True)
class _View:
    """A tensor that is `Transpose(base, perm)`."""

    base: Tensor
    perm: Perm
    source: Node  # whose name a Transpose takes, if one has to be written


def _bytes(tensor: Tensor) -> int:
    unseen = 0 if tensor.example else len(tensor.dynamic_axes)
    return int(tensor.typical_size * tensor.stored_dtype.itemsize * _GUESSED_SIZE**unseen)


def _only_relabels(tensor: Tensor, perm: Perm) -> bool:
    moving = [axis for axis in perm if tensor.dims[axis] != 1]
    return moving == sorted(moving)


class _Sweep:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.views: dict[Tensor, _View] = {}
        self.written: dict[tuple[Tensor, Perm], Tensor] = {}
        self.nodes: list[Node] = []
        self.reaches_transpose: set[Tensor] = set()

    def run(self) -> None:
        for node in reversed(self.graph.nodes):
            onward = node.op == "Reshape" or moved_inputs(node)
            if node.op == "Transpose" or (onward and self.reaches_transpose.intersection(node.outputs)):
                self.reaches_transpose.update(node.inputs)
        for node in list(self.graph.nodes):
            # One that the table leaves to a host must not slide onto the device.
            movable = node.op == "Transpose" and "perm" in node.attrs and not (node.fault or node.fallback)
            if movable and node.output.shape is not None:
                self._hold(node)
            elif not (node.op == "Reshape" and self._push_reshape(node)) and not self._push(node):
                for position, tensor in enumerate(node.inputs):
                    if tensor in self.views:
                        node.inputs[position] = self._input_of(node, tensor)
                self.nodes.append(node)
        self._write_outputs()
        self.graph.nodes = self.nodes
        prune(self.graph)

    def _hold(self, node: Node) -> None:
        x, perm = node.inputs[0], tuple(node.attrs["perm"])
        view = self.views.get(x)
        self.views[node.output] = (
            _View(view.base, tuple(view.perm[axis] for axis in perm), node) if view else _View(x, perm, node)
        )
        node.detach()

    def _input_of(self, node: Node, tensor: Tensor) -> Tensor:
        view = self.views[tensor]
        spelled_out = node.op == "Reshape" and node.inputs[1].value is not None and 0 not in node.inputs[1].ints
        if spelled_out and tensor is node.inputs[0] and _only_relabels(view.base, view.perm):
            return view.base
        return self._arranged(tensor, tuple(range(tensor.rank)), node)

    def _request(self, tensor: Tensor, order: Perm) -> tuple[Tensor, Perm]:
        """Transpose(tensor, order) in terms of a tensor that exists. A lower rank is padded with leading ones."""
        view, extra = self.views.get(tensor), len(order) - tensor.rank
        perm = (*range(extra), *(extra + axis for axis in (view.perm if view else range(tensor.rank))))
        return view.base if view else tensor, tuple(perm[axis] for axis in order)

    def _price(self, tensor: Tensor, order: Perm) -> int:
        base, perm = self._request(tensor, order)
        extra = len(order) - tensor.rank
        free = base.value is not None or _only_relabels(base, tuple(a - extra for a in perm if a >= extra))
        return 0 if free or (base, perm) in self.written else _bytes(base)

    def _arranged(self, tensor: Tensor, order: Perm, reader: Node) -> Tensor:
        base, perm = self._request(tensor, order)
        if perm == tuple(range(len(perm))) or (set(base.dims) <= {1} and len(perm) > base.rank):
            return base
        if (base, perm) not in self.written:
            b = Builder(self.graph, self.views[tensor].source if tensor in self.views else reader)
            extra = len(perm) - base.rank
            if base.value is not None:
                padded = base.like(base.name)
                padded.value = base.value.reshape((1,) * extra + base.value.shape)
                padded.shape = padded.value.shape
                result = padded.permuted(b.fresh("const"), perm)
            else:
                sizes = [*[1] * extra, *b.sizes(base)]
                relabel = _only_relabels(base, tuple(a - extra for a in perm if a >= extra))
                if relabel and len(base.dynamic_axes) <= 1 and 0 not in base.dims:
                    result = b.reshape(base, [s if isinstance(s := sizes[axis], int) else -1 for axis in perm])
                else:
                    result = b.transpose(b.reshape(base, sizes) if extra else base, perm)
            self.nodes += b.nodes
            self.written[base, perm] = result
        return self.written[base, perm]

    def _push(self, node: Node) -> bool:
        positions = moved_inputs(node) if any(tensor in self.views for tensor in node.inputs) else []
        if not positions:
            return False
        operands = [node.inputs[position] for position in positions]
        rank = max(tensor.rank for tensor in operands)
        onward = bool(self.reaches_transpose.intersection(node.outputs))
        deferred = 0 if onward else sum(_bytes(tensor) for tensor in node.outputs)
        plain = tuple(range(rank))

        def price(frame: Perm) -> tuple[int, bool]:
            moved = sum(self._price(tensor, inverse(frame)) for tensor in dict.fromkeys(operands))
            return moved + (0 if frame == plain else deferred), frame == plain

        frames = [view.perm for tensor in operands if (view := self.views.get(tensor)) and len(view.perm) == rank]
        frame = min([*frames, plain], key=price)
        if frame == plain:
            return False
        b = Builder(self.graph, node)
        out_frame = renumber(b, node, frame)
        for position, tensor in enumerate(node.inputs):
            if position in positions or tensor in self.views:
                order = inverse(frame) if position in positions else tuple(range(tensor.rank))
                node.inputs[position] = self._arranged(tensor, order, node)
        self._defer_outputs(b, node, out_frame)
        return True

    def _push_reshape(self, node: Node) -> bool:
        x = node.inputs[0]
        view = self.views.get(x)
        if view is None or node.output.shape is None or _only_relabels(view.base, view.perm):
            return False
        frame = reshape_frames(x.dims, node.output.dims, view.perm)
        if frame is None or len(node.output.dynamic_axes) > 1:
            return False
        b = Builder(self.graph, node)
        sizes = [node.output.dims[axis] for axis in inverse(frame)]
        node.inputs[0] = view.base
        node.inputs[1] = b.const([size if isinstance(size, int) else -1 for size in sizes])
        self._defer_outputs(b, node, frame)
        return True

    def _defer_outputs(self, b: Builder, node: Node, frame: Perm) -> None:
        for position, tensor in enumerate(node.outputs):
            if frame != tuple(range(len(frame))):
                node.outputs[position] = tensor.permuted(self.graph.tensor_names.fresh(tensor.name), inverse(frame))
                self.views[tensor] = _View(node.outputs[position], frame, node)
        self.nodes.append(node)

    def _write_outputs(self) -> None:
        claimed: dict[Tensor, Tensor] = {}
        held = [(tensor, self.views[tensor].source) for tensor in self.graph.outputs if tensor in self.views]
        for tensor, source, result in [(t, s, self._arranged(t, tuple(range(t.rank)), s)) for t, s in held]:
            result = claimed.get(result, result)
            if result.exported or result.producer is None:
                b = Builder(self.graph, source)
                copy = b.op("Identity", [result], {})[0]
                self.nodes += b.nodes
                result = copy
            claimed[result] = tensor
            substitute(result, tensor)
