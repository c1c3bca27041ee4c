import numpy as np
import pytest

from tests.models import build, fidelity, model
from tests.passes.harness import run_until

SHIFTED = model(
    "g (float[1,8,16,16] x) => (float[1,8,16,16] y) { t = Add(x, shift)  y = Conv<pads=[1,1,1,1]>(t, w) }",
    shift=np.linspace(-0.5, 1, 8).reshape(8, 1, 1),
    w=(8, 8, 3, 3),
)


@pytest.mark.parametrize("options", [{}, {"activations": "symmetric"}, {"target": "onnx-qdq"}])
def test_a_shift_before_a_layer_moves_whole_codes(options):
    graph, _ = run_until("match-steps", SHIFTED, **options)
    [add] = [node for node in graph.nodes if node.op == "Add"]
    assert len({tensor.quant.step for tensor in add.tensors}) == 1


def test_it_pays_on_the_real_kernels():
    plain, matched = (build(SHIFTED, opt_level=1, disable_pass=off).data for off in (["match-steps"], []))
    assert fidelity(SHIFTED, matched) > fidelity(SHIFTED, plain) + 0.5


def test_a_tensor_with_another_reader_keeps_its_finer_grid():
    source = model(
        """g (float[1,8,16,16] x) => (float[1,8,16,16] y, float[1,8,16,16] z) {
            t = Add(x, shift)  y = Conv<pads=[1,1,1,1]>(t, w)  z = Conv<pads=[1,1,1,1]>(x, w)
        }""",
        shift=np.linspace(-20, 20, 8).reshape(8, 1, 1),
        w=(8, 8, 3, 3),
    )
    [add] = [node for node in run_until("match-steps", source)[0].nodes if node.op == "Add"]
    assert add.inputs[0].quant.step < add.output.quant.step / 4
