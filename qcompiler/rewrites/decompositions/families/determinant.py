"""Det, by Gaussian elimination with partial pivoting, unrolled."""

import numpy as np

from qcompiler.ir import Builder, Node, Replacement
from qcompiler.rewrites.decompositions.indices import count
from qcompiler.rewrites.decompositions.registry import decomposes


@decomposes("Det", fragile=True)
def determinant(b: Builder, node: Node) -> Replacement:
    x, product = node.inputs[0], b.const(1.0)
    for size in range(x.extent(-1), 1, -1):
        place = b.cast(b.ArgMax(b.Abs(b.slice(x, -1, 0, 1)), axis=-2), np.int32)
        chosen = b.Equal(count(b, size, 1), place)
        row = b.ReduceSum(b.Where(chosen, x, 0.0), [-2])
        pivot = b.slice(row, -1, 0, 1)
        product = b.Mul(product, b.Where(b.Equal(place, 0), pivot, b.Neg(pivot)))  # a swap of rows flips the sign
        others = b.slice(b.Where(chosen, b.slice(x, -2, 0, 1), x), -2, 1)
        factors = b.Div(b.slice(others, -1, 0, 1), b.Where(b.Equal(pivot, 0.0), 1.0, pivot))
        x = b.Sub(b.slice(others, -1, 1), b.Mul(factors, b.slice(row, -1, 1)))
    return b.reshape(b.Mul(product, x), b.sizes(x)[:-2])
