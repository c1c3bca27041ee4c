"""Float attention in the forms whose kernels read the heads where they lie, and need no transposes."""

import numpy as np

from qcompiler.backend import Builder, Graph, Node, Replacement, Tensor, rewrite

ATTENTION_OPSET = 23
HEADS_FIRST, KEYS_LAST = [0, 2, 1, 3], [0, 2, 3, 1]
_LOWEST = np.finfo(np.float32).min  # the kernel gives zeros for a row that is masked with it, and a Softmax the mean


def fuse_attention(graph: Graph) -> None:
    masks: dict[tuple[Tensor, object], Tensor] = {}

    def fuse(b: Builder, node: Node) -> Replacement:
        joined = _before_transpose(node.output, HEADS_FIRST)
        mixing = joined and _only(joined, "MatMul")
        softmax = mixing and _only(mixing.inputs[0], "Softmax")
        if not (mixing and softmax) or softmax.attr("axis") not in (-1, 3):
            return None
        scores, mask = _scores_and_mask(softmax.inputs[0])
        if scores is None or scores.output.dims != softmax.output.dims:
            return None
        sides = zip((*scores.inputs, mixing.inputs[1]), (HEADS_FIRST, KEYS_LAST, HEADS_FIRST))
        q, k, v = (_before_transpose(tensor, order) for tensor, order in sides)
        if not (q and k and v) or not _have_the_same_heads(q, k, v):
            return None
        if mask and (key := (mask, softmax.output.dims[2:])) not in masks:  # the kernel repeats only its first axes
            masks[key] = b.Expand(
                b.Where(b.Equal(mask, _LOWEST), _LOWEST / 2, mask), b.vector([1, 1, b.size(q, 1), b.size(k, 1)])
            )
        flat = (b.reshape(x, [b.size(x, 0), b.size(x, 1), x.extent(2) * x.extent(3)]) for x in (q, k, v))
        y = b.Attention(*flat, mask and masks[key], q_num_heads=q.extent(2), kv_num_heads=q.extent(2), scale=1.0)
        return b.reshape(y, [*b.sizes(q)[:3], v.extent(3)])

    rewrite(graph, fuse, bodies=False)


def put_tokens_first(graph: Graph) -> None:
    """ONNX Runtime folds into a MatMul the Transposes that take the tokens from the first axis. A batch of one can."""

    def respell(b: Builder, node: Node) -> Replacement:
        x = _before_transpose(node.output, HEADS_FIRST) or _before_transpose(node.output, KEYS_LAST)
        product = node.output.sole_consumer
        if not (x and x.dims[0] == 1 and product and product.op == "MatMul" and x.dtype == "float32"):
            return None
        if x.quant or any(each.quant or each.shape is None or each.rank != x.rank for each in product.tensors):
            return None
        tokens_first = b.reshape(x, [b.size(x, 1), 1, b.size(x, 2), b.size(x, 3)])
        return b.Transpose(tokens_first, perm=[(1, 0, 2, 3)[axis] for axis in node.attr("perm")])

    rewrite(graph, respell, bodies=False)


def _only(tensor: Tensor, op: str) -> Node | None:
    """Its producer, if that is such an op in float32, and nothing else needs the tensor."""
    node = tensor.made_by(op)
    if node is None or tensor.dtype != "float32" or any(each.quant for each in node.tensors):
        return None
    return node if tensor.sole_consumer and tensor.shape else None


def _before_transpose(tensor: Tensor, order: list[int]) -> Tensor | None:
    node = tensor.made_by("Transpose")
    return (
        node.inputs[0]
        if node and list(node.attr("perm") or ()) == order and not tensor.quant and tensor.shape
        else None
    )


def _scores_and_mask(logits: Tensor) -> tuple[Node | None, Tensor | None]:
    if (add := _only(logits, "Add")) is None:
        return _only(logits, "MatMul"), None
    first, second = add.inputs
    return (scores, second) if (scores := _only(first, "MatMul")) else (_only(second, "MatMul"), first)


def _have_the_same_heads(q: Tensor, k: Tensor, v: Tensor) -> bool:
    """Each is [batch, length, heads, size]. A MatMul would broadcast those that differ."""
    known = all(isinstance(size, int) for x in (q, k, v) for size in x.dims[2:])
    return known and len({(x.dims[0], x.dims[2]) for x in (q, k, v)}) == 1
