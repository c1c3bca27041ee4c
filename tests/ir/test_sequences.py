import pytest

import qcompiler
from tests.models import build, fidelity, model, samples

SPLIT = """split (float[N, 6] x) => (float[] a, float[] b, float[] c, int64 n) {
    pairs = SplitToSequence <axis = 1> (x, two)
    rows = SplitToSequence <keepdims = 0> (x)
    uneven = SplitToSequence <axis = -1> (x, sizes)
    a = SequenceAt(pairs, last)
    b = SequenceAt(rows, last)
    part = SequenceAt(uneven, last)
    c = Softmax(part)
    n = SequenceLength(rows)
}"""
EDITED = """edited (float[2, 3] x) => (float[] y) {
    none = SequenceEmpty()
    one = SequenceInsert(none, x)
    negated = Neg(x)
    both = SequenceInsert(one, negated, last)
    three = SequenceInsert(both, negated)
    rest = SequenceErase(three, last)
    y = ConcatFromSequence <axis = -1, new_axis = 1> (rest)
}"""


@pytest.mark.parametrize("opset", [12, 21])
@pytest.mark.parametrize("text", [SPLIT, EDITED], ids=["split", "edited"])
def test_sequences_fold_away(text, opset):
    proto = model(text, opset, two=2, last=-1, sizes=[1, 5])
    assert fidelity(proto, build(proto, "tflite-fp32").data, samples(proto, 2, N=5)) > 100


def test_a_sequence_that_leaves_the_graph_is_refused():
    proto = model("leaves (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }")
    with pytest.raises(qcompiler.CompileError, match=r"'y' \(SequenceConstruct\).*sequences"):
        build(proto, "tflite-fp32")


def test_a_map_takes_sequences_tensors_and_what_its_body_captures():
    proto = model(
        """g (float[2,3] x, float[2,3] z) => (float[4,3] y) {
            s = SequenceConstruct(x, z)  u = SequenceConstruct(z, x)
            r, q = SequenceMap <body = b (float[2,3] a, float[2,3] c, float[2,3] d) => (float[2,3] e, float[2,3] f) {
                h = Sub(a, c)  k = Mul(h, d)  e = Tanh(a)  f = Add(k, x)
            }> (s, u, z)
            y = ConcatFromSequence <axis = 0> (q)
        }"""
    )
    assert fidelity(proto, build(proto, "tflite-fp32").data) > 100
