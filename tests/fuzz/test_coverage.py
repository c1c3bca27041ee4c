from contextlib import suppress
from importlib.metadata import entry_points

import pytest

from tests.docs.operator_table import PAGE
from tests.fuzz.recipes import RECIPES
from tests.fuzz.sketch import Rejected, Sketch
from tests.fuzz.trials import ONLY_ON_DEVICE, TARGETS

_REASONS = {
    "ONNX Runtime defines it, but has no kernel to give the expected outputs": "QLinearReduceMean",
    "it is the compiler's own, made from MatMul and Gemm": "Linear",
    "it is newer than any opset that ONNX Runtime runs, so no source gives the expected outputs": (
        "CausalConvWithState Expm1 GeGLU GroupedMatMul LinearAttention Log1p LogCumSumExp Pack SwiGLU Unpack"
    ),
    "it is of ai.onnx.ml, and becomes ops that have recipes as the model is read": (
        "ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer LabelEncoder LinearClassifier LinearRegressor "
        "Normalizer OneHotEncoder SVMClassifier SVMRegressor Scaler ZipMap"
    ),
    "it takes strings, or only settings, and passes through to ONNX files unchanged": (
        "MelWeightMatrix RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"
    ),
}
WITHOUT_RECIPE = {op for names in _REASONS.values() for op in names.split()}


def _supported():
    table, _, others = PAGE.read_text().partition("## ONNX\n")[2].partition("## ONNX Runtime")
    rows = [line.strip("| ").split(" | ") for line in table.strip().splitlines()[2:]]
    listed = {line.removeprefix("- ") for line in others.splitlines() if line.startswith("- ")}
    return listed | {op for op, *cells in rows if set(cells) != {"-"}}


def _ops(nodes):
    inner = [op for node in nodes for attribute in node.attribute for op in _ops(attribute.g.node)]
    return [*(node.op_type for node in nodes), *inner]


def test_every_supported_op_has_a_recipe_or_a_reason():
    assert _supported() - {op.rpartition(".")[2] for _, op, _ in RECIPES} == WITHOUT_RECIPE


def test_every_recipe_can_make_its_op():
    def makes(function, op, seed):
        s = Sketch(seed)
        with suppress(Rejected):
            function(s, op)
        return op.rpartition(".")[2] in _ops(s.nodes)

    assert [op for function, op, _ in RECIPES if not any(makes(function, op, seed) for seed in range(200))] == []


def test_every_target_is_drawn():
    pytest.importorskip("tflite_micro")
    points = entry_points(group="qcompiler.backends")
    assert {point.name for point in points if point.value.startswith("qcompiler.")} == {*TARGETS, *ONLY_ON_DEVICE}
