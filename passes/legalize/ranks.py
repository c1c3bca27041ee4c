"""Merging axes where an op has more than its kernel takes."""

from qcompiler.ir import Builder, Node, Replacement, Tensor


def merge_axes(b: Builder, node: Node, most: int) -> Replacement:
    if node.op == "Transpose":
        return transpose_within(b, node.inputs[0], node.attr("perm") or range(node.output.rank)[::-1], most)
    return None


def transpose_within(b: Builder, x: Tensor, perm: "range | list[int]", most: int) -> Tensor:
    """A transpose on as few axes as it needs: unit axes are dropped, and those that move together are merged."""
    sizes = b.sizes(x)
    moving = [axis for axis in perm if x.dims[axis] != 1]
    places = {axis: place for place, axis in enumerate(sorted(moving))}
    runs: list[list[int]] = []
    for axis in moving:
        if runs and places[axis] == places[runs[-1][-1]] + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    merged = b.reshape(x, [b.size(x, *run) for run in sorted(runs)]) if len(runs) > 1 else x
    if len(runs) > most:  # move one run into place, which merges it with its neighbour
        current = sorted(runs)
        at = next(i for i, (have, want) in enumerate(zip(current, runs)) if have != want)
        source = current.index(runs[at])
        blocks = [current[:at], current[at:source], [runs[at]], current[source + 1 :]]
        swapped = b.reshape(x, [b.size(x, *(axis for run in block for axis in run)) for block in blocks])
        current = [*blocks[0], *blocks[2], *blocks[1], *blocks[3]]
        merged = b.reshape(b.transpose(swapped, (0, 2, 1, 3)), [b.size(x, *run) for run in current])
        merged = transpose_within(b, merged, [current.index(run) for run in runs], most)
    elif len(runs) > 1:
        merged = b.transpose(merged, [sorted(runs).index(run) for run in runs])
    return b.reshape(merged, [sizes[axis] for axis in perm])
