import json
import textwrap
from pathlib import Path

import numpy as np
import onnx

from qcompiler.cli.main import main
from tests.command import classifier, stage
from tests.models import model, run_onnx, samples

NET = """g (float[1,3,8,8] x) => (float[1,4,8,8] y, float[1,8,8,8] z) {
    a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)  c = Conv(b, v)  d = Sigmoid(c)  y = Add(b, c)  z = Concat<axis=1>(d, y)
}"""


def project(folder, jobs, models=("a",)):
    """Models, data and a job file. Returns the job file."""
    (folder / "models").mkdir(parents=True, exist_ok=True)
    for name in models:
        onnx.save(model(NET, w=(4, 3, 3, 3), v=(4, 4, 1, 1)), folder / f"models/{name}.onnx")
    np.savez(folder / "data.npz", x=np.random.default_rng(0).standard_normal((8, 3, 8, 8)).astype(np.float32))
    (folder / "jobs.toml").write_text(textwrap.dedent(jobs), encoding="utf-8")
    return folder / "jobs.toml"


def stage_labelled(wrong):
    """A classifier with 32 samples, whose labels are its own answers but for the first few."""
    proto = stage(classifier())
    answers = [int(result["y"].argmax()) for result in run_onnx(proto, samples(proto, 32))]
    labels = [(answer + (index < wrong)) % 5 for index, answer in enumerate(answers)]
    Path("m.csv").write_text("label\n" + "".join(f"{label}\n" for label in labels))
    return proto


def build(file, *flags):
    """The exit status, and each job of the summary."""
    status = main(["build", str(file), "--summary", str(file.with_name("summary.json")), *map(str, flags)])
    return status, summary(file)


def summary(file):
    return json.loads(file.with_name("summary.json").read_text())["jobs"]


def statuses(jobs):
    return [job["status"] for job in jobs]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def stamps(*folders):
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns)
        for folder in folders
        for path in (folder, *folder.rglob("*"))
    }
