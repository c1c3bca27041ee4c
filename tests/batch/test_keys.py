import shutil
from dataclasses import replace

import onnx
import pytest

from qcompiler.batch.jobs import read_jobs
from qcompiler.batch.keys import recipe_of
from tests.batch.support import project
from tests.processes import plugin

JOB = """
    [[job]]
    model = "models/a.onnx"
    calib = "photos"
    eval = "data.npz"
    for = "mediapipe"
    labels = "labels.txt"
"""


def job_key(job):
    return recipe_of(job).key


@pytest.fixture
def job(tmp_path):
    file = project(tmp_path / "here", JOB)
    model = file.parent / "models/a.onnx"
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="a.bin", size_threshold=0)
    (file.parent / "photos").mkdir()
    for name in ("labels.txt", "photos/1.png"):
        (file.parent / name).write_text("cat")
    return read_jobs(file).jobs[0]


@pytest.mark.parametrize(
    "name", ["models/a.onnx", "models/a.bin", "data.npz", "labels.txt", "photos/1.png", "photos/2.JPG"]
)
def test_every_input_counts(job, name):
    before = job_key(job)
    with (job.folder / name).open("ab") as file:
        file.write(onnx.ModelProto(doc_string="changed").SerializeToString())
    assert job_key(job) != before


@pytest.mark.parametrize("setting", [{"opt_level": 1}, {"min_sqnr": 9}, {"output": "a.cc"}])
def test_options_count(job, setting):
    assert job_key(replace(job, settings=job.settings | setting)) != job_key(job)


@pytest.mark.parametrize(
    "setting",
    [{"fail_under": 9}, {"fail_under_output": {"y": 9}}, {"fail_over_size": 1}, {"strict": True}, {"report": "r.json"}],
)
def test_gates_and_reports_do_not(job, setting):
    assert job_key(replace(job, settings=job.settings | setting)) == job_key(job)


@pytest.mark.parametrize(
    ("library", "rebuilt"),
    [("ai-edge-litert", ["tflite-int8"]), ("onnxruntime", ["tflite-int8", "onnx-qdq"]), ("rich", []), ("torch", [])],
)
def test_a_new_library_rebuilds_only_the_targets_that_use_it(job, tmp_path, monkeypatch, library, rebuilt):
    jobs = [replace(job, settings=job.settings | {"target": target}) for target in ("tflite-int8", "onnx-qdq")]
    before = list(map(recipe_of, jobs))
    info = tmp_path / f"{library.replace('-', '_')}-99.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {library}\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [job.target for job, old in zip(jobs, before) if job_key(job) != old.key] == rebuilt
    for new, old in zip(map(recipe_of, jobs[: len(rebuilt)]), before):
        assert new.changes_since(old) == [f"{library} went from {old.provenance['versions'][library]} to 99.0"]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"eval": "set/images"}, "set/labels/1.txt"),
        ({"eval": "set/data.yaml"}, "set/labels/1.txt"),
        ({}, "data.csv"),
        ({"eval_labels": "truth.csv"}, "truth.csv"),
        ({"task": "mine.py:Mine"}, "mine.py"),
        ({"task": "task_of_mine:Mine"}, "task_of_mine.py"),
    ],
)
def test_labels_and_a_tasks_code_count(job, monkeypatch, settings, name):
    (job.folder / "set/labels").mkdir(parents=True)
    (job.folder / "photos").rename(job.folder / "set/images")
    (job.folder / "set/data.yaml").write_text("train: not/downloaded\nval: images")
    monkeypatch.syspath_prepend(job.folder)
    job, recipes = replace(job, settings=job.settings | {"calib": None} | settings), []
    for text in ("1", "22"):
        (job.folder / name).write_text(text)
        recipes.append(recipe_of(job))
    assert recipes[0].key != recipes[1].key and recipes[0].provenance != recipes[1].provenance


def test_places_dates_and_clutter_do_not(job, tmp_path):
    there = shutil.copytree(job.folder, tmp_path / "there", copy_function=shutil.copy)
    (there / "photos/notes.md").write_text("mine")
    (there / "photos/report.json").write_text('{"schema": 1, "version": "0.1.0"}')
    (there / "photos").rename(there / "pictures")
    settings = job.settings | {"calib": "pictures", "output": "elsewhere/a.int8.tflite"}
    assert job_key(replace(job, folder=there, settings=settings, timeout=1)) == job_key(job)


def test_a_plugins_version_and_source_count(job, tmp_path, monkeypatch):
    def key(expression, version):
        plugin(tmp_path, expression, version)
        monkeypatch.syspath_prepend(tmp_path / "site")
        return job_key(replace(job, settings=job.settings | {"target": "custom"}))

    assert len({key("FLOAT", "1.0"), key("FLOAT", "1.0"), key("FLOAT", "1.1"), key("(FLOAT)", "1.1")}) == 3


@pytest.mark.parametrize("name", ["settings.py", "tables/scales.bin", "editable/__init__.py", "spread/part.py"])
def test_every_file_of_a_plugins_distribution_counts(job, tmp_path, monkeypatch, name):
    plugin(tmp_path, "FLOAT")
    site = tmp_path / "site"
    (site / "custom.dist-info/RECORD").write_text("settings.py,,\ntables/scales.bin,,\n")
    (site / "custom.dist-info/top_level.txt").write_text("editable\nspread\n")
    (site / name).parent.mkdir(exist_ok=True)
    (site / name).write_text("1")
    monkeypatch.syspath_prepend(site)
    custom = replace(job, settings=job.settings | {"target": "custom"})
    before = job_key(custom)
    (site / name).write_text("22")
    assert job_key(custom) != before
