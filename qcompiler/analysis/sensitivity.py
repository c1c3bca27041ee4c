"""Annotating tensors with histograms weighted by their effect on the outputs."""

from collections.abc import Sequence
from dataclasses import replace

from qcompiler.analysis.noise import step_of
from qcompiler.analysis.survey import Questions, survey
from qcompiler.data.dataset import Dataset
from qcompiler.data.samples import Samples
from qcompiler.ir import Graph, Node, Precision, ops
from qcompiler.support.progress import Progress
from qcompiler.tasks.exam import Exam


def measure_sensitivity(
    graph: Graph,
    data: Dataset,
    samples: Samples,
    progress: Progress,
    traced: int,
    dynamic: bool = False,
    exam: Exam | None = None,
    layers: Sequence[Node] = (),
) -> None:
    """Of the samples, `traced` are also run backward. With `dynamic`, dynamically quantized layers are covered too.

    The `layers` get their covariances from the same runs.
    """
    nodes = [node for node in graph.nodes if node.precision.static or (dynamic and node.precision is Precision.DYNAMIC)]
    wanted = [t for node in nodes for t in ops.data_tensors(node) if t.is_activation and not t.pinned]
    if not (wanted or layers):
        return
    tensors = {t: (-1 if any(node.op == "Linear" for node in t.neighbours) else 1, step_of(t)) for t in wanted}
    questions = Questions(samples, traced if wanted else 0, tensors, layers)
    if exam and exam.trusted and not data.synthetic:
        questions = replace(questions, stakes=exam.stakes, stakes_digest=exam.task_digest())
    answers = survey(graph, data, questions, progress)
    for tensor, sensitivity in answers.sensitivities.items():
        tensor.sensitivity = sensitivity
    for node, covariance in answers.covariances.items():
        node.covariance = covariance
