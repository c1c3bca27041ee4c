from pathlib import Path

import pytest

from tests.fuzz.shrinker import shrink
from tests.fuzz.trials import TARGETS, Trial, generate
from tests.fuzz.worker import Worker

CORPUS = sorted(Path(__file__).with_name("corpus").glob("*.json"))


@pytest.fixture(scope="module")
def worker():
    with Worker() as started:
        yield started


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_compiles_right_or_is_refused(worker, seed):
    outcome = worker.judge(generate(seed))
    assert outcome.status != "failed", outcome


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_a_graph_that_once_failed(worker, path):
    trial = Trial.from_json(path.read_text())
    if trial.options["target"] not in TARGETS:
        pytest.skip("TFLite Micro is not installed")
    outcome = worker.judge(trial)
    assert outcome.status == ("refused" if path.stem.startswith("refused") else "passed"), outcome


def test_the_shrinker_keeps_only_what_fails():
    def has_convolution(trial):
        return any(node.op_type == "Conv" for node in trial.model.graph.node)

    large = next(t for t in map(generate, range(99)) if has_convolution(t) and len(t.model.graph.node) > 4)
    small = Trial.from_json(shrink(large, has_convolution).to_json())
    assert [node.op_type for node in small.model.graph.node] == ["Conv"]
    assert small.options.keys() == {"target", "opt_level"}
