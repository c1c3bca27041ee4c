"""Full disks, read-only folders and signals, on the real command in a process of its own."""

import os
import resource
import shlex
import signal
import subprocess
import sys

import numpy as np
import onnx
import psutil
import pytest

import qcompiler
from qcompiler.support.files import write_files
from tests.models import model
from tests.processes import COMMAND, eventually, gone, plugin

MEMORY_CAP = 4 << 30
EARLIER = b"the earlier output"
WIDE = "g (float[1,256] x) => (float[1,256] y) { y = MatMul(x, w) }"
# Root writes anywhere, until it gives that up.
OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
HANGS = "import pathlib, time\ndef load(path):\n    pathlib.Path({flag!r}).touch()\n    time.sleep(600)\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("out", "tmp"):
        (tmp_path / name).mkdir()
    onnx.save(model(WIDE, w=(256, 256)), tmp_path / "m.onnx")
    (tmp_path / "out/m").write_bytes(EARLIER)
    return tmp_path


def start(folder, *flags, file_size=None, memory=None, env=None, launcher=()):
    def limit():
        for kind, most in ((resource.RLIMIT_FSIZE, file_size), (resource.RLIMIT_AS, memory)):
            if most:
                resource.setrlimit(kind, (most, most))
        for stop in (signal.SIGINT, signal.SIGHUP):  # which tests that run in the background inherit as ignored
            signal.signal(stop, signal.SIG_DFL)

    env = (env or os.environ) | {"TMPDIR": str(folder / "tmp"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*launcher, *COMMAND, "m.onnx", "-o", "out/m", *flags]
    return subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True, preexec_fn=limit)


def assert_intact(folder):
    assert {file.name: file.read_bytes() for file in (folder / "out").iterdir()} == {"m": EARLIER}


def test_no_room_for_the_output(folder):
    process = start(folder, "--target", "onnx", "--no-verify", file_size=100_000)
    assert process.communicate()[1] == "qcompile: error: cannot write out/m: File too large\n"
    assert process.returncode == 1
    assert_intact(folder)


@pytest.mark.parametrize("rows", [(100_000, 1), (1, 100_000)], ids=["inputs", "outputs"])
def test_no_room_for_temporary_files(folder, rows):
    text = "g (float[{}] x) => (float[{}] y) {{ s = ReduceSum(x) y = Expand(s, shape) }}".format(*rows)
    onnx.save(model(text, shape=np.array(rows[1:])), folder / "m.onnx")
    process = start(folder, "--target", "onnx", file_size=100_000)
    assert process.communicate()[1].startswith(f"qcompile: error: cannot write temporary files in {folder / 'tmp'}")
    assert process.returncode == 1
    assert not list((folder / "tmp").glob("qcompile-*"))
    assert_intact(folder)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the cap is not enforced")
def test_no_memory_left(folder):
    text = "g (float[1] x) => (float[1] y) { c = Expand(x, shape) s = Sin(c) y = ReduceMax(s) }"
    onnx.save(model(text, shape=np.array([MEMORY_CAP // 2])), folder / "m.onnx")
    process = start(folder, memory=MEMORY_CAP)
    assert process.communicate()[1].startswith("qcompile: error: out of memory")
    assert process.returncode == 1
    assert_intact(folder)


def test_a_read_only_folder_is_refused(folder):
    (folder / "out").chmod(0o555)
    if subprocess.run(shlex.join([*OBEYING_PERMISSIONS, "test", "!", "-w", "out"]), shell=True, cwd=folder).returncode:
        pytest.skip("this user writes anywhere")
    process = start(folder, launcher=OBEYING_PERMISSIONS)
    assert process.communicate()[1] == f"qcompile: error: cannot write out/m: {folder / 'out'} is read-only\n"
    assert process.returncode == 1
    assert_intact(folder)


@pytest.mark.parametrize(
    ("output", "cause"), [("out", "is a folder"), ("out/m/m", "not a folder"), ("m.onnx", "input")]
)
def test_an_impossible_output_is_refused(folder, output, cause):
    with pytest.raises(qcompiler.UsageError, match=cause):
        qcompiler.compile(folder / "m.onnx", output=folder / output)
    assert_intact(folder)


@pytest.mark.parametrize(
    ("stop", "cause"),
    [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM"), (signal.SIGHUP, "SIGHUP"), (signal.SIGKILL, None)],
)
def test_a_signal_while_verifying_leaves_no_child(folder, stop, cause):
    (folder / "hang.py").write_text(HANGS.format(flag=str(folder / "verifying")))
    env = plugin(folder, f"replace(FLOAT, runner=Runner('slow', Path({str(folder / 'hang.py')!r})))")
    process = start(folder, "--target", "custom", env=env)
    eventually((folder / "verifying").exists)
    (child,) = psutil.Process(process.pid).children()
    process.send_signal(stop)
    assert process.communicate()[1] == (f"qcompile: error: interrupted by {cause}\n" if cause else "")
    assert process.returncode == (1 if cause else -stop)
    eventually(lambda: gone(child))
    assert stop == signal.SIGKILL or not list((folder / "tmp").glob("qcompile-*"))
    assert_intact(folder)


def test_a_kill_while_writing_leaves_only_hidden_drafts(folder):
    script = """
import os, pathlib
from qcompiler.support.files import write_files
def chunks():
    yield bytes(1 << 20)
    os.kill(os.getpid(), 9)
write_files(pathlib.Path("out"), {"m.data": [b"whole"], "m": chunks()})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == -9
    for draft in (folder / "out").glob(".*.partial"):
        draft.unlink()
    assert_intact(folder)


def test_an_interrupt_while_writing_leaves_nothing(folder):
    def chunks():
        yield b"half"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_files(folder / "out", {"m.data": [b"whole"], "m": chunks()})
    assert_intact(folder)


def test_a_reader_that_leaves_early_gets_no_message():
    with subprocess.Popen([*COMMAND, "passes"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


def test_a_link_is_written_through(folder):
    (folder / "latest").symlink_to("out/m")
    write_files(folder, {"latest": [b"new"]})
    assert (folder / "latest").is_symlink() and (folder / "out/m").read_bytes() == b"new"
