import pytest

from tests.models import model
from tests.rewrites.decompositions.agreement import agrees


@pytest.mark.parametrize(
    "call",
    [
        "InstanceNormalization(x, s, b)",
        "GroupNormalization<num_groups=2>(x, s, b)",
        "LayerNormalization(x, s, b)",
        "RMSNormalization(x, s)",
        "MeanVarianceNormalization(x)",
        "LpNormalization<p=1, axis=1>(x)",
        "LpNormalization(x)",
    ],
)
def test_normalizations(call):
    agrees(model(f"g (float[N,6,3,6] x) => (float[] y) {{ y = {call} }}", 23, s=(6,), b=(6,)))
