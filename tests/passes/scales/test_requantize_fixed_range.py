from tests.models import lines, model
from tests.passes.harness import check, run_until, to_text

WIDE = model("g (float[64] x) => (float[128] y) { s = Sigmoid(x)  y = Concat<axis=0>(s, x) }")
NARROW = model("g (float[64] x) => (float[128] y) { s = Sigmoid(x)  p = Mul(s, s)  y = Concat<axis=0>(s, p) }")


def test_a_sigmoid_is_requantized_on_its_way_into_a_wider_concat():
    after = """
        t0: int8 = Convert(x)
        t1: int8 = Sigmoid(t0)
        t2: int8 = Convert(t1)
        t3: int8 = Concat(t2, t0)
        y = Convert(t3)
    """
    check("requantize-fixed-range", WIDE, after)


def test_nothing_is_added_where_the_fixed_grid_holds_the_whole_group():
    after = """
        t0: int8 = Convert(x)
        t1: int8 = Sigmoid(t0)
        t2: int8 = Mul(t1, t1)
        t3: int8 = Concat(t1, t2)
        y = Convert(t3)
    """
    check("requantize-fixed-range", NARROW, after)


def test_asked_to_requantize_it_does_so_for_the_group_alone():
    graph, _ = run_until("requantize-fixed-range", NARROW, fixed_range="requantize")
    assert to_text(graph)[2:5] == lines("t2: int8 = Convert(t1) \n t3: int8 = Mul(t1, t1) \n t4: int8 = Concat(t2, t3)")


def test_unify_warns_of_what_it_clips():
    graph, context = run_until("unify-scales", WIDE, fixed_range="unify")
    assert [node.op for node in graph.nodes] == ["Convert", "Sigmoid", "Concat", "Convert"]
    assert "clips" in context.warnings[0]


def test_float_leaves_the_group_in_float():
    graph, _ = run_until("unify-scales", WIDE, fixed_range="float")
    assert [node.precision for node in graph.nodes if node.op == "Concat"] == ["float"]


def test_a_sigmoid_joins_a_tanh_on_the_wider_grid():
    both = model("g (float[64] x) => (float[128] y) { s = Sigmoid(x)  t = Tanh(x)  y = Concat<axis=0>(s, t) }")
    after = """
        t0: int8 A = Convert(x)
        t1: int8 B = Sigmoid(t0)
        t2: int8 C = Convert(t1)
        t3: int8 C = Tanh(t0)
        t4: int8 C = Concat(t2, t3)
        y = Convert(t4)
    """
    check("unify-scales", both, after, least_db=35)
