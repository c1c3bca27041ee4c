import pytest

import qcompiler
from tests.support import build, model


def test_skipping_a_required_pass_is_not_called_a_bug():
    proto = model("g (float[1, 2, 4, 4] x) => (float[1, 2, 1, 1] y) { y = GlobalAveragePool(x) }")
    with pytest.raises(qcompiler.CompileError, match="cannot run under --disable-pass legalize"):
        build(proto, disable_pass="legalize")
