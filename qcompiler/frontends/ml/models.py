"""Linear models and support vector machines. Where the specification is silent, they follow ONNX Runtime."""

import math
from itertools import combinations

import numpy as np

from qcompiler.frontends.ml.features import NO_STRINGS, Reader, keep_precise, required
from qcompiler.ir import Array, Builder, Node, Replacement, Tensor
from qcompiler.support.errors import Unsupported

_NEARLY_ZERO = 1e-7  # SOFTMAX_ZERO leaves out the scores within it
_WINITZKI = 0.147  # the constant of his closed form for the inverse error function


def _rows(b: Builder, node: Node) -> Tensor:
    x = b.cast(node.inputs[0], np.float32)
    return b.Unsqueeze(x, [0]) if x.rank == 1 else x


def _matrix(node: Node, name: str, rows: int) -> Array:
    values = required(node, name)
    if not rows or values.size % rows:
        raise Unsupported(f"its {values.size} {name} do not make {rows} rows")
    return values.reshape(rows, -1)


def _affine(b: Builder, x: Tensor, weights: Array, bias: Array | None) -> Tensor:
    return b.Gemm(x, weights.astype(np.float32), bias, transB=1)


def _transformed(b: Builder, node: Node, scores: Tensor) -> Tensor:
    kind = node.attr("post_transform", "NONE")
    if kind == "PROBIT":
        return _probit(b, node, scores)
    if kind == "NONE" or scores.dims[1] == 1:
        return scores
    if kind != "SOFTMAX_ZERO":
        return b.Sigmoid(scores) if kind == "LOGISTIC" else b.Softmax(scores, axis=1)
    return b.Softmax(b.Where(b.Greater(b.Abs(scores), _NEARLY_ZERO), scores, -np.inf), axis=1)


def _probit(b: Builder, node: Node, shares: Tensor) -> Tensor:
    x = b.Sub(b.Mul(shares, 2.0), 1.0)
    log = b.Log(b.Mul(b.Sub(1.0, x), b.Add(1.0, x)))
    middle = b.Add(b.Mul(log, 0.5), 2 / (math.pi * _WINITZKI))
    square = b.Sub(b.Sqrt(b.Sub(b.Mul(middle, middle), b.Mul(log, 1 / _WINITZKI))), middle)
    result = b.Mul(b.Mul(b.Sign(x), b.Sqrt(b.Abs(square))), math.sqrt(2))
    keep_precise(b, node.origin.op)
    return result


def _class_count(node: Node) -> int:
    return len(node.attr("classlabels_strings") or node.attr("classlabels_ints") or ())


def _labels(b: Builder, node: Node, winners: Tensor) -> Tensor | None:
    if not node.wants(0):
        return None
    if node.attr("classlabels_strings"):
        raise Unsupported(NO_STRINGS)
    labels = required(node, "classlabels_ints") if _class_count(node) > 1 else np.arange(2)
    return winners if np.array_equal(labels, np.arange(len(labels))) else b.Gather(labels, winners, _wrapped=True)


def _best(b: Builder, scores: Tensor) -> Tensor:
    return b.ArgMax(scores, axis=1, keepdims=0)


def _is_positive(b: Builder, column: Tensor) -> Tensor:
    return b.cast(b.Greater(b.reshape(column, [-1]), 0.0), np.int64)


def _linear_regressor(b: Builder, node: Node) -> Tensor:
    weights, bias = _matrix(node, "coefficients", node.attr("targets", 1)), node.attr("intercepts", ())
    scores = _affine(b, _rows(b, node), weights, np.array(bias, np.float32) if len(bias) == len(weights) else None)
    return _transformed(b, node, scores)


def _linear_classifier(b: Builder, node: Node) -> Replacement:
    bias = np.array(node.attr("intercepts") or [0] * _class_count(node), np.float32)
    scores = _affine(b, _rows(b, node), _matrix(node, "coefficients", len(bias)), bias)
    labels = _labels(b, node, _best(b, scores) if len(bias) > 1 else _is_positive(b, scores))
    if len(bias) == 1 and _class_count(node) == 2:
        return [labels, _both_classes(b, node, b.Sub(1.0, scores), scores)]
    return [labels, _transformed(b, node, scores)]


