import numpy as np
import pytest

from tests.operators import Const, bools, case, ints, reals

X = reals(3, 4, 5)
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]

MOVEMENT = [
    case("Reshape", X, [0, -1]),
    case("Reshape", X, np.array([0, 2, -1])),
    case("Flatten", X, axis=2),
    case("Unsqueeze", X, [0, -1]),
    case("Expand", reals(3, 1), [2, 1, 4]),
    case("Expand", reals(3, 1), np.array([2, 1, 4])),
    case("Expand", bools(3, 1), [3, 2]),
    case("Tile", X, [2, 1, 2]),
    case("Tile", ints(2, 2), np.array([2, 3])),
    case("ConstantOfShape", Const(np.array([2, 3]))),
    case("Shape", X, start=1),
    case("Shape", X, end=-1),
    case("Size", X),
    case("Split", X, axis=1, num_outputs=2, outputs=2),
    case("Split", X, axis=2, num_outputs=3, outputs=3),
    case("Split", X, [1, 4], axis=-1, outputs=2),
    case("Split", ints(6), np.array([2, 4]), outputs=2),
    case("Slice", X, [1, -1], [9, -99], [0, 2], [1, -2]),
    case("Slice", X, np.array([-3, 1]), np.array([2**63 - 1, 2]), [2, 0]),
    case("Slice", X, np.array([4]), np.array([-(2**63)]), [-1], np.array([-2])),
    case("Slice", reals(2, 3, 2, 3, 2, 3), [1, 1], [3, 2], [1, 4]),
    case("Transpose", reals(2, 3, 2, 3, 2, 3, 2), perm=[6, 4, 2, 0, 5, 3, 1]),
    case("Concat", *[reals(2, 1, 2, 3, 2, 1, 2)] * 2, axis=3),
]
GATHERS = [
    case("Gather", X, [[-1, 0], [2, -4]], axis=1),
    case("Gather", X, -1, axis=-1),
    case("Gather", X, ints(2, 2, low=-3, high=2)),
    case("Gather", bools(4), ints(low=-4, high=3)),
    case("GatherElements", X, ints(2, 6, 5, low=-4, high=3), axis=1),
    case("GatherND", X, ints(2, 2, low=-3, high=2)),
    case("GatherND", X, ints(3, 2, 1, low=-4, high=3), batch_dims=1),
    case("GatherND", X, ints(3, 4, 1, low=-5, high=4), batch_dims=2),
    case("NonZero", ints(3, 4, low=0, high=1)),
    case("Compress", X, np.array([False, True, True]), axis=1),
    case("Compress", X, bools(20)),
    case("ReverseSequence", X, np.array([1, 3, 2, 3])),
    case("ReverseSequence", X, np.array([1, 4, 2]), batch_axis=0, time_axis=1),
]
SCATTERS = [
    *(
        case("ScatterElements", X, ints(2, 6, 5, low=-4, high=3), reals(2, 6, 5), axis=1, reduction=reduction)
        for reduction in ("none", "add", "mul", "max", "min")
    ),
    *(
        case("ScatterND", X, np.array([[0, -1], [2, 1], [0, 3]]), reals(3, 5), reduction=reduction)
        for reduction in ("add", "mul", "max", "min")
    ),
    case("ScatterND", X, np.array([[-1], [0]]), reals(2, 4, 5)),
    case("ScatterND", bools(3, 2), [[2], [0]], bools(2, 2)),
    case("ScatterElements", reals(4), np.array([1, 1, -1]), reals(3), reduction="mean", opset=29),
    case("TensorScatter", X, reals(3, 2, 5), np.array([0, 2, 1])),
    case("TensorScatter", X, reals(3, 2, 5), np.array([3, 2, 7]), mode="circular"),
]
GENERATORS = [
    case("Range", np.array(2), np.array(11), np.array(3)),
    case("Range", np.array(10, np.int32), np.int32(3), np.int32(-3)),
    case("Range", np.array(0.5, np.float32), 2.0, 0.4),
    case("Trilu", X, np.array(1)),
    case("Trilu", bools(4, 4), upper=0),
    case("EyeLike", reals(3, 4), k=1, dtype=6),
    case("OneHot", ints(2, 3, low=-6, high=6), 5, [-1.0, 2.0], axis=1),
    case("OneHot", ints(3, low=0, high=3), np.array(4), [0, 1]),
]
ALONG_AXES = [
    *(case(f"Reduce{name}", reals(3, 4, 5, low=0.1), [0, -1], keepdims=0) for name in REDUCTIONS),
    *(case(f"Reduce{name}", ints(3, 4, dtype=np.int32), [1]) for name in ("L1", "Max", "Mean", "Prod", "Sum")),
    case("ReduceSum", X, noop_with_empty_axes=1),
    case("ReduceMax", bools(3, 2), [1]),
    case("ReduceMean", reals(2, 3, 2, 1, 2, 3, 2), [1, 4]),
    case("ArgMax", X, axis=1),
    case("ArgMin", ints(4, 9, low=0, high=2), axis=-1, select_last_index=1, keepdims=0),
    case("Hardmax", X, axis=1),
    case("TopK", X, [2], outputs=2),
    case("TopK", ints(9, 3, low=0, high=3), np.array([4]), axis=0, largest=0, outputs=2),
    case("CumSum", X, 1, exclusive=1, reverse=1),
    case("CumSum", ints(5), np.array(-1)),
    case("Unique", ints(3, 4, low=0, high=5), outputs=4),
    case("Unique", ints(9, 2, low=0, high=1), axis=0, sorted=0, outputs=4),
]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("node", MOVEMENT + GATHERS + SCATTERS + GENERATORS + ALONG_AXES)
def test_tflite_computes_it(node, dynamic):
    node.check(dynamic=dynamic)


@pytest.mark.parametrize(
    "node",
    [case("CumProd", X, np.array(-1)), case("CumProd", X, 1, exclusive=1, reverse=1), case("Det", reals(2, 4, 4))],
)
def test_ops_that_are_unrolled_along_an_axis(node):
    node.check()


def test_a_resize_of_named_axes_keeps_its_region():
    attrs = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "axes": [3, 2]}
    case("Resize", reals(1, 1, 4, 4), [0.6, 0.4, 0.8, 0.6], None, [3, 3], **attrs).values[0].check()


@pytest.mark.parametrize(
    "node",
    [
        case("Concat", reals(2, 0), reals(2, 3), axis=1),
        case("ReduceSum", reals(2, 0), [1]),
        case("Pad", ints(3), [-4, 2], -1),
        case("MatMul", reals(2, 0), reals(0, 3)),
        case("ScatterND", X, ints(0, 2), reals(0, 5)),
    ],
)
def test_empty_operands(node):
    node.check()
