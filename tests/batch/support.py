import json
import textwrap

import numpy as np
import onnx

from qcompiler.cli.main import main
from tests.models import model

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
