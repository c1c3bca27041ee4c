"""Moving blocks of pixels between the channels and the image, as a Transpose."""

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import over, reshaped


@decomposes("DepthToSpace")
def depth_to_space(b: Builder, node: Node) -> Replacement:
    x, block = node.inputs[0], node.attr("blocksize")
    batch, channels, height, width = b.size(x, 0), x.extent(1) // block**2, b.size(x, 2), b.size(x, 3)
    if node.attr("mode") == "CRD":
        moved = b.transpose(reshaped(b, x, [batch, channels, block, block, height, width]), (0, 1, 4, 2, 5, 3))
    else:
        moved = b.transpose(reshaped(b, x, [batch, block, block, channels, height, width]), (0, 3, 4, 1, 5, 2))
    return reshaped(b, moved, [batch, channels, b.times(height, block), b.times(width, block)])


@decomposes("SpaceToDepth")
def space_to_depth(b: Builder, node: Node) -> Replacement:
    x, block = node.inputs[0], node.attr("blocksize")
    batch, channels, *image = b.sizes(x)
    height, width = (over(b, size, block) for size in image)
    split = reshaped(b, x, [batch, channels, height, block, width, block])
    moved = b.transpose(split, (0, 1, 3, 5, 2, 4) if node.attr("mode") == "CRD" else (0, 3, 5, 1, 2, 4))
    return reshaped(b, moved, [batch, b.times(channels, block**2), height, width])