def _both_classes(b: Builder, node: Node, first: Tensor, second: Tensor) -> Tensor:
    """Two columns from one score, to which ONNX Runtime applies no transform."""
    if node.attr("post_transform") == "PROBIT":
        raise Unsupported("PROBIT is not defined for two classes with one score")
    return b.concat([first, second], 1)


def _decisions(b: Builder, node: Node, vectors: Array, coefficients: Array) -> Tensor:
    """One column for each row of `coefficients`, which weighs the kernel's value at each support vector."""
    x, kind, bias = _rows(b, node), node.attr("kernel_type", "LINEAR"), required(node, "rho")[: len(coefficients)]
    if kind == "LINEAR":
        return _affine(b, x, coefficients.astype(np.float64) @ vectors, bias)
    gamma, shift, degree = node.attr("kernel_params") or (0.0, 0.0, 0.0)
    if kind == "RBF":
        apart = b.Sub(b.Unsqueeze(x, [1]), vectors)
        kernel = b.Exp(b.Mul(b.ReduceSum(b.Mul(apart, apart), [2], keepdims=0), -gamma))
    else:
        products = _affine(b, x, vectors * gamma, np.full(len(vectors), shift, np.float32))
        kernel = b.Pow(products, degree) if kind == "POLY" else b.Tanh(products)
    decisions = _affine(b, kernel, coefficients, bias)
    keep_precise(b, node.origin.op)  # large terms cancel in the sum
    return decisions


def _svm_regressor(b: Builder, node: Node) -> Tensor:
    coefficients = _matrix(node, "coefficients", 1)
    if count := node.attr("n_supports"):
        scores = _decisions(b, node, _matrix(node, "support_vectors", count), coefficients)
    else:
        scores = _affine(b, _rows(b, node), coefficients, required(node, "rho")[:1])
    return b.Where(b.Greater(scores, 0.0), 1.0, -1.0) if node.attr("one_class") else scores


def _svm_classifier(b: Builder, node: Node) -> Replacement:
    """Each pair of classes has a decision, which votes for the first of them if it is positive."""
    classes, counts = _class_count(node), node.attr("vectors_per_class", ())
    if not sum(counts) or len(counts) != classes:
        raise Unsupported("it lacks support vectors for each class; export it as a LinearClassifier")
    owners, pairs = np.repeat(np.arange(classes), counts), list(combinations(range(classes), 2))
    duals = _matrix(node, "coefficients", classes - 1)
    coefficients = np.array([duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs])
    scores = _decisions(b, node, _matrix(node, "support_vectors", len(owners)), coefficients)
    first, second = np.eye(classes, dtype=np.int32)[np.array(pairs).T]
    ballots = b.Where(b.Unsqueeze(b.Greater(scores, 0.0), [2]), first, second)
    labels = _labels(b, node, _best(b, b.ReduceSum(ballots, [1], keepdims=0)))
    if not node.wants(1):
        return [labels, None]
    if node.attr("prob_a"):
        return [labels, _transformed(b, node, _probabilities(b, node, scores))]
    if classes > 2:
        return [labels, _transformed(b, node, scores)]
    plain = node.attr("post_transform", "NONE") == "NONE"
    return [labels, _both_classes(b, node, b.Neg(scores) if plain else b.Sub(1.0, scores), scores)]


def _probabilities(b: Builder, node: Node, decisions: Tensor) -> Tensor:
    """Platt's scaling. ONNX Runtime iterates toward these, and stops within about 0.005."""
    if decisions.dims[1] != 1:
        raise Unsupported(
            "the probabilities of three or more classes come from an iterative solver. "
            "Fit it with probability=False, or keep only its label with --outputs"
        )
    signs = np.array([-1, 1], np.float32)
    return b.Sigmoid(b.Add(b.Mul(decisions, required(node, "prob_a") * signs), required(node, "prob_b") * signs))


def _refuse_trees(b: Builder, node: Node) -> Replacement:
    raise Unsupported("decision trees have no arithmetic to quantize. Run this model on ONNX Runtime as it is")


READERS: dict[str, Reader] = {
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "SVMClassifier": _svm_classifier,
    "SVMRegressor": _svm_regressor,
}
REFUSED: dict[str, Reader] = dict.fromkeys(
    ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"), _refuse_trees
)
