from pathlib import Path

import pytest

from tests.fuzz.trials import Trial, generate
from tests.fuzz.worker import Worker

pytest.importorskip("onnxruntime_qnn")
CORPUS = sorted((Path(__file__).with_name("corpus") / "htp").glob("*.json"))


@pytest.fixture(scope="module")
def worker():
    with Worker(on_device=True) as started:
        yield started


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_is_right_on_htp_or_is_refused(worker, seed):
    outcome = worker.judge(generate(seed, targets=["onnx-qdq-qnn"], static=True))
    assert outcome.status != "failed", outcome


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_a_graph_that_htp_once_got_wrong(worker, path):
    outcome = worker.judge(Trial.from_json(path.read_text()))
    assert outcome.status == "passed", outcome
