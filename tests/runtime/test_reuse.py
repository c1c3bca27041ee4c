import psutil
import pytest

from qcompiler.runtime import process
from qcompiler.runtime.reuse import keeping_processes
from tests.models import build, model

OWN_PROCESSES = True
SOURCE = model("g (float[1,8] x) => (float[1,8] y) { a = MatMul(x, w) y = Tanh(a) }", w=(8, 8))


@pytest.fixture
def started(monkeypatch):
    """The runtimes' processes so far."""
    children, start = set(), process.RuntimeProcess._start

    def watched(self, *scripts):
        children.add(child := start(self, *scripts))
        return child

    monkeypatch.setattr(process.RuntimeProcess, "_start", watched)
    return children


def test_one_process_runs_all_of_a_compiles_files_and_ends_with_it(started):
    build(SOURCE, no_verify=False, min_sqnr=60)
    assert len(started) == 1 and not any(psutil.pid_exists(child.pid) for child in started)


def test_a_process_that_was_killed_as_it_waited_is_replaced(started):
    with keeping_processes():
        first = build(SOURCE, no_verify=False).report["outputs"]
        (child,) = started
        child.kill()
        child.wait()
        assert build(SOURCE, no_verify=False).report["outputs"] == first and len(started) == 2
