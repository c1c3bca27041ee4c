"""What a model is for, and how its answers are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

from qcompiler.data.framing import Frame
from qcompiler.data.inputs import Feeds, Input
from qcompiler.data.labels import Label, LabelKind, Text
from qcompiler.ir import Array


class Unsuitable(Exception):
    """The model's outputs are not what this task reads. The message says what it looks for."""


@dataclass(frozen=True)
class Model:
    """What a task may know of a model. Outputs have the compiled file's layout, and hold real numbers."""

    inputs: Sequence[Input]
    examples: Mapping[str, Sequence[Array]]  # each output of the source, on a few real samples
    last_ops: Mapping[str, str]  # the op that computes each output, reshaping aside
    channel_axes: Mapping[str, int]  # of the outputs that are images
    image_size: tuple[int, int] | None  # width and height, if it takes one picture
    class_names: Sequence[str]
    metadata: Mapping[str, str]

    def class_name(self, number: int) -> str:
        return self.class_names[number] if 0 <= number < len(self.class_names) else f"class {number}"


class Task:
    """A metric in points: it runs to 100, and higher is better. Only `compare` must be written."""

    name: ClassVar[str] = "custom"
    metric: ClassVar[str] = "score"
    label_kind: ClassVar[LabelKind | None] = None
    # The source beats chance by at least this share of what `expect` promises it, or the labels do not fit.
    least_delivered: ClassVar[float] = 0.1
    folds: ClassVar[int] = 64  # how many times the metric may be computed again, for its interval
    # At least this is assumed of one sample's loss, in multiples of the mean: few samples miss the rare bad ones.
    least_spread: ClassVar[float] = 2.0
    fitted_gain: ClassVar[float] = 1.0  # the loss on fresh samples over that on those which calibration saw

    def __init__(self, model: Model) -> None:
        """Raises Unsuitable."""
        self.model = model
        self.judged: Sequence[str] = list(model.examples)  # the outputs whose whole use the metric covers
        self.parts: Mapping[str, Array] = {}  # by output: a name for each element, such as "boxes"; it is broadcast
        self.is_confident = True  # its outputs are a trained model's, so that a guessed task may decide

    def is_evident(self) -> bool:
        """Whether the model is surely for this task, though nobody said so."""
        return False

    def read(self, outputs: Feeds, inputs: Feeds) -> Any:
        """One sample's answer."""
        return outputs

    def as_truth(self, answer: Any) -> Any:
        """The source's answer, to stand in for a label."""
        return answer

    def truths(self, labels: Sequence[Label], frames: Sequence[Frame]) -> Sequence[Any] | None:
        """The labels as `compare` takes them, or None if they were not meant as labels."""
        return [label.text for label in labels if isinstance(label, Text)]

    def compare(self, answer: Any, truth: Any) -> Any:
        """One sample's record, which by default is its points."""
        raise NotImplementedError

    def total(self, records: Sequence[Any]) -> float:
        return fmean(records)

    def decisions(self, truth: Any) -> float:
        """How many equal shares of the metric a sample holds, each of which could go wrong alone."""
        return 1

    def expect(self, answer: Any, source: Any) -> Any:
        """The record to expect against labels that nobody has, from the source's answer. Best if it is smooth."""
        return self.compare(answer, self.as_truth(source))

    def total_expected(self, records: Sequence[Any]) -> float:
        return self.total(records)

    def stakes(self, outputs: Feeds, inputs: Feeds) -> Feeds:
        """By output, a factor for each element's error, from the source's outputs. The accuracy passes weigh by it.

        The squares of the weighted errors should sum to about 1 where the answer is lost.
        """
        return {}

    def details(self, expected: Sequence[Any]) -> dict[str, float]:
        """Other figures of the field, by name, from the records of `expect`."""
        return {}

    def show(self, answer: Any) -> dict[str, Any]:
        """For the HTML report: `lines` of text, `boxes` or a `mask`."""
        return {}
