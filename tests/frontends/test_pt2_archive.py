"""A .pt2 file runs nothing that it carries. Each payload would only make the folder `ran`."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import qcompiler
from qcompiler.frontends.pytorch import read_pt2

pytest.importorskip("onnxscript")
torch = pytest.importorskip("torch")
CODE = "__import__('os').mkdir('ran')"
UNQUOTED = "exec(" + "+".join(f"chr({ord(letter)})" for letter in CODE) + ")"
PROGRAM, EXAMPLES = "models/model.json", "data/sample_inputs/model.pt"


class Marker:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.offset = torch.nn.ModuleDict({"a (b)": torch.nn.Linear(4, 4)}), torch.ones(4)

    def forward(self, x):
        return self.layers["a (b)"](x) + self.offset


class Busy(torch.nn.Module):
    def forward(self, pair, *, größe, mode="tanh"):
        x = torch.nn.functional.interpolate(pair.left, scale_factor=1.5)[..., ::2].flatten(1)
        with torch.no_grad():
            y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (pair.right,)).masked_fill(größe > 0, -torch.inf)
        gelu = torch.nn.functional.gelu(x / x.shape[1] ** 0.5, approximate=mode)
        return {"it's": gelu[(gelu > 0) & (x < 9)], "y": Pair(y, torch.einsum("ab,cb->ac", x, x))}


def saved(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture(scope="module")
def ordinary():
    program = torch.export.export(Net(), (torch.zeros(2, 4),), dynamic_shapes=[{0: torch.export.Dim("n")}])
    torch.export.save(program, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        return program, {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(members, prefix="m/"):
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, content in members.items():
            archive.writestr(prefix + name, content)
    return Path("m.pt2")


def assert_refused(path):
    with pytest.raises(qcompiler.UsageError, match="could run code"):
        read_pt2(path)
    assert not Path("ran").exists()


def old_layout(ordinary):
    program, members = ordinary
    return {
        "version": "8.2",
        "serialized_exported_program.json": members[PROGRAM],
        "serialized_state_dict.pt": saved(program.state_dict),
        "serialized_constants.pt": saved(program.constants),
        "serialized_example_inputs.pt": members[EXAMPLES],
    }


@pytest.mark.parametrize("dumps", [saved, pickle.dumps])
@pytest.mark.parametrize(
    "name", [EXAMPLES, "data/weights/model.pt", "data/constants/model.pt", "data/aotinductor/m/m.so"]
)
def test_a_member_with_code_is_refused(workspace, ordinary, name, dumps):
    assert_refused(write(ordinary[1] | {name: dumps(Marker())}))


@pytest.mark.parametrize("name", ["state_dict", "constants", "example_inputs"])
def test_so_is_one_in_the_old_layout(workspace, ordinary, name):
    assert_refused(write(old_layout(ordinary) | {f"serialized_{name}.pt": saved(Marker())}, ""))


@pytest.mark.parametrize(
    ("kind", "name"), [("weights", "weight_0"), ("constants", "tensor_0"), ("constants", "opaque_obj_0")]
)
def test_a_pickled_payload_is_refused(workspace, ordinary, kind, name):
    payload = {"path_name": name, "is_param": False, "use_pickle": "obj" not in name, "tensor_meta": None}
    index = {f"data/{kind}/model_{kind}_config.json": json.dumps({"config": {"w": payload}})}
    assert_refused(write(ordinary[1] | index | {f"data/{kind}/{name}": saved(Marker())}))


def with_every(value, key, new):
    if isinstance(value, dict):
        return {k: new if k == key else with_every(item, key, new) for k, item in value.items()}
    return [with_every(item, key, new) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("key", "new"),
    [
        ("expr_str", CODE),
        ("expr_str", f"Max({CODE!r}, 1)"),
        ("expr_str", f"Symbol('s0', integer={UNQUOTED})"),
        ("expr_str", {UNQUOTED: 1}),
        ("name", f"x={UNQUOTED}"),
        ("forward_arg_names", [f"x={UNQUOTED}"]),
        ("parameter_name", f'a", {CODE}) or getattr(self, "b'),
        ("as_int", UNQUOTED),
        ("target", "torch.os.mkdir"),
        ("target", "torch.ops.aten.from_file.default"),
    ],
)
def test_code_in_the_graph_is_refused(workspace, ordinary, key, new):
    members = ordinary[1]
    assert_refused(write(members | {PROGRAM: json.dumps(with_every(json.loads(members[PROGRAM]), key, new))}))


def test_guards_other_programs_and_named_modules_are_left_out(workspace, ordinary, monkeypatch):
    Path("payload.py").write_text(CODE)
    monkeypatch.syspath_prepend(workspace)
    leaf = {"type": None, "context": None, "children_spec": []}
    key = {"__enum__": True, "fqn": "payload:Kind", "name": "A"}
    tree = {"type": "builtins.dict", "context": json.dumps([key]), "children_spec": [leaf]}
    program = with_every(json.loads(ordinary[1][PROGRAM]), "out_spec", json.dumps([1, tree])) | {"guards_code": [CODE]}
    other = {"models/other.json": ordinary[1][PROGRAM], "data/sample_inputs/other.pt": saved(Marker())}
    read_pt2(write(ordinary[1] | other | {PROGRAM: json.dumps(program)}))
    assert not Path("ran").exists()


def test_an_ordinary_file_in_the_old_layout_is_read(workspace, ordinary):
    x = np.ones((3, 4), np.float32)
    (y,) = read_pt2(write(old_layout(ordinary), "")).session().run(None, {"x": x})
    np.testing.assert_allclose(y, ordinary[0].module()(torch.tensor(x)).detach(), atol=1e-6)


def test_branches_size_arithmetic_and_the_users_containers_are_ordinary(workspace):
    torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")
    pair, mask, free = Pair(torch.randn(2, 3, 8), torch.randn(2, 5)), torch.randn(2, 5), torch.export.Dim.DYNAMIC
    shapes = {"pair": Pair({0: free, 2: free}, None), "größe": None, "mode": None}
    torch.export.save(
        torch.export.export(Busy(), (pair,), {"größe": mask, "mode": "tanh"}, dynamic_shapes=shapes), "m.pt2"
    )
    session, pair = read_pt2(Path("m.pt2")).session(), Pair(torch.randn(4, 3, 11), pair.right)
    actual = session.run(None, {port.name: x.numpy() for port, x in zip(session.get_inputs(), (*pair, mask))})
    for got, wanted in zip(actual, torch.utils._pytree.tree_leaves(Busy()(pair, größe=mask)), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
