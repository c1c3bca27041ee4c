"""Private: the domain `ai.onnx.ml`, in which scikit-learn's models are exported, read as ordinary ops."""

from qcompiler.frontends.ml import features, models
from qcompiler.ir import Builder, Node, Replacement

DOMAIN = "ai.onnx.ml"
READERS = features.READERS | models.READERS


def read_ml(b: Builder, node: Node) -> Replacement:
    """None for a node of another domain. Raises Unsupported for one that ordinary ops cannot express."""
    domain, _, op = node.op.rpartition(".")
    reader = (READERS | models.REFUSED).get(op) if domain == DOMAIN else None
    if reader is None:
        return None
    results = reader(b, node)
    for tensor in node.outputs:
        tensor.shape = None  # exporters often declare the wrong number of columns
    return results
