import ast

import numpy as np

from qcompiler.scoring.remembered import Remembered


def test_outputs_come_back_as_they_were_without_the_parser_that_threads_upset(tmp_path, monkeypatch):
    outputs = {
        "turned": np.arange(6, dtype=np.float16).reshape(2, 3).T,
        "scalar": np.array(7),
        "empty": np.zeros((0, 4), np.float32),
        "flags": np.array([True, False]),
    }
    (remembered := Remembered(tmp_path)).put("sample", outputs)
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        found = remembered.get("sample")
    for name, value in outputs.items():
        np.testing.assert_array_equal(found[name], value, strict=True)
