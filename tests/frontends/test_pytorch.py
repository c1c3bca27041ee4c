import importlib.util
import json

import numpy as np
import pytest

import qcompiler
from tests.models import run, sqnr


@pytest.fixture
def torch():
    pytest.importorskip("onnxscript")
    return pytest.importorskip("torch")


@pytest.fixture
def network(torch):
    torch.manual_seed(0)
    whole = torch.nn.Sequential()
    whole.stem = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.GELU())
    whole.head = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(64, 5))
    return whole


def images(batch, seed=0):
    return np.random.default_rng(seed).standard_normal((batch, 3, 6, 6), np.float32)


def decibels(torch, network, result, x):
    (actual,) = run(result.data, [{"input": x}])[0].values()
    return sqnr(network.eval()(torch.tensor(x)).detach().numpy(), actual)


def test_a_module_with_a_selector(torch, network, tmp_path):
    result = qcompiler.compile(
        network,
        example_inputs=torch.tensor(images(1)),
        calibration=[images(1, seed) for seed in range(32)],
        keep_float=["module:head"],
        report=[tmp_path / "report.json"],
        opt_level=1,
    )
    assert network.training
    precisions = {node["op"]: node["precision"] for node in json.loads((tmp_path / "report.json").read_text())["nodes"]}
    assert (precisions["Conv"], precisions["Gemm"]) == ("int8", "float")
    assert decibels(torch, network, result, images(1, 99)) > 25


def test_a_pt2_file_keeps_its_dynamic_batch(torch, network, tmp_path):
    dynamic = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(network.eval(), (torch.tensor(images(2)),), dynamic_shapes=dynamic)
    torch.export.save(program, tmp_path / "model.pt2")
    result = qcompiler.compile(tmp_path / "model.pt2", target="tflite-fp32", no_verify=True)
    assert decibels(torch, network, result, images(5)) > 90


def test_a_module_needs_examples_that_it_takes(network):
    with pytest.raises(qcompiler.CompileError, match="needs example_inputs"):
        qcompiler.compile(network)
    with pytest.raises(qcompiler.CompileError, match="PyTorch cannot export"):
        qcompiler.compile(network, example_inputs=np.zeros(3, np.float32))


def test_a_pt2_file_that_cannot_be_read_says_why(tmp_path):
    (tmp_path / "model.pt2").write_bytes(b"not an archive")
    installed = all(map(importlib.util.find_spec, ("torch", "onnxscript")))
    with pytest.raises(qcompiler.CompileError, match="is not a program" if installed else "extra `torch`"):
        qcompiler.compile(tmp_path / "model.pt2")
