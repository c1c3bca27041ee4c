"""From a checked graph to an ONNX file, at the lowest opset that holds it."""

from collections.abc import Callable

import onnx

from qcompiler.backend import Artifact, CompileError, Context, Graph, export, onnx_files
from qcompiler.backends.qdq.attention import ATTENTION_OPSET, fuse_attention, put_tokens_first
from qcompiler.backends.qdq.attention_biases import drop_attention_biases
from qcompiler.backends.qdq.blocks import spell_blocks_in_onnx
from qcompiler.backends.qdq.dynamic_layers import spell_dynamic_layers
from qcompiler.backends.qdq.opsets import NEWEST_OPSET, USUAL_OPSET, downgrade
from qcompiler.backends.qdq.skip_norms import fuse_skip_norms

_Retype = Callable[[Graph, Graph, Context], None]  # the copy to edit, and the graph that it was made from


def emit_for_cpu(graph: Graph, context: Context) -> Artifact:
    spelt = graph.copy()
    drop_attention_biases(spelt)
    spell_dynamic_layers(spelt)
    if context.options.standard_ops:
        spell_blocks_in_onnx(spelt)
    elif any("_blocks" in node.marks for node in spelt.nodes):
        fuse_skip_norms(spelt)
    if (context.options.opset or USUAL_OPSET) >= ATTENTION_OPSET:
        fuse_attention(spelt)
    put_tokens_first(spelt)
    return emit(spelt, context)


def emit(graph: Graph, context: Context, lowest: int = USUAL_OPSET, retype: _Retype | None = None) -> Artifact:
    """`retype` gives the graph types that the IR does not compute in, just before it is written."""
    asked = context.options.opset
    for opset in [asked] if asked else range(lowest, NEWEST_OPSET + 1):
        lowered = graph.copy()
        misfits = [node for node in lowered.all_nodes() if not downgrade(node, opset)]
        if not misfits:
            break
    else:
        names = ", ".join(dict.fromkeys(node.label for node in misfits))
        raise CompileError(f"opset {opset} cannot express {names}. Try a higher --opset.")
    if retype:
        retype(lowered, graph, context)
    exported = export(lowered, opset=opset)
    _drop_idle_dequantizers(exported.model.graph)
    exported.model.ir_version = max(onnx.helper.find_min_ir_version_for(exported.model.opset_import[:1]), 7)
    exported.model.producer_name = "qcompiler"
    chunks = [chunk for file in onnx_files(exported, "model").values() for chunk in file]
    own = sorted({node.op_type for node in _all_nodes(exported.model.graph) if node.domain})
    note = f"opset {opset}" + (f", and ONNX Runtime's {', '.join(own)}; --standard-ops does without" if own else "")
    return Artifact(chunks, (note,), lambda name: onnx_files(exported, name))


def _drop_idle_dequantizers(graph: onnx.GraphProto) -> None:
    """An integer input that nothing reads still gets one, on which the QNN provider fails."""
    idle = {info.name for info in graph.input}
    read = {info.name for info in graph.output} | {name for node in _all_nodes(graph) for name in node.input}
    for node in list(graph.node):
        if node.op_type == "DequantizeLinear" and node.input[0] in idle and node.output[0] not in read:
            graph.node.remove(node)


def _all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [each for node in graph.node for each in (node, *(n for a in node.attribute for n in _all_nodes(a.g)))]
