from tests.models import build, model


def test_one_mask_that_overrules_a_flag_on_many_nodes_gives_one_warning():
    steps = "  ".join(f"m{i} = Add(s{i}, mask)  s{i + 1} = Softmax(m{i})" for i in range(4))
    proto = model(f"g (float[2, 3] s0) => (float[2, 3] s4) {{ {steps} }}", mask=[0, 0, -3e38])
    (warning,) = build(proto, keep_int8="*").warnings
    assert warning.startswith("--keep-int8 * does not apply to 'm0' (Add), ") and "and 5 more" in warning
