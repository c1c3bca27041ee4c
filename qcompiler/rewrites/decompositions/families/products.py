"""Einsum and matrix products, toward MatMul on matrices with few batch axes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from qcompiler.ir import Builder, Node, Replacement, Tensor
from qcompiler.rewrites.decompositions.registry import decomposes


def dense(b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weights.T + bias`, as one Linear where the weights and bias are constant."""
    if weights.value is not None and (bias is None or bias.value is not None):
        return b.Linear(x, weights, bias)
    product = b.MatMul(x, b.transpose(weights, (1, 0)))
    return b.Add(product, bias) if bias else product


@decomposes("Linear")
def linear_on_rows(b: Builder, node: Node) -> Replacement:
    x = node.inputs[0]
    if x.rank == 2:
        return None
    rows = b.again(node, b.reshape(x, [-1, node.inputs[1].extent(1)]), *node.inputs[1:])
    return b.reshape(rows, [*b.sizes(x)[:-1], rows.extent(1)])


@decomposes("MatMul")
def matmul(b: Builder, node: Node) -> Replacement:
    left, right = node.inputs
    if left.rank == 1:
        return b.Squeeze(b.MatMul(b.Unsqueeze(left, [0]), right), [-min(right.rank, 2)])
    if right.rank == 1:
        return b.Squeeze(b.MatMul(left, b.Unsqueeze(right, [1])), [-1])
    if not left.is_float:  # float32 would lose the low bits
        return b.ReduceSum(b.Mul(b.Unsqueeze(left, [-1]), b.Unsqueeze(right, [-3])), [-2], keepdims=0)
    uneven = left.is_static and right.is_static and (left.dims[:-2] != right.dims[:-2] or left.value is not None)
    if node.output.rank <= 3 and not uneven:
        return None
    batch = [chr(axis) for axis in range(node.output.rank - 2)]
    terms = [_Term(x, [*batch[len(batch) + 2 - x.rank :], *axes]) for x, axes in ((left, "ik"), (right, "kj"))]
    return _contract_all(b, terms, [*batch, *"ij"])


@dataclass(frozen=True)
class _Term:
    """An operand, with a label for each axis."""

    x: Tensor
    labels: list[str]

    def axes(self, labels: Sequence[str]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def grouped(self, b: Builder, *groups: Sequence[str]) -> Tensor:
        """With one axis for each group of labels."""
        ordered = b.transpose(self.x, self.axes([label for group in groups for label in group]))
        return b.reshape(ordered, [b.size(self.x, *self.axes(group)) for group in groups])

    def keeping(self, b: Builder, needed: set[str]) -> "_Term":
        """Summed over its other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        unit = all(self.x.dims[axis] == 1 for axis in axes)
        x = b.Squeeze(self.x, axes) if unit else b.ReduceSum(self.x, axes, keepdims=0)
        return _Term(x, [label for label in self.labels if label in needed])

    def diagonal(self, b: Builder) -> "_Term":
        """With each label once."""
        label = next((label for label, count in Counter(self.labels).items() if count > 1), None)
        if label is None:
            return self
        pair = [axis for axis, each in enumerate(self.labels) if each == label][:2]
        rest, size = [axis for axis in range(self.x.rank) if axis not in pair], self.x.extent(pair[0])
        flat = b.reshape(b.transpose(self.x, rest + pair), [*(b.size(self.x, axis) for axis in rest), size * size])
        return _Term(b.slice(flat, -1, 0, None, size + 1), [*(self.labels[axis] for axis in rest), label]).diagonal(b)


@decomposes("Einsum")
def einsum(b: Builder, node: Node) -> Replacement:
    operands, arrow, result = node.attr("equation").replace(" ", "").partition("->")
    specs = operands.split(",")
    widest = max(x.rank - len(spec.replace("...", "")) for x, spec in zip(node.inputs, specs))
    if not arrow:
        result = "..." + "".join(sorted(c for c, count in Counter(operands).items() if c.isalpha() and count == 1))

    def labels(spec: str, hidden: int) -> list[str]:
        before, dots, after = spec.partition("...")
        return [*before, *(str(i) for i in range(widest - hidden, widest) if dots), *after]

    terms = [_Term(x, labels(spec, x.rank + 3 - len(spec))).diagonal(b) for x, spec in zip(node.inputs, specs)]
    return _contract_all(b, terms, labels(result, widest))


def _contract_all(b: Builder, terms: list[_Term], wanted: list[str]) -> Tensor:
    wide = {label for term in terms for label, size in zip(term.labels, term.x.dims) if size != 1}
    # An axis that is only broadcast is as good as absent.
    total, *rest = (
        term.keeping(b, {label for label, size in zip(term.labels, term.x.dims) if size != 1 or label not in wide})
        for term in terms
    )
    for position, term in enumerate(rest):
        total = _contract(b, total, term, set(wanted).union(*(later.labels for later in rest[position + 1 :])))
    total = total.keeping(b, set(wanted))
    return b.transpose(total.x, total.axes(wanted))


def _contract(b: Builder, left: _Term, right: _Term, needed: set[str]) -> _Term:
    if left.x.value is not None:  # weights go on the right, where they make a Linear
        left, right = right, left
    left, right = left.keeping(b, needed.union(right.labels)), right.keeping(b, needed.union(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch, summed = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (left, right))
    leading = [batch] if batch else []
    operands = left.grouped(b, *leading, rows, summed), right.grouped(b, *leading, summed, columns)
    product = b.MatMul(*operands) if summed else b.Mul(*operands)
    sizes = [b.size(t.x, axis) for t, labels in ((left, batch + rows), (right, columns)) for axis in t.axes(labels)]
    return _Term(b.reshape(product, sizes), batch + rows + columns)
