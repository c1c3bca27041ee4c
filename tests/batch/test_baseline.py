"""Builds that are judged by an earlier one. Only the fixture and the first two tests compile."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from qcompiler.batch.figures import Figures
from qcompiler.batch.regressions import Margins, regressions
from tests.batch.support import NET, contents, project, stage_labelled, stamps, statuses
from tests.command import qcompile
from tests.models import model

JOBS = """
    output_dir = "out"
    [defaults]
    target = "onnx-qdq"
    opt_level = 1
    calib = "data.npz"
    eval = "{model}.npz"
    [[job]]
    model = "models/*.onnx"
    report = ["{model}.json", "{model}.html"]
"""
BASELINE = "build jobs.toml --baseline last.json --summary new.json"


@pytest.fixture(scope="module")
def last_week(tmp_path_factory):
    folder = tmp_path_factory.mktemp("last week")
    project(folder, JOBS, "abc")
    for name in "abc":
        shutil.copy(folder / "data.npz", folder / f"{name}.npz")
    assert qcompile(f"build '{folder}/jobs.toml' -j1 --summary '{folder}/last.json'").status == 0
    return folder


@pytest.fixture(autouse=True)
def this_week(request, workspace):
    if "last_week" in request.fixturenames:
        shutil.copytree(request.getfixturevalue("last_week"), workspace, dirs_exist_ok=True)


def read(name):
    return json.loads(Path(name).read_text())


def edit(change):
    summary = read("last.json")
    change(summary["jobs"][0])
    Path("last.json").write_text(json.dumps(summary))


def add(line):
    Path("jobs.toml").write_text(Path("jobs.toml").read_text() + line + "\n")


def test_a_file_that_grew_and_a_score_that_fell_fail_their_jobs(last_week):
    onnx.save(model(NET.replace("pads=[1,1,1,1]", "pads=[3,3,3,3]"), w=(4, 3, 7, 7), v=(4, 4, 1, 1)), "models/a.onnx")
    np.savez("b.npz", x=1.5 * np.load("data.npz")["x"])  # beyond the calibrated range
    assert qcompile("build jobs.toml -n").out.splitlines() == [
        "compile out/a.qdq.onnx: the model changed",
        "compile out/b.qdq.onnx: `eval` changed",
        "keep    out/c.qdq.onnx",
        "3 jobs: 2 to compile, 1 to keep",
    ]
    status, _, err = qcompile(f"{BASELINE} --margin sqnr=3 --markdown new.md")
    assert status == 1 and "models/c.onnx" not in err
    assert "failed  models/a.onnx for onnx-qdq: worse than the baseline: the file grew by" in err
    assert "failed  models/b.onnx for onnx-qdq: worse than the baseline: 'y' fell from" in err
    assert "Since then, the model changed." in err and "Since then, `eval` changed." in err
    assert Path("out/a.qdq.onnx").read_bytes() == (last_week / "out/a.qdq.onnx").read_bytes()
    grown, report = read("new.json")["jobs"][0], read("out/a.json")
    assert grown["size_bytes"] == report["size_bytes"] > grown["baseline"]["size_bytes"]
    assert (grown["ops"]["Conv"], grown["precisions"], list(grown["sqnr_db"])) == (2, report["precisions"], ["y", "z"])
    assert (report["file"]["written"], report["file"]["refusal"]) == (False, grown["error"])
    assert (report["file"]["sha256"], report["provenance"]) == (grown["sha256"], grown["provenance"])
    assert "| `out/a.qdq.onnx` | **regressed** |" in Path("new.md").read_text()

    assert qcompile("build jobs.toml --baseline new.json --summary new.json").status == 1  # no second try passes
    assert qcompile(f"{BASELINE} --margin size=100%,sqnr=99,fallbacks=100").status == 0
    assert statuses(read("new.json")["jobs"]) == ["cached"] * 3
    assert read("out/a.json")["file"] == report["file"] | {"written": True, "refusal": None}
    assert read("new.json")["jobs"][0]["files"]["out/a.qdq.onnx"] == grown["sha256"]


def test_the_tasks_figure_is_shown_and_judged_first():
    Path("jobs.toml").write_text('[[job]]\nmodel = "m.onnx"\ntarget = "onnx"\neval = "m.npz"\ntask = "classify"')
    stage_labelled(wrong=8)
    assert "(top-1 75.00 of the source's 75.00, " in qcompile("build jobs.toml --summary last.json").out
    edit(lambda job: job.update(task=job["task"] | {"file": 80.0}, size_bytes=100))
    assert qcompile(f"{BASELINE} --markdown new.md").status == 1
    first, second = read("new.json")["jobs"][0]["regressions"]
    assert first.startswith("top-1 fell from 80.00 to 75.00") and second.startswith("the file grew")
    assert "**regressed** | `top-1 75.00 of the source's 75.00` (-5.00) |" in Path("new.md").read_text()
    stage_labelled(wrong=9)
    assert "`eval` changed" in qcompile("build jobs.toml -n").out


def test_a_job_has_its_own_margin_and_the_flag_wins(last_week):
    edit(lambda job: job.update(size_bytes=job["size_bytes"] * 100 // 104))
    assert qcompile(BASELINE).status == 1
    add("margin = { size = 5 }")
    assert (qcompile(BASELINE).status, qcompile(f"{BASELINE} --margin size=3").status) == (0, 1)


def test_scores_of_the_first_release_are_compared_as_it_measured_them(last_week):
    def as_released(job):
        del job["size_bytes"]
        job["sqnr_db"] = {"y": 37.06, "z": 37.06}  # what it gave for this job; today's measure gives 33.8 and 23.3

    edit(as_released)
    assert qcompile(f"{BASELINE} --margin sqnr=2").status == 0


def test_a_job_is_found_after_its_output_moved_and_a_new_one_is_named(last_week):
    edit(lambda job: job.update(output="old\\a.onnx", model="models\\a.onnx", sqnr_db={"y": 70}))
    assert "'y' fell from 70.0" in qcompile(BASELINE).err
    edit(lambda job: job.update(model="other.onnx"))
    status, _, err = qcompile(BASELINE)
    assert (status, err) == (0, "warning: the baseline has no accepted file to judge these by: out/a.qdq.onnx\n")


def test_a_changed_gate_is_judged_without_a_compile(last_week):
    kept = stamps(Path(".qcompile-cache"))
    add("fail_under_output = { z = 99 }\nfail_over_size = 0.001")
    assert "fail    out/a.qdq.onnx: --fail-under-output 99 is not met" in qcompile("build jobs.toml --dry-run").out
    assert qcompile("build jobs.toml --summary new.json").status == 1
    job = read("new.json")["jobs"][0]
    assert (job["reasons"], job["size_bytes"]) == ([], Path("out/a.qdq.onnx").stat().st_size)
    assert "'z' reaches" in job["error"] and "'y'" not in job["error"] and "--fail-over-size 0.001" in job["error"]
    assert read("out/a.json")["options"]["fail_over_size"] == 0.001
    assert stamps(Path(".qcompile-cache")) == kept


def test_a_dry_run_gives_each_reason_and_writes_nothing(last_week):
    Path("out/a.html").unlink()
    Path("models/b.onnx").rename("models/d.onnx")
    Path("b.npz").rename("d.npz")
    Path("c.npz").unlink()
    before = contents(Path())
    write, fail, new, _ = qcompile("build jobs.toml -n --summary new.json").out.splitlines()
    assert write.startswith("write   out/a.qdq.onnx") and "out/a.html" in write
    assert fail.startswith("fail    out/c.qdq.onnx: cannot read") and new.endswith("it is new to this cache")
    assert contents(Path()) == before
    Path(".qcompile-cache/v1/files", read("last.json")["jobs"][0]["sha256"]).unlink()
    assert "lost or damaged" in qcompile("build jobs.toml -n a").out
    add("opt_level = 2")
    assert qcompile("build jobs.toml -n a").out.startswith("compile out/a.qdq.onnx: `opt_level` went from 1 to 2\n")


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"size_bytes": "big"}, "", "job 1 of last.json is damaged: 'size_bytes' is 'big'"),
        ({"sqnr_db": {"y": float("nan")}}, "", "'y' is nan"),
        ({"fallbacks": {"count": 1}}, "", "it lacks 'share'"),
        ({}, "--baseline out/a.json", "is an input"),
        ({}, "--baseline a.npz", "is not JSON"),
        ({}, "--baseline none.json", "cannot read none.json"),
        ({}, "--margin sise=1", "Nearest: size"),
        ({}, "--margin size=-1", "zero or more"),
        ({}, "--markdown last.json", "last.json is an input"),
        ({}, "--summary last.json a", "last.json is an input"),
    ],
)
def test_a_mistake_is_refused(last_week, change, flags, cause):
    edit(lambda job: job.update(change))
    status, _, err = qcompile(f"{BASELINE} {flags}")
    assert status == 2 and cause in err


def test_a_baseline_of_other_jobs_is_refused(last_week):
    add('target = "onnx"')
    assert "has none of this build's jobs" in qcompile(BASELINE).err


TOP1 = {"name": "classify", "metric": "top-1", "labelled": True, "source": 80.0, "file": 79.0, "drop": 1.0}
GUESSED = TOP1 | {"labelled": False, "source": None, "file": None}
NPU = {"device": "the NPU", "count": 1, "share": 0.01}


@pytest.mark.parametrize(
    ("key", "old", "new", "said"),
    [
        ("task", TOP1, TOP1 | {"file": 78.5}, None),
        ("task", TOP1, TOP1 | {"file": 70.0, "source": 71.0}, "top-1 fell from 79.00 to 70.00"),
        ("task", GUESSED, GUESSED | {"drop": 2.0}, "grew from 1.00 to 2.00"),
        ("task", GUESSED, TOP1, None),
        ("task", TOP1, GUESSED, "no longer measured against labels"),
        ("task", TOP1, None, "no longer measured"),
        ("sqnr_db", {"y": 140}, {"y": 125}, None),
        ("sqnr_db", {"y": 140}, {"y": 60}, "'y' fell"),
        ("sqnr_db", {"y": 30}, {}, "now has no score"),
        ("size_bytes", 1000, 1010, None),
        ("size_bytes", 1000, 1011, "grew by 1.1%"),
        ("fallbacks", NPU, NPU | {"share": 0.02}, None),
        ("fallbacks", NPU, NPU | {"count": 2, "share": 0.02}, "from 1.0% to 2.0% of ops off the NPU"),
    ],
)
def test_what_counts_as_worse(key, old, new, said):
    found = regressions(replace(Figures(), **{key: old}), replace(Figures(), **{key: new}), Margins())
    assert [said in each for each in found] == [True] if said else found == []
