import pytest

import qcompiler
from tests.support import build, model


def test_skipping_a_required_pass_is_not_called_a_bug():
    proto = model("g (float[1, 4] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=(4, 2))
    with pytest.raises(qcompiler.CompileError, match="cannot run under --disable-pass round-weights"):
        build(proto, disable_pass="round-weights")
