"""Private: the IR, an onnx-graphsurgeon graph with annotations that always exports as ONNX that runs."""

from qcompiler.ir.annotations import Origin
from qcompiler.ir.builder import Builder
from qcompiler.ir.dims import Dim
from qcompiler.ir.graph import Graph, Node
from qcompiler.ir.quant import Array, Precision, Quant
from qcompiler.ir.rewriting import Replacement, rewrite
from qcompiler.ir.tensor import Tensor

__all__ = [
    "Array",
    "Builder",
    "Dim",
    "Graph",
    "Node",
    "Origin",
    "Precision",
    "Quant",
    "Replacement",
    "Tensor",
    "rewrite",
]
