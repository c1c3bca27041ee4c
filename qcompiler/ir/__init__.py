"""Private: the IR, an onnx-graphsurgeon graph with annotations that always exports as ONNX that runs."""

from qcompiler.ir.builder import Builder
from qcompiler.ir.dims import Dim
from qcompiler.ir.graph import Graph, Node, Origin, Tensor
from qcompiler.ir.quant import Array, Precision, Quant
from qcompiler.ir.rewriting import Replacement, rewrite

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
