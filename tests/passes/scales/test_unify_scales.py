import numpy as np
import pytest

from tests.models import build, fidelity, model, samples
from tests.passes.harness import check, run_until


def test_a_group_shares_one_grid_and_a_free_op_starts_another():
    before = model(
        """g (float[4,8] a, float[4,8] b) => (float[8,8] y) {
            big = Mul(b, ten)  joined = Concat<axis=0>(a, big)  turned = Transpose(joined)  y = Add(turned, turned)
        }""",
        ten=10.0,
    )
    after = """
        t0: int8 A = Convert(b)
        t1: int8 B = Mul(t0, c)
        t2: int8 B = Convert(a)
        t3: int8 B = Concat(t2, t1)
        t4: int8 B = Transpose(t3)
        t5: int8 C = Add(t4, t4)
        y = Convert(t5)
    """
    check("unify-scales", before, after, least_db=33)


def test_a_constant_widens_its_group():
    before = model("g (float[8] x) => (float[9] y) { t = Add(x, x)  y = Concat<axis=0>(t, token) }", token=[50.0])
    graph, _ = run_until("unify-scales", before)
    assert graph.nodes[1].output.quant.bounds[1] > 49.8


def test_a_tensor_seen_only_empty_takes_its_groups_grid():
    before = model(
        "g (float[P] past, float[8] x) => (float[Q] y) { t = Add(x, x)  u = Concat<axis=0>(past, t)  y = Add(u, u) }"
    )
    graph, _ = run_until("unify-scales", before, calibration=samples(before, P=0))
    [concat] = [node for node in graph.nodes if node.op == "Concat"]
    assert concat.inputs[0].observed is None and concat.inputs[0].quant.same(concat.inputs[1].quant)


def test_integer_concats_get_no_grid():
    before = model(
        "g (int64[2] a, bool[2] b) => (int64[4] y, bool[4] z) { y = Concat<axis=0>(a, a)  z = Concat<axis=0>(b, b) }"
    )
    check("unify-scales", before, "y = Concat(a, a) \n z = Concat(b, b)")


def test_a_tensor_before_a_relu_spends_no_codes_below_zero():
    before = model("g (float[1,8] x) => (float[1,8] y) { t = MatMul(x, w)  y = Relu(t) }", w=(8, 8))
    graph, _ = run_until("unify-scales", before)
    assert graph.nodes[1].output.quant.zero_point == np.iinfo(np.int8).min


@pytest.mark.parametrize(
    "step",
    [
        "a = AveragePool<kernel_shape=[4,4]>(t)  b = Relu(t)",
        'a = Resize<mode="linear">(t, , half)  b = Relu(t)',
        "b, a = Split<axis=1, num_outputs=2>(t)",
    ],
)
def test_a_narrow_scale_that_the_source_gives_one_result_clips_nothing_else(step):
    def pair(real, name, scale):
        return f"{name}q = QuantizeLinear({real}, {scale}, zero)  {name} = DequantizeLinear({name}q, {scale}, zero)"

    nodes = f"{pair('x', 't', 'wide')}  {step}  {pair('a', 'y', 'narrow')}  {pair('b', 'z', 'wide')}"
    constants = {"wide": 0.03, "narrow": 0.004, "zero": np.int8(0), "half": [1, 1, 0.5, 0.5]}
    proto = model(f"g (float[1,2,8,8] x) => (float[] y, float[] z) {{ {nodes} }}", **constants)
    assert fidelity(proto, build(proto).data) > 22


def test_int16_holds_values_beyond_those_that_calibration_saw():
    source = model("g (float[4,32] x) => (float[4,8] y) { y = MatMul(x, w) }", w=(32, 8))
    quiet = [{"x": sample["x"] * 0.6} for sample in samples(source, 32)]
    assert fidelity(source, build(source, "tflite-int16x8", calibration=quiet).data) > 40
