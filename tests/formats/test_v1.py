"""What version 1 of each stored format promises, held against samples that are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from qcompiler.analysis.reuse import statistics_in
from qcompiler.analysis.store import read_archive
from qcompiler.batch.cache import Cache
from qcompiler.options.config import gather_options
from tests.batch.support import build, project
from tests.command import qcompile

V1 = Path(__file__).with_name("v1")


def test_a_config_file_keeps_its_meaning():
    options = gather_options({"config": V1 / "config.toml"})
    assert (options.target, options.opt_level, options.keep_float) == ("onnx-qdq", 1, ("op:Softmax",))
    assert (options.mean, options.std, options.shape) == ((123.7, 116.3, 103.5), (58,), (("x", (1, 3, 8, 8)),))
    assert (options.calib, options.report) == (V1 / "données/photos 2", (V1 / "report.json",))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v1")
    shutil.copytree(V1 / "cache", folder / "cache")
    assert build(project(folder, (V1 / "jobs.toml").read_text()))[0] == 0
    return folder


def keys(value, path=""):
    """Every key's path, with the kind of its value. Tables keyed by a model's own names are not entered."""
    if isinstance(value, list):
        return {found for item in value for found in keys(item, path + "[]")}
    if isinstance(value, dict) and not path.endswith((".precisions", ".reasons", ".files")):
        return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}
    return set() if value is None else {(path, "number" if type(value) in (int, float) else type(value).__name__)}


@pytest.mark.parametrize(
    ("sample", "written"), [("summary.json", "summary.json"), ("report.json", "out/a.onnx-qdq.json")]
)
def test_a_job_file_builds_and_no_key_is_lost(built, sample, written):
    old, new = (json.loads(path.read_text()) for path in (V1 / sample, built / written))
    assert new["schema"] == old["schema"] == 1
    assert keys(old) - keys(new) == set()


def test_a_cache_is_still_read():
    cache = Cache(V1 / "cache")
    (job,) = cache.folder("jobs").iterdir()
    assert list(cache.find(job.stem).files) == ["a.qdq.onnx"]
    (statistics,) = cache.folder("statistics").iterdir()
    channels = statistics_in(read_archive(statistics))[0]
    assert channels.low.shape == (3,) and (channels.low < channels.mean).all() and (channels.mean < channels.high).all()


def test_a_summary_is_a_baseline_for_its_scores(built):
    """That release scored one sample of the eight, and a lucky one: hence the margin."""
    status, out, err = qcompile(f"build {built}/jobs.toml -n --baseline {V1}/summary.json --margin sqnr=10")
    assert (status, out.split()[0], "has only the SQNR of 1 job" in err) == (0, "keep", True)
    (built / "better.json").write_text((V1 / "summary.json").read_text().replace("35.47", "55.47"))
    assert "'y' fell from 55.5" in qcompile(f"build {built}/jobs.toml -n --baseline {built}/better.json").out
