"""The five kinds of failure that the project exists to end."""

import itertools

import numpy as np
import pytest

import qcompiler
from qcompiler.scoring.sqnr import sqnr
from tests.models import KERNELS, build, codes, fidelity, model, run, run_onnx, samples, tflite_operators

BOTH = pytest.mark.parametrize("target", ["tflite-int8", "onnx-qdq"])
INPAINTING = model(
    """g (float[1,3,12,12] image) => (float[1,3,12,12] filled) {
        c = Conv<pads=[1,1,1,1]>(image, w1)
        idle = Cast<to=11>(c)
        gain = Constant<value = double {1.5}>()
        wide = Cast<to=11>(c)  scaled = Mul(wide, gain)  loud = Cast<to=1>(scaled)
        noise = Sigmoid(loud)  faint = Mul(noise, tiny)  sum = Add(loud, faint)
        filled = Conv(sum, w2)
    }""",
    w1=(8, 3, 3, 3),
    w2=(3, 8, 1, 1),
    tiny=1e-5,
)
GATED = model(
    """g (float[1,3,8,8] x) => (float[1,2,8,8] y) {
        a = Conv(x, w1)  gate = Sigmoid(a)  b = Conv(x, w2)  both = Concat<axis=1>(gate, b)  y = Conv(both, w3)
    }""",
    w1=(4, 3, 1, 1),
    w2=(4, 3, 1, 1),
    w3=(2, 8, 1, 1),
)
DETECTOR = model(
    """g (float[1,3,8,8] x) => (float[1,6,64] y) {
        ["/model.1/Conv"] head = Conv(x, w)  flat = Reshape(head, sizes)
        ["/model.2/Split:0"] raw, logits = Split<axis=1>(flat, parts)
        moved = Add(raw, anchors)  boxes = Mul(moved, stride)  scores = Sigmoid(logits)
        y = Concat<axis=1>(boxes, scores)
    }""",
    w=(6, 3, 1, 1),
    sizes=[1, 6, 64],
    parts=[4, 2],
    anchors=np.arange(64.0),
    stride=8.0,
)


@BOTH
def test_stray_doubles_and_an_uneven_add(target):
    assert fidelity(INPAINTING, build(INPAINTING, target).data) > 28


def test_raw_pixels_go_in():
    pixels = np.random.default_rng(0).integers(0, 256, (33, 1, 12, 12, 3), np.uint8)
    feeds = [{"image": np.moveaxis((image - np.float32(128)) / 64, -1, 1)} for image in pixels]
    data = build(INPAINTING, calibration=feeds[1:], pixel_input=True, mean=128, std=64).data
    assert "DEQUANTIZE" not in codes(data)[: codes(data).index("CONV_2D")]
    assert sqnr(run_onnx(INPAINTING, feeds)[0]["filled"], run(data, [{"image": pixels[0]}])[0]["filled"]) > 28


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"weights": w, "activations": a}
            for w, a in itertools.product(("per-channel", "per-tensor"), ("asymmetric", "symmetric"))
        ),
        *({"target": f"tflite-{name}"} for name in ("uint8", "int16x8", "dynamic", "fp16")),
        {"fixed_range": "requantize"},
        {"fixed_range": "float"},
    ],
    ids=str,
)
def test_a_sigmoid_into_a_concat_runs_in_every_scheme(options):
    data = build(GATED, **options).data
    assert min(fidelity(GATED, data, kernels=kernels) for kernels in KERNELS) > 27


@BOTH
def test_concats_that_calibration_cannot_observe(target):
    source = model(
        """g (float[1,6,8] x, float[1,P,8] past, bool[1,6] keep) => (float[1,T,8] y, bool[1,12] kept) {
            new = MatMul(x, w)  all = Concat<axis=1>(past, new)
            batch = Shape<end=1>(all)  sizes = Concat<axis=0>(batch, rest)  rows = Reshape(all, sizes)
            y = MatMul(rows, w)  kept = Concat<axis=1>(keep, keep)
        }""",
        w=(8, 8),
        rest=[-1, 8],
    )
    data = build(source, target, calibration=samples(source, 32, P=0)).data
    assert fidelity(source, data, samples(source, 8, seed=2, P=3)) > 25


@BOTH
def test_a_transformer_with_a_small_class_token_and_dead_code(target):
    source = model(
        """g (float[1,8,16] patches) => (float[1,16] y) {
            total = ReduceSum(q)  count = Cast<to=7>(total)
            tokens = Concat<axis=1>(token, patches)  n = LayerNormalization(tokens, gain)
            queries = MatMul(n, q)  keys = Transpose<perm=[0,2,1]>(n)  scores = MatMul(queries, keys)
            weights = Softmax(scores)  values = MatMul(n, v)  mixed = MatMul(weights, values)
            y = Gather<axis=1>(mixed, first)
        }""",
        token=np.random.default_rng(0).standard_normal((1, 1, 16)) / 100,
        gain=np.ones(16) / 2,
        q=(16, 16),
        v=(16, 16),
        first=0,
    )
    assert fidelity(source, build(source, target).data) > 30


def scores_db(data):
    feeds = samples(DETECTOR, 4, seed=2)
    return sqnr(
        *(np.array([r["y"][:, 4:] for r in results]) for results in (run_onnx(DETECTOR, feeds), run(data, feeds)))
    )


@pytest.mark.parametrize("options", [{}, {"opt_level": 1, "keep_float": "from:/model.2/Split:0"}], ids=str)
def test_a_detectors_tail_stays_float(options):
    data = build(DETECTOR, **options).data
    types = {op["code"]: op["outputs"][0]["type"] for op in tflite_operators(data)}
    assert (types["CONV_2D"], types["CONCATENATION"]) == ("int8", "float32") and scores_db(data) > 30


def test_erased_scores_are_reported_as_ruined():
    result = build(DETECTOR, opt_level=1, no_verify=False, fail_under=-1000)
    assert scores_db(result.data) < 3 and "RUINED" in result.warnings[0] and "--keep-float from:y" in result.warnings[0]


def test_an_integer_output_that_would_erase_the_scores_names_the_cut():
    with pytest.raises(qcompiler.CompileError, match="--outputs boxes,scores"):
        build(DETECTOR, io="int8")
    assert codes(build(DETECTOR, opt_level=1, io="int8", outputs="boxes,scores").data).count("DEQUANTIZE") == 0
