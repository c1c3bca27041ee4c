"""The domain ai.onnx.ml, in the forms that skl2onnx writes."""

import numpy as np
import onnx
import pytest

import qcompiler
from tests.models import build, fidelity, model, run, run_onnx, samples
from tests.operators import Case, ints, reals

ROWS, TRANSFORMS = reals(7, 4), ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")
GAPS = np.where(ROWS > 1, np.nan, ROWS)


def ml(op, *operands, outputs=1, **attrs):
    return pytest.param(Case(f"ai.onnx.ml.{op}", operands, attrs, outputs, 9), id=op)


def numbers(count, **bounds):
    return reals(count, **bounds).tolist()


def linear(labels, rows=None, x=ROWS, **attrs):
    rows = rows or len(labels)
    attrs = {"coefficients": numbers(4 * rows), "intercepts": numbers(rows), "classlabels_ints": labels} | attrs
    return ml("LinearClassifier", x, outputs=2, **attrs)


def support(op, kernel, rows, **attrs):
    attrs |= {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3.0], "support_vectors": numbers(24)}
    return ml(op, ROWS, coefficients=numbers(6 * rows), **attrs)


def voting(counts, kernel="LINEAR", **attrs):
    classes = len(counts)
    attrs |= {"vectors_per_class": counts, "classlabels_ints": [4, 2, 9][:classes], "outputs": 2}
    return support("SVMClassifier", kernel, classes - 1, rho=numbers(classes * (classes - 1) // 2), **attrs)


SHARES = {"coefficients": numbers(8, low=-0.01, high=0.01), "intercepts": [0.2, 0.8], "post_transform": "PROBIT"}
CASES = [
    ml("Scaler", ROWS, offset=numbers(4), scale=numbers(4)),
    ml("Scaler", ints(7, 4), offset=[1.5], scale=[2.0]),
    *(ml("Normalizer", ROWS * np.float32(np.arange(7) > 0)[:, None], norm=norm) for norm in ("MAX", "L1", "L2")),
    ml("Imputer", GAPS, imputed_value_floats=numbers(4), replaced_value_float=np.nan),
    ml("Imputer", ints(7, 4, low=-1, high=1), imputed_value_int64s=[5], replaced_value_int64=-1),
    ml("Binarizer", ROWS, threshold=0.5),
    ml("ArrayFeatureExtractor", ROWS, [3, 0]),
    ml("ArrayFeatureExtractor", ROWS, 2),
    ml("ArrayFeatureExtractor", [5, 7, 9], ints(6, 1, low=0, high=2)),
    ml("FeatureVectorizer", ROWS, reals(7, 2), inputdimensions=[3, 3]),
    ml("OneHotEncoder", ints(7, 1, low=0, high=3), cats_int64s=[0, 3, 1]),
    ml("LinearRegressor", ROWS, coefficients=numbers(4), intercepts=[0.5]),
    ml("LinearRegressor", ROWS, coefficients=numbers(12), targets=3, post_transform="SOFTMAX"),
    *(linear(labels, post_transform=kind) for labels in ([0, 1], [7, 3, 5]) for kind in TRANSFORMS),
    linear([3, 8], rows=1),
    linear([0, 1], **SHARES),
    linear([0, 1, 2], x=ints(7, 4)),
    *(support("SVMRegressor", kernel, 1, n_supports=6, rho=[0.3]) for kernel in ("LINEAR", "RBF", "POLY", "SIGMOID")),
    support("SVMRegressor", "RBF", 1, n_supports=6, rho=[0.3], one_class=1),
    voting([2, 4]),
    voting([1, 3, 2]),
    voting([1, 3, 2], "RBF"),
]


@pytest.mark.parametrize("target", ["tflite-fp32", "onnx"])
@pytest.mark.parametrize("each", CASES)
def test_it_computes_what_onnx_runtime_does(each, target):
    each.check(target)


@pytest.mark.parametrize("each", [voting([2, 4], prob_a=[-0.2], prob_b=[0.3])])
def test_two_classes_have_probabilities(each):
    actual = run(build(each.model(), "tflite-fp32").data, [each.feeds])[0]
    np.testing.assert_allclose(actual["y1"], each.expected()["y1"], atol=0.01)


def test_numbers_are_encoded():
    encoder = "ai.onnx.ml.LabelEncoder <keys_int64s = [1, 5], values_floats = [2.5, 4.0], default_float = -1.0>"
    proto = model(f"g (int64[N,3] x) => (float[N,3] y) {{ y = {encoder} (x) }}")
    proto.opset_import[1].version = 2
    assert fidelity(proto, build(proto, "tflite-fp32").data) > 100


def pipeline(labels="classlabels_ints = [7, 3, 5]", opset=9):
    """Columns in unlike units, with missing values, and the sequence of maps that skl2onnx gives by default."""
    kind = "int64" if "ints" in labels else "string"
    text = f"""g (float[N,4] x) => ({kind}[N] label, seq(map({kind}, float[])) maps) {{
        whole = ai.onnx.ml.Imputer <imputed_value_floats = [5e4, 0.0, 0.0, 3.0], replaced_value_float = nan> (x)
        scaled = ai.onnx.ml.Scaler <offset = [5e4, 0.0, 0.0, 3.0], scale = [1e-3, 100.0, 1.0, 1.0]> (whole)
        label, scores = ai.onnx.ml.LinearClassifier <{labels}, post_transform = "SOFTMAX",
            coefficients = {numbers(12, low=-1, high=1)}, intercepts = [0.1, 0.2, 0.0]> (scaled)
        maps = ai.onnx.ml.ZipMap <{labels.replace("ints", "int64s")}> (scores) }}"""
    proto = model(text, opset)
    proto.graph.output[1].type.sequence_type.elem_type.map_type.value_type.tensor_type.ClearField("shape")
    feeds = [{"x": np.float32(f["x"] * [1e3, 0.01, 1, 1] + [5e4, 0, 0, 3])} for f in samples(proto, 32, N=8)]
    for sample in feeds:
        sample["x"][0, 1] = np.nan
    return proto, feeds


@pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq", "onnx-qdq-qnn"])
@pytest.mark.parametrize(("opset", "level"), [(1, 1), (9, 2)])
def test_a_pipeline_is_quantized_after_its_scaler(target, opset, level):
    proto, feeds = pipeline(opset=opset)
    result = build(
        proto, target, calibration=feeds, opt_level=level, dim={"N": 8} if "qnn" in target else {}, no_verify=False
    )
    maps = run_onnx(proto, feeds[:1])[0]["maps"]
    expected = [[row[label] for label in (7, 3, 5)] for row in maps]
    np.testing.assert_allclose(run(result.data, feeds[:1])[0]["maps"], expected, atol=0.04)
    assert min(output["sqnr_db"] for output in result.report["outputs"]) > 20
    assert any("int8" in node["precision"] for node in result.report["nodes"])


def test_string_labels_are_refused_and_their_cure_works():
    proto, feeds = pipeline('classlabels_strings = ["a", "b", "c"]')
    with pytest.raises(qcompiler.CompileError, match=r"'label' \(LinearClassifier\): strings .* --outputs"):
        build(proto, calibration=feeds)
    assert build(proto, calibration=feeds, outputs=["maps"], no_verify=False).report["outputs"][0]["sqnr_db"] > 20


def test_a_wrongly_declared_width_is_corrected():
    regressor = f"ai.onnx.ml.LinearRegressor <coefficients = {numbers(8)}, targets = 2>"
    proto = model(f"g (float[1,4] x) => (float[1,1] y) {{ y = {regressor} (x) }}")
    data = build(proto, "onnx").data
    onnx.checker.check_model(data, full_check=True)
    assert fidelity(proto, data) > 100


def test_trees_are_refused_by_name():
    proto = model("g (float[N,4] x) => (float[N,1] y) { y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1> (x) }")
    with pytest.raises(qcompiler.CompileError, match=r"'y' \(TreeEnsembleRegressor\): decision trees"):
        build(proto)
