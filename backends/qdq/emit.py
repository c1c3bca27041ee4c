"""From a checked graph to an ONNX file, at the lowest opset that holds it."""

import onnx

from qcompiler.backend import Artifact, CompileError, Context, Graph, export, onnx_files
from qcompiler.backends.qdq.opsets import NEWEST_OPSET, USUAL_OPSET, downgrade


def emit(graph: Graph, context: Context) -> Artifact:
    asked = context.options.opset
    for opset in [asked] if asked else range(USUAL_OPSET, NEWEST_OPSET + 1):
        lowered = graph.copy()
        misfits = [node for node in lowered.all_nodes() if not downgrade(node, opset)]
        if not misfits:
            break
    else:
        names = ", ".join(dict.fromkeys(node.label for node in misfits))
        raise CompileError(f"opset {opset} cannot express {names}. Try a higher --opset.")
    exported = export(lowered, opset=opset)
    exported.model.ir_version = max(onnx.helper.find_min_ir_version_for(exported.model.opset_import), 7)
    exported.model.producer_name = "qcompiler"
    chunks = [chunk for file in onnx_files(exported, "model").values() for chunk in file]
    return Artifact(chunks, (f"opset {opset}",), lambda name: onnx_files(exported, name))
