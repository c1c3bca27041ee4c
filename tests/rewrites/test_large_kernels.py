import numpy as np
import pytest

from qcompiler import CompileError
from qcompiler.backend import Window
from tests.models import model
from tests.passes.harness import graph_fidelity
from tests.targets import device, kernels, lowered

SMALL = {op: {"max_kernel": 3} for op in ("Conv", "MaxPool", "AveragePool")}
TARGET = device("Conv MaxPool AveragePool Add Slice", **SMALL)


def conv(kernel, attributes="", groups=1):
    text = f"g (float[1,4,12,13] x) => (float[?,?,?,?] y) {{ y = Conv <group = {groups}{attributes}> (x, w, b) }}"
    return model(text, w=(6, 4 // groups, *kernel), b=(6,))


def pool(op, attributes):
    return model(f"g (float[1,2,12,18] x) => (float[?,?,?,?] y) {{ y = {op} <{attributes}> (x) }}")


def drawn(seed):
    rng = np.random.default_rng(seed)
    kernel = [int(rng.integers(4, 9)), int(rng.integers(1, 7))]
    window = f"strides = {rng.integers(1, 4, 2).tolist()}, pads = {rng.integers(0, kernel * 2).tolist()}"
    if seed % 2:
        return pool("MaxPool", f"kernel_shape = {kernel}, ceil_mode = {seed // 2 % 2}, {window}")
    return conv(kernel, f", {window}, dilations = [1, {rng.integers(1, 3)}]", groups=int(rng.integers(1, 3)))


@pytest.mark.parametrize(
    "proto",
    [
        *map(drawn, range(24)),
        pool("AveragePool", "kernel_shape = [4, 6], strides = [2, 6]"),
        pool("AveragePool", "kernel_shape = [12, 18]"),
    ],
    ids=range(26),
)
def test_small_kernels_compute_the_same(proto):
    graph = lowered(proto, TARGET, "legalize")
    assert max(max(Window.of(node).kernel) for node in graph.nodes if node.op in SMALL) <= 3
    assert graph_fidelity(proto, graph) > 110


def test_a_padded_convolution_needs_no_slice():
    graph = lowered(conv((5, 5), ", pads = [2, 2, 2, 2]"), device("Conv Add", Conv={"max_kernel": 3}))
    assert sorted(kernels(graph)) == ["Add"] * 3 + ["Conv"] * 4


def test_a_kernel_with_no_exact_split_is_refused_by_its_size():
    with pytest.raises(CompileError, match=r"'y' \(AveragePool\): AveragePool takes kernels of at most 3, not 5x5"):
        lowered(pool("AveragePool", "kernel_shape = [5, 5]"), TARGET)
