from qcompiler.backend import Builder, Node, Replacement


def least_by_greatest(b: Builder, node: Node) -> Replacement:
    """A ReduceMin, for the runtimes that have only REDUCE_MAX."""
    if not node.output.is_float:  # the lowest integer has no negative
        return None
    return b.Neg(b.op("ReduceMax", [b.Neg(node.inputs[0]), node.input(1)], node.attrs)[0])
