"""The ops that prepare a table's columns."""

from collections.abc import Callable

import numpy as np

from qcompiler.ir import Array, Builder, Node, Replacement, Tensor, ops
from qcompiler.support.errors import Unsupported

Reader = Callable[[Builder, Node], Replacement]
NO_STRINGS = (
    "strings cannot be compiled. Export the model with integer labels and categories, "
    "or keep only its scores with --outputs"
)


def keep_precise(b: Builder, composite: str) -> None:
    """Keep the nodes built so far above int8."""
    for part in b.nodes:
        part.fragile = composite


def _on_raw_columns(reader: Reader) -> Reader:
    """Until they are scaled, columns have units of their own, which no one scale serves."""

    def read(b: Builder, node: Node) -> Replacement:
        if any(tensor.dtype == object for tensor in node.inputs) or any("string" in key for key in node.attrs):
            raise Unsupported(NO_STRINGS)
        result = reader(b, node)
        keep_precise(b, ops.ON_RAW_COLUMNS)
        return result

    return read


def _scaler(b: Builder, node: Node) -> Tensor:
    offset, scale = (np.array(node.attr(name, idle), np.float32) for name, idle in (("offset", 0), ("scale", 1)))
    return b.Mul(b.Sub(b.cast(node.inputs[0], np.float32), offset), scale)


def _normalizer(b: Builder, node: Node) -> Tensor:
    """MAX divides by the largest value, not the largest magnitude. A row whose norm is zero stays as it is."""
    x, kind = b.cast(node.inputs[0], np.float32), node.attr("norm", "MAX")
    if kind == "MAX":
        norm = b.ReduceMax(x, [-1])
    else:
        norm = b.ReduceSum(b.Abs(x), [-1]) if kind == "L1" else b.Sqrt(b.ReduceSum(b.Mul(x, x), [-1]))
    return b.Div(x, b.Where(b.Equal(norm, 0.0), 1.0, norm))


def _matches(b: Builder, x: Tensor, values: Array) -> Tensor:
    """Equal, where NaN equals NaN."""
    missing = np.isnan(values)
    if missing.all():
        return b.IsNaN(x)
    equal = b.Equal(x, b.const(values, x.dtype))
    return b.Or(equal, b.And(b.IsNaN(x), missing)) if missing.any() else equal


def _imputer(b: Builder, node: Node) -> Tensor:
    x = node.inputs[0]
    kind = "float" if x.is_float else "int64"
    missing = _matches(b, x, np.array(node.attr(f"replaced_value_{kind}", 0)))
    return b.Where(missing, b.const(required(node, f"imputed_value_{kind}s"), x.dtype), x)


def _binarizer(b: Builder, node: Node) -> Tensor:
    x = node.inputs[0]
    return b.cast(b.Greater(x if x.is_float else b.cast(x, np.float32), node.attr("threshold", 0.0)), x.dtype)


def _extractor(b: Builder, node: Node) -> Tensor:
    x, indices = node.inputs
    picked = b.Gather(x, b.reshape(indices, [-1]), axis=x.rank - 1)
    return b.Unsqueeze(picked, [0]) if x.rank == 1 else picked


def _vectorizer(b: Builder, node: Node) -> Tensor:
    """Each input is cut, or filled with zeros, to its stated width."""
    parts = []
    for x, width in zip(node.inputs, required(node, "inputdimensions").tolist()):
        rows = b.Flatten(b.cast(x, np.float32), axis=int(x.rank > 1))
        lacking = width - rows.extent(1)
        parts.append(b.Pad(rows, [0, 0, 0, lacking]) if lacking > 0 else b.slice(rows, 1, 0, width))
    return b.concat(parts, 1)


def _one_hot(b: Builder, node: Node) -> Tensor:
    x = b.Unsqueeze(b.cast(node.inputs[0], np.int64), [-1])
    return b.cast(b.Equal(x, required(node, "cats_int64s")), np.float32)


def _label_encoder(b: Builder, node: Node) -> Tensor:
    keys, values = (
        required(node, *(f"{side}_{kind}" for kind in ("tensor", "floats", "int64s"))) for side in ("keys", "values")
    )
    if object in (keys.dtype, values.dtype):
        raise Unsupported(NO_STRINGS)
    default = node.attr("default_float", 0.0) if values.dtype.kind == "f" else node.attr("default_int64", -1)
    table = np.append(node.attr("default_tensor", default), values).astype(values.dtype)
    found = b.cast(_matches(b, b.Unsqueeze(node.inputs[0], [-1]), keys), np.int32)
    places = b.ReduceMax(b.Mul(found, np.arange(1, len(table), dtype=np.int32)), [-1], keepdims=0)
    return b.Gather(table, places, _wrapped=True)


def required(node: Node, *names: str) -> Array:
    """The first of these attributes that the node has. A list of floats is float32."""
    for value in (node.attrs[name] for name in names if name in node.attrs):
        array = np.asarray(value)
        return array.astype(np.float32) if isinstance(value, list) and array.dtype.kind == "f" else array
    raise Unsupported(f"it lacks the attribute '{names[-1]}'")


READERS: dict[str, Reader] = {
    "ArrayFeatureExtractor": _on_raw_columns(_extractor),
    "Binarizer": _on_raw_columns(_binarizer),
    "FeatureVectorizer": _on_raw_columns(_vectorizer),
    "Imputer": _on_raw_columns(_imputer),
    "LabelEncoder": _on_raw_columns(_label_encoder),
    "Normalizer": _on_raw_columns(_normalizer),
    "OneHotEncoder": _on_raw_columns(_one_hot),
    "Scaler": _on_raw_columns(_scaler),
}
