from tests.models import model
from tests.passes.harness import run_until


def test_the_scaling_of_a_channels_last_image_moves_next_to_its_convolution():
    source = model(
        "g (float[1,8,8,3] x) => (float[1,4,8,8] y) { t = Transpose<perm=[0,3,1,2]>(x)  y = Conv(t, w) }",
        w=(4, 3, 1, 1),
    )
    graph, _ = run_until(
        "expose-pixel-scaling", source, pixel_input=True, mean=[120, 110, 100], std=[60, 50, 40], calibration=None
    )
    assert [node.op for node in graph.nodes][-4:] == ["Transpose", "Sub", "Mul", "Conv"]
