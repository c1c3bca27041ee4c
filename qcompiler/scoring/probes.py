"""The tensors to score in place of an output whose rows the least noise reorders."""

from collections.abc import Collection

from qcompiler.ir import Graph, Node, Tensor, ops
from qcompiler.ir.rewriting import prune
from qcompiler.ir.walks import reachable

_FILTERS = {"Compress", "NonZero", "Unique"}  # the least noise changes how many rows come out


def probes(graph: Graph, known: Collection[str]) -> dict[str, list[Tensor]]:
    """For each output behind a selection such as TopK or a threshold, the float tensors that enter that region.

    Only tensors with `known` names are given.
    """
    noisy: dict[Tensor, dict[Tensor, None]] = {t: {t: None} for t in graph.inputs if t.is_float}  # with their floats
    entering: dict[Tensor, dict[Tensor, None]] = {}
    before_layers = set(reachable(filter(_is_layer, graph.nodes), _producers))
    for node in graph.nodes:
        if node.op in ("Shape", "Size") and node.inputs[0] not in entering:
            continue
        reads_noise = any(tensor in noisy for tensor in node.inputs)
        selects = node.op in ops.SELECTIONS or (node.op in _FILTERS and node not in before_layers)
        sources: dict[Tensor, None] = {}
        if (selects and reads_noise) or any(tensor in entering for tensor in node.inputs):
            for tensor in node.inputs:
                sources |= entering.get(tensor, noisy.get(tensor, {}))
            entering |= dict.fromkeys(node.outputs, sources)
        elif reads_noise or any(tensor.is_float and tensor.value is not None for tensor in node.inputs):
            for tensor in node.inputs:  # a comparison hands on what it compared
                if not node.output.is_float and (node.op in ops.COMPARISONS or not tensor.is_float):
                    sources |= noisy.get(tensor, {})
            noisy |= {tensor: {tensor: None} if tensor.is_float else sources for tensor in node.outputs}
    entering = {output: noisy[output] for output in graph.outputs if output in noisy and not output.is_float} | entering
    found = {
        output: [t for t in entering.get(output, ()) if t.producer is not None and t.name in known]
        for output in graph.outputs
    }
    return {output.name: tensors for output, tensors in found.items() if tensors}


def without_probes(graph: Graph) -> Graph:
    """With only the source's outputs, which come first."""
    if len(graph.outputs) == len(graph.evidence):
        return graph
    bare = graph.copy()
    bare.set_outputs(bare.outputs[: len(graph.evidence)])
    prune(bare)
    return bare


def _is_layer(node: Node) -> bool:
    return ops.is_heavy(node) or node.op == "Gemm"


def _producers(node: Node) -> list[Node]:
    return [tensor.producer for tensor in node.inputs if tensor.producer]
