"""A convolution can read or write its channels in any order for free."""

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Replacement, Tensor, ops, rewrite
from qcompiler.target.target import Context, Stage, graph_pass


@graph_pass("fold-shuffles", Stage.CANONICALIZE, level=1)
def fold_shuffles(graph: Graph, context: Context) -> None:
    """Fold channel shuffles, pixel shuffles and joined strided slices into the weights of a convolution."""
    if not graph.prequantized:  # the source's per-channel scales would have to follow
        rewrite(graph, _fold)


def _fold(b: Builder, node: Node) -> Replacement:
    if not _is_dense(node):
        return _pixel_shuffle(b, node)
    found = _joined_slices(b, node.inputs[0]) or _channel_shuffle(node.inputs[0])
    if found is None:
        return None
    x, order = found
    return b.again(node, x, node.inputs[1].array[:, np.argsort(order)], node.input(2))


def _is_dense(node: Node) -> bool:
    return node.op == "Conv" and node.attr("group") == 1 and ops.has_weights(node)


def _joined_slices(b: Builder, joined: Tensor) -> tuple[Tensor, Array] | None:
    """A SpaceToDepth that holds the channels of this Concat, and where in it each one is."""
    concat = joined.made_by("Concat")
    if concat is None or joined.rank != 4 or concat.attr("axis") % 4 != 1:
        return None
    block, parts = round(len(concat.inputs) ** 0.5), [_sliced(part) for part in concat.inputs]
    x = parts[0][0]
    channels, height, width = (range(x.extent(axis)) for axis in (1, 2, 3))
    phases = [(height[row::block], width[column::block]) for row in range(block) for column in range(block)]
    if block < 2 or len(height) % block or len(width) % block:
        return None
    if any(source is not x or read not in phases for source, read in parts):
        return None
    order = np.add.outer([phases.index(read) * len(channels) for _, read in parts], channels).ravel()
    return (b.SpaceToDepth(x, blocksize=block), order) if sorted(order) == list(range(len(order))) else None


def _sliced(part: Tensor) -> tuple[Tensor, tuple[range, range]]:
    """The image behind a chain of Slices, and the rows and columns of it that are left."""
    chain = []
    while (node := part.made_by("Slice")) and set(ranges := ops.slice_ranges(node)) <= {2, 3}:
        part = node.inputs[0]
        chain.append(ranges)
    rows, columns = range(part.extent(2)), range(part.extent(3))
    for ranges in reversed(chain):
        rows, columns = rows[ranges.get(2, slice(None))], columns[ranges.get(3, slice(None))]
    return part, (rows, columns)


def _shuffled(y: Tensor) -> tuple[Tensor, Tensor, list[int]] | None:
    """For Reshape(Transpose(Reshape(x))): x, the inner Reshape's output, and the permutation."""
    merge = y.made_by("Reshape")
    transpose = merge.inputs[0].made_by("Transpose") if merge else None
    split = transpose.inputs[0].made_by("Reshape") if transpose else None
    return (split.inputs[0], split.output, list(transpose.attr("perm"))) if transpose and split else None


def _channel_shuffle(y: Tensor) -> tuple[Tensor, Array] | None:
    if (found := _shuffled(y)) is None:
        return None
    x, split, perm = found
    if perm != [0, 2, 1, *range(3, split.rank)] or x.dims != y.dims or split.dims[0] != x.dims[0]:
        return None
    groups = split.extent(1), split.extent(2)
    return (x, np.arange(x.extent(1)).reshape(groups).T.ravel()) if groups[0] * groups[1] == x.extent(1) else None


def _pixel_shuffle(b: Builder, node: Node) -> Replacement:
    """PyTorch's channel order becomes the one that a channels-last kernel copies in runs."""
    y = node.output
    if node.op == "DepthToSpace" and node.attr("mode") == "CRD":
        x, block = node.inputs[0], node.attr("blocksize")
    elif (found := _shuffled(y)) and found[2] == [0, 1, 4, 2, 5, 3] and found[0].rank == y.rank == 4:
        (x, split, _), block = found, found[1].extent(2)
        if split.dims[1:] != (y.dims[1], block, block, *x.dims[2:]) or x.extent(1) != y.extent(1) * block**2:
            return None
        if y.dims[2:] != (x.extent(2) * block, x.extent(3) * block):
            return None
    else:
        return None
    conv = x.producer
    if conv is None or x.sole_consumer is None or not _is_dense(conv):
        return None
    order = np.arange(x.extent(1)).reshape(-1, block**2).T.ravel()
    reordered = b.again(conv, conv.inputs[0], *(t.array[order] for t in conv.inputs[1:] if t.name))
    b.nodes[-1].origins = conv.origins
    return b.DepthToSpace(reordered, blocksize=block)
