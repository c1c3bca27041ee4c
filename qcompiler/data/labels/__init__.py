"""Private: the labels that come with the evaluation data, in the forms that people have them."""

from qcompiler.data.labels.finding import files_read, find_labels
from qcompiler.data.labels.kinds import Boxes, Label, LabelKind, Mask, Text

__all__ = ["Boxes", "Label", "LabelKind", "Mask", "Text", "files_read", "find_labels"]
