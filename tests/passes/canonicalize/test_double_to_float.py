import numpy as np
import onnx

from tests.models import build, model, run
from tests.passes.harness import check, run_until


def test_a_detour_through_double_leaves_no_cast():
    before = model("""g (float[4] x) => (float[4] y) {
        half = Constant<value = double {0.5}>()
        wide = Cast<to=11>(x)
        scaled = Mul(wide, half)
        y = Cast<to=1>(scaled)
    }""")
    graph = check("double-to-float", before, "t0 = Mul(x, c) \n y = Identity(t0)")
    assert {tensor.dtype for tensor in graph.values()} == {np.dtype(np.float32)}


def test_casts_to_integers_stay():
    before = model("g (float[4] x) => (int32[4] y) { wide = Cast<to=11>(x)  y = Cast<to=6>(wide) }")
    check("double-to-float", before, "y = Cast(x)")


def test_bodies_and_attributes_are_narrowed():
    before = model("""g (double[2] x, bool flag) => (double[2] y) {
        y = If(flag) <
            then_branch = a () => (double[2] t) { s = Shape(x)  t = ConstantOfShape<value = double[1] {2}>(s) },
            else_branch = b () => (double[2] e) { e = Neg(x) }>
    }""")
    graph, _ = run_until("double-to-float", before)
    assert not any(tensor.dtype == np.float64 for scope in graph.graphs() for tensor in scope.values())


def test_a_double_too_large_for_float_stays_finite():
    before = model("g (double[2] x) => (double[2] y) { y = Mul(x, lowest) }")
    before.graph.initializer.append(onnx.numpy_helper.from_array(np.array(np.finfo(np.float64).min), "lowest"))
    [result] = run(build(before, "tflite-fp32").data, [{"x": np.float32([0, 1])}])
    assert result["y"].tolist() == [0, np.finfo(np.float32).min]
