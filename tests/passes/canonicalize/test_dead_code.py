from tests.models import model
from tests.passes.harness import check


def test_unused_branch_is_dropped():
    before = model("g (float[4] x) => (float[4] y) { y = Relu(x)  unused = Neg(x)  more = Exp(unused) }")
    check("dead-code", before, "y = Relu(x)")


def test_dead_code_that_reads_weights_is_dropped():
    before = model("g (float[4] x) => (float[4] y) { y = Mul(x, w)  s = ReduceSum(w)  n = Cast<to=7>(s) }", w=(4,))
    check("dead-code", before, "y = Mul(x, c)")


def test_a_capture_counts_as_a_use_only_while_the_body_needs_it():
    before = model("""g (float[4] x, bool flag) => (float[4] y) {
        kept = Relu(x)
        dropped = Neg(x)
        y = If(flag) <
            then_branch = a () => (float[4] t) { t = Exp(kept)  idle = Abs(dropped) },
            else_branch = b () => (float[4] e) { e = Tanh(x) }>
    }""")
    check("dead-code", before, "t0 = Relu(x) \n y = If(flag, t0, x)")
