"""Every form of the same samples gives the same file, and bad ones are refused by their cause."""

import pickle
from functools import cache

import numpy as np
import onnx
import pytest

import qcompiler
from qcompiler.data.samples import spread_indices
from tests.models import build, model, tflite_operators

X = np.random.default_rng(0).standard_normal((12, 3, 6, 8)).astype(np.float32)
LABELS = np.arange(12)


def convolution(batch=1):
    return model(f"g (float[{batch},3,6,8] x) => (float[{batch},4,6,8] y) {{ y = Conv(x, w) }}", w=(4, 3, 1, 1))


def compiled(data, batch=1, **options):
    return qcompiler.compile(convolution(batch), calibration=data, opt_level=1, **{"no_verify": True} | options)


@cache
def expected(batch=1):
    return compiled([{"x": x[None]} for x in X], batch).data


def saved(path, save, *arrays, **named):
    save(path, *arrays, **named)
    return path


def written(path, data):
    path.write_bytes(data)
    return path


def npz_folder(folder):
    for index, x in enumerate(X):
        np.savez(folder / f"{index}.npz", x=x[None])
    np.save(folder / "labels.npy", LABELS)
    return folder


def npy_files(folder):
    return [saved(folder / f"{index}.npy", np.save, x) for index, x in enumerate(X)]


def data_sets(folder):
    for index, x in enumerate(X):
        (folder / f"test_data_set_{index}").mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(x[None]), folder / f"test_data_set_{index}/input_0.pb")
    return folder


def one_buffer():
    buffer = np.empty_like(X[0])
    for x in X:
        buffer[:] = x
        yield buffer


class Indexed:
    """As a PyTorch Dataset is."""

    def __getitem__(self, index):
        return X[index], LABELS[index]


FORMS = {
    "npz, joined": lambda d: saved(d / "a.npz", np.savez, x=X, labels=LABELS),
    "npz, stacked": lambda d: saved(d / "a.npz", np.savez, x=X[:, None]),
    "npz, unnamed": lambda d: saved(d / "a.npz", np.savez, X),
    "npz, compressed": lambda d: saved(d / "a.npz", np.savez_compressed, x=X),
    "npz, Fortran order": lambda d: saved(d / "a.npz", np.savez, x=np.asfortranarray(X)),
    "npz, alone in a folder": lambda d: saved(d / "a.npz", np.savez, x=X).parent,
    "npy of big-endian doubles": lambda d: str(saved(d / "a.npy", np.save, X.astype(">f8"))),
    "npz folder": npz_folder,
    "npy folder": lambda d: npy_files(d)[0].parent,
    "list of files": npy_files,
    "test_data_set": data_sets,
    "array": lambda d: X,
    "dict of stacks": lambda d: {"x": X},
    "list of arrays": lambda d: list(X),
    "generator": lambda d: ({"x": x} for x in X),
    "generator with one buffer": lambda d: one_buffer(),
    "batches with labels": lambda d: ([X[i : i + 5], LABELS[i : i + 5]] for i in range(0, 12, 5)),
    "batches as dicts": lambda d: [{"x": X[i : i + 5], "label": LABELS[i : i + 5]} for i in range(0, 12, 5)],
    "indexed": lambda d: Indexed(),
}


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_file(tmp_path, form, batch):
    assert compiled(FORMS[form](tmp_path), batch).data == expected(batch)


def spoiled(value):
    data = X.copy()
    data[10, 1, 2, 3] = value
    return data


def header_alone(folder):
    with (folder / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 3, 6, 8)})
    return folder / "a.npy"


BAD = {
    "it is empty": lambda d: d,
    "no such file": lambda d: d / "absent",
    r"only notes\.txt": lambda d: written(d / "notes.txt", b"").parent,
    "holds no samples": lambda d: iter(()),
    "no key 'x'.*input": lambda d: saved(d / "a.npz", np.savez, input=X),
    r"\[12, 3, 6, 7\], but the model takes \[1, 3, 6, 8\]": lambda d: X[..., :7],
    "holds uint8, but the model takes float32": lambda d: X.astype(np.uint8),
    "sample 10: 'x' holds NaN": lambda d: saved(d / "a.npz", np.savez, x=spoiled(np.nan)),
    "item 10 .* infinity": lambda d: iter(spoiled(np.inf)),
    "holds pickled objects": lambda d: saved(d / "a.npy", np.save, np.array([{}, {}])),
    "is pickled": lambda d: written(d / "a.npz", pickle.dumps(X)),
    "holds pickled data": lambda d: written(d / "a.pkl", pickle.dumps(X)),
    "git lfs pull": lambda d: written(d / "a.npz", b"version https://git-lfs.github.com/spec/v1"),
    "is truncated": lambda d: written(d / "b.npy", saved(d / "a.npy", np.save, X).read_bytes()[:-9]),
    "too short for an array": header_alone,
    "not a zip file": lambda d: written(d / "a.npz", b""),
    "the arrays are NHWC and the model is NCHW": lambda d: X.transpose(0, 2, 3, 1),
    "item 0 .* are NHWC": lambda d: list(X.transpose(0, 2, 3, 1)),
    "is not an array": lambda d: [{"x": [[1.0], [1.0, 2.0]]}],
}


@pytest.mark.parametrize("option", ["calibration", "eval"])
@pytest.mark.parametrize("cause", BAD)
def test_bad_data_is_refused_even_if_no_pass_would_read_it(tmp_path, cause, option):
    with pytest.raises(qcompiler.UsageError, match=cause):
        qcompiler.compile(convolution(), target="onnx", no_verify=True, **{option: BAD[cause](tmp_path)})


def test_several_inputs_need_as_many_samples_each_or_one():
    proto = model("g (float[1,4] a, float[1,4] b) => (float[1,4] y) { y = Add(a, b) }")
    a, b = X.reshape(-1, 4)[:8], X.reshape(-1, 4)[8:9]
    assert build(proto, calibration={"a": a, "b": b}).data == build(proto, calibration=[(row, b) for row in a]).data
    with pytest.raises(qcompiler.UsageError, match="8 for 'a', 3 for 'b'"):
        build(proto, calibration={"a": a, "b": a[:3]})


def test_calib_samples_spreads_over_a_list_and_a_generator_alike():
    assert compiled(X, calib_samples=4).data == compiled(X[spread_indices(range(12), 12, 4)]).data
    assert compiled(iter(X), calib_samples=4).data == compiled(X, calib_samples=4).data


def input_scale(result):
    return tflite_operators(result.data)[0]["outputs"][0]["scale"][0]


def test_eval_is_scored_and_never_calibrated_on():
    result = compiled(X, eval=X * 10, no_verify=False, fail_under=-1000)
    assert input_scale(result) == pytest.approx(np.ptp(X) / 255, rel=0.2)
    assert result.report["outputs"][0]["sqnr_db"] < 10


def test_no_data_warns_with_the_stated_range():
    usual, wide = compiled(None, input_range="-1,1"), compiled(None, input_range="x=-10,10")
    assert "'x' in -1..1" in " ".join(usual.warnings) and "'x' in -10..10" in " ".join(wide.warnings)
    assert input_scale(wide) == pytest.approx(10 * input_scale(usual), rel=0.01)
    assert not any("synthetic" in warning for warning in compiled(X).warnings)


def test_input_range_cannot_go_with_data():
    with pytest.raises(qcompiler.UsageError, match="for a run with no data"):
        compiled(X, input_range=[0, 1])
