"""On a real Dask cluster of processes, on loopback."""

import subprocess
from threading import Event

import pytest

from qcompiler.batch.cluster import run_if_alike
from qcompiler.batch.jobs import read_jobs
from qcompiler.batch.keys import recipe_of
from tests.batch.support import contents, project, statuses, summary
from tests.batch.test_build import CUSTOM, HOLDS, held
from tests.processes import COMMAND, eventually, gone, plugin

distributed = pytest.importorskip("distributed")


def test_a_build_outlives_a_killed_worker_and_its_jobs_end_with_it(tmp_path, monkeypatch):
    file, env = project(tmp_path, CUSTOM.replace('"onnx", ', "")), plugin(tmp_path, HOLDS)
    monkeypatch.syspath_prepend(tmp_path / "site")  # which the workers inherit
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(
        **settings,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=tmp_path,
        env={"PYTHONPATH": env["PYTHONPATH"]},
    ) as cluster:
        command = [*COMMAND, "build", file, "--scheduler", cluster.scheduler_address]
        command += ["--summary", tmp_path / "summary.json"]

        def start():
            (tmp_path / "hold").write_text("")
            process, job = subprocess.Popen(command, env=env), held(tmp_path)
            (tmp_path / "hold").unlink()
            return process, job

        process, job = start()
        process.terminate()
        assert process.wait() == 1
        eventually(lambda: gone(job))

        process, job = start()
        job.parent().kill()
        assert process.wait() == 0
        eventually(lambda: gone(job))
    assert statuses(summary(file)) == ["built"]
    assert list(contents(tmp_path / "out")) == ["a.custom"]


def test_a_worker_with_other_inputs_or_libraries_builds_nothing(tmp_path):
    text = '[[job]]\nmodel = "models/a.onnx"\ncalib = "data.npz"'
    here, there = (read_jobs(project(tmp_path / name, text)) for name in ("here", "there"))
    (tmp_path / "here/data.npz").write_bytes(b"newer")
    asked = recipe_of(here.jobs[0])
    asked.provenance["versions"]["numpy"] = "9.0"
    outcome = run_if_alike(there.jobs[0], asked, there.cache, Event())
    assert outcome.status == "failed" and "in `calib`, numpy (" in outcome.error
    assert not (tmp_path / "there/a.int8.tflite").exists()
