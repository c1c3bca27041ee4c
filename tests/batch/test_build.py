"""Whole builds. Each job that is not cached starts a process, so a test checks several things."""

import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import qcompiler
from tests.batch.support import build, contents, project, stamps, statuses, summary
from tests.processes import COMMAND, eventually, gone, plugin

TWO_TARGETS = """
    output_dir = "out"
    [[job]]
    model = "models/*.onnx"
    target = ["tflite-int8", "onnx-qdq"]
    calib = "data.npz"
    no_verify = true
    report = "{model}.{target}.json"
"""
CUSTOM = """
    output_dir = "out"
    [defaults]
    no_verify = true
    [[job]]
    model = "models/a.onnx"
    target = ["onnx", "custom"]
"""
# While the file `hold` exists, the target writes its process's id there and waits.
HOLDS = """replace(FLOAT, emit=lambda *given: (
    Path("hold").exists() and (Path("hold").write_text(str(os.getpid())), time.sleep(600)), FLOAT.emit(*given))[1])"""


def held(folder):
    return psutil.Process(int(eventually((folder / "hold").read_text)))


def test_a_bad_model_costs_only_its_jobs_and_a_second_build_touches_nothing(tmp_path, capsys):
    file, out, cache = project(tmp_path, TWO_TARGETS), tmp_path / "out", tmp_path / ".qcompile-cache"
    (tmp_path / "models/cut\x1b<.onnx").write_bytes(b"")
    status, jobs = build(file, "-j", 2, "--junit", tmp_path / "junit.xml")
    assert (status, statuses(jobs)) == (1, ["built", "built", "failed", "failed"])
    first = contents(out)
    assert sorted(first) == ["a.int8.tflite", "a.onnx-qdq.json", "a.qdq.onnx", "a.tflite-int8.json"]
    alone = qcompiler.compile(tmp_path / "models/a.onnx", calibration=tmp_path / "data.npz", no_verify=True)
    assert first["a.int8.tflite"] == alone.data
    shown = capsys.readouterr()
    assert shown.out.endswith("4 jobs: 2 built, 2 failed\n") and "is empty" in shown.err and "\x1b" not in shown.err
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase/failure"))) == ("4", "2", 2)

    before = stamps(out, cache)
    assert statuses(build(file)[1])[:2] == ["cached", "cached"]
    assert stamps(out, cache) == before

    (out / "a.qdq.onnx").write_bytes(b"edited")
    (out / "a.tflite-int8.json").unlink()
    assert statuses(build(file)[1])[:2] == ["cached", "cached"]
    assert contents(out) == first

    (cache / "v1/files" / jobs[0]["files"]["out/a.int8.tflite"]).write_bytes(b"rotten")
    statistics = {file: file.stat().st_ino for file in (cache / "v1/statistics").iterdir()}
    assert statuses(build(file)[1])[:2] == ["built", "cached"]
    assert contents(out) == first and statistics == {file: file.stat().st_ino for file in statistics}


def test_the_bytes_are_the_same_whatever_the_folder_the_hash_seed_and_j(tmp_path):
    def start(name, seed, *flags):
        command = [*COMMAND, "build", project(tmp_path / name, TWO_TARGETS), "-j", seed, *flags]
        return subprocess.Popen(command, env=os.environ | {"PYTHONHASHSEED": seed})

    builds = [start("one", "1"), start("two é", "2", "--no-cache")]
    assert [process.wait() for process in builds] == [0, 0]
    assert contents(tmp_path / "one/out") == contents(tmp_path / "two é/out")
    assert not (tmp_path / "two é/.qcompile-cache").exists()


def test_two_builds_share_a_cache_at_once(tmp_path):
    jobs, cache = CUSTOM.replace(', "custom"', ""), tmp_path / "cache"
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda name: build(project(tmp_path / name, jobs), "--cache-dir", cache), "ab"))
    assert [status for status, _ in results] == [0, 0]
    assert contents(tmp_path / "a/out") == contents(tmp_path / "b/out")
    assert sorted(Path(name).parent.name for name in contents(cache)) == ["files", "jobs", "recipes"]


def test_a_missed_gate_keeps_the_earlier_output_and_gives_the_report(tmp_path):
    file = project(tmp_path, '[[job]]\nmodel = "models/a.onnx"\ncalib = "data.npz"\nfail_under = 99\nreport = "r.json"')
    (tmp_path / "a.int8.tflite").write_bytes(b"earlier")
    status, (job,) = build(file)
    assert status == 1 and "--fail-under 99 is not met" in job["error"] and list(job["files"]) == ["r.json"]
    assert (tmp_path / "a.int8.tflite").read_bytes() == b"earlier"


def test_a_job_past_its_time_limit_is_stopped(tmp_path):
    before = psutil.Process().children()
    status, jobs = build(project(tmp_path, '[[job]]\nmodel = "models/a.onnx"\ntimeout = 0.001'))
    assert (status, statuses(jobs), psutil.Process().children()) == (1, ["timeout"], before)


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    ("victim", "stop", "status", "ending"),
    [
        ("job", signal.SIGKILL, 1, "crashed"),
        ("build", signal.SIGTERM, 1, "interrupted"),
        ("build", signal.SIGKILL, -9, None),
    ],
)
def test_a_kill_costs_only_the_running_job(tmp_path, shared_cache, victim, stop, status, ending):
    file = project(tmp_path, CUSTOM)
    (tmp_path / "hold").touch()
    (tmp_path / "tmp").mkdir()
    command = [*COMMAND, "build", file, "-j1", "--cache-dir", shared_cache, "--summary", tmp_path / "summary.json"]
    process = subprocess.Popen(command, env=plugin(tmp_path, HOLDS) | {"TMPDIR": str(tmp_path / "tmp")})
    job = held(tmp_path)
    (job if victim == "job" else process).send_signal(stop)
    assert process.wait() == status
    eventually(lambda: gone(job))
    assert len(contents(tmp_path / "out")) == 1 and not list((tmp_path / "tmp").glob("qcompile-*"))
    assert ending is None or statuses(summary(file))[1] == ending
    file.write_text(file.read_text().replace(', "custom"', ""))
    assert statuses(build(file, "--cache-dir", shared_cache)[1]) == ["cached"]


def test_every_file_of_an_output_is_cached_and_a_terminal_gets_a_table(tmp_path):
    file = project(tmp_path, CUSTOM.replace('"onnx", ', ""))
    emit = "lambda *_: Artifact([], layout=lambda name: {name + '.data': [b'weights'], name: [b'model']})"
    env = plugin(tmp_path, f"replace(FLOAT, emit={emit})") | {"TERM": "xterm"}
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, "build", file], env=env, stdout=terminal), suppress(OSError):
        os.close(terminal)
        while text := os.read(screen, 4096):
            shown += text
    os.close(screen)
    assert b"0 of 1 done" in shown and b"1 job: 1 built" in shown
    (tmp_path / "out/a.custom.data").unlink()
    assert subprocess.check_output([*COMMAND, "build", file], env=env).startswith(b"cached  out/a.custom")
    assert contents(tmp_path / "out") == {"a.custom": b"model", "a.custom.data": b"weights"}
