"""From a checked graph to an ONNX file, at the lowest opset that holds it."""

import numpy as np
import onnx

from qcompiler.backend import Artifact, CompileError, Context, Graph, Node, export, expressible, onnx_files, ops

USUAL_OPSET, NEWEST_OPSET = 17, 27


def emit(graph: Graph, context: Context) -> Artifact:
    asked = context.options.opset
    for opset in [asked] if asked else range(USUAL_OPSET, NEWEST_OPSET + 1):
        lowered = graph.copy()
        misfits = [node for node in lowered.all_nodes() if not _lower(node, opset)]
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


def _lower(node: Node, opset: int) -> bool:
    """Respell the node for this opset. Returns whether that was enough."""
    if opset < 21 and any(tensor.quant and tensor.quant.dtype.itemsize == 2 for tensor in node.tensors):
        return False
    if opset < 18 and node.op in ops.REDUCTIONS - {"ReduceSum"}:
        axes = node.input(1)
        if axes and axes.value is not None and axes.value.size:
            node.attrs["axes"] = node.inputs.pop().ints
            node.attrs.pop("noop_with_empty_axes", None)
    if opset < 18 and node.op == "Split" and node.output.shape:
        sizes = {tensor.dims[node.attr("axis")] for tensor in node.outputs}
        if len(sizes) == 1:
            node.attrs.pop("num_outputs", None)
    if opset < 20 and node.op == "GridSample":
        node.attrs["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(node.attr("mode"), "nearest")
    for key, value in list(node.attrs.items()):
        explicit = node.attrs.pop(key)
        if isinstance(value, np.ndarray | Graph) or node.op == "GridSample" or node.attr(key) != value:
            node.attrs[key] = explicit
    if opset < 16 and node.op == "RoiAlign":
        return False
    return node.op in ops.OWN or expressible(node, opset)
