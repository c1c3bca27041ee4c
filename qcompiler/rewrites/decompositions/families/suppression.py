"""NonMaxSuppression, toward corner boxes of one image and one class."""

import itertools

import numpy as np

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("NonMaxSuppression", fragile=True)
def corner_boxes(b: Builder, node: Node) -> Replacement:
    if not node.attr("center_point_box"):
        return None
    centres, halves = b.slice(node.inputs[0], 2, 0, 2), b.Mul(b.slice(node.inputs[0], 2, 2), 0.5)
    corners = b.concat([b.Sub(centres, halves), b.Add(centres, halves)], 2)
    return b.again(node, corners, *map(node.input, range(1, 5)), center_point_box=None)


@decomposes("NonMaxSuppression")
def class_by_class(b: Builder, node: Node) -> Replacement:
    boxes, scores = node.inputs[:2]
    images, classes = scores.extent(0), scores.extent(1)
    if images * classes == 1:
        return None
    own = [(b.slice(boxes, 0, image, image + 1), b.slice(scores, 0, image, image + 1)) for image in range(images)]
    found = []
    for (image, (own_boxes, own_scores)), label in itertools.product(enumerate(own), range(classes)):
        rows = b.again(node, own_boxes, b.slice(own_scores, 1, label, label + 1), *map(node.input, range(2, 5)))
        found.append(b.Add(rows, np.array([image, label, 0])))
    return b.concat(found, 0)
