"""Rewriting a float graph toward HTP's kernels. What no rewrite brings there stays as it is, for the CPU."""

from dataclasses import replace

import numpy as np

from qcompiler.backend import Builder, CompileError, Context, Graph, Node, OpRule, Pass, Replacement, rewrite
from qcompiler.backends.qdq.qnn.kernels import CASTABLE, KERNELS, RESHAPES, why_misshapen

# Their parts would not all run on HTP either, or would be far too many.
_LEFT_WHOLE = (
    "AffineGrid BitShift BitwiseAnd BitwiseOr BitwiseXor Compress ConstantOfShape ConvInteger DeformConv "
    "DequantizeLinear Det DFT DynamicQuantizeLinear GridSample GRU If Loop LSTM MatMulInteger NonMaxSuppression "
    "NonZero QuantizeLinear Range RNN Scan Shape Size STFT Unique"
)
_NEVER_ON_HTP = frozenset(map(np.dtype, "bhHIL")) - CASTABLE  # so it is idle to cast them
_INFERRED_OPSET = 16  # before it, the provider finds no shape for a GreaterOrEqual or a LessOrEqual
_COARSE_IN_8_BITS = ("RMSNormalization",)


def toward_htp(legalize: Pass) -> Pass:
    """The standard pass, run for HTP alone before it is run for HTP and the CPU."""

    def run(graph: Graph, context: Context) -> None:
        rules = {op: _on_htp(op, rule) for op, rule in context.target.rules.items() if op in KERNELS}
        rules |= {op: rule for op, rule in context.target.rules.items() if op in _LEFT_WHOLE.split()}
        rules |= {op: OpRule(objects=_gathers) for op in ("ScatterElements", "ScatterND")}
        if (context.options.opset or _INFERRED_OPSET) < _INFERRED_OPSET:
            del rules["GreaterOrEqual"], rules["LessOrEqual"]
        try:
            legalize.run(graph, replace(context, target=replace(context.target, rules=rules)))
        except CompileError:  # it lists the nodes that are left, unless it broke off
            if any(node.removed for node in graph.all_nodes()):
                raise
        legalize.run(graph, context)
        rewrite(graph, _merge_reshapes)
        for node in graph.nodes:
            if node.op in _COARSE_IN_8_BITS:
                node.fragile = node.fragile or node.op

    return replace(legalize, run=run)


def _on_htp(op: str, rule: OpRule) -> OpRule:
    def objects(node: Node) -> str | None:
        return (rule.objects and rule.objects(node)) or why_misshapen(node)

    kernel = KERNELS[op]
    max_rank = None if op in RESHAPES else kernel.max_rank
    return replace(rule, objects=objects, max_rank=max_rank, dtypes=kernel.dtypes | _NEVER_ON_HTP)


def _gathers(scatter: Node) -> str | None:
    """Only one that overwrites at constant places can be written without sorting, which the CPU would do."""
    return "it is a Gather" if scatter.inputs[1].value is not None and scatter.attr("reduction") == "none" else None


def _merge_reshapes(b: Builder, node: Node) -> Replacement:
    """Once its neighbours' axes are merged, a tensor of too many axes lies between two of these."""
    inner = node.inputs[0].made_by("Reshape") if node.op == "Reshape" and node.output.is_static else None
    return b.reshape(inner.inputs[0], node.output.static_shape) if inner else None
