"""The names of a model's classes."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path

from qcompiler.data.labels.kinds import read_text
from qcompiler.support.errors import UsageError


def read_names(path: Path) -> list[str]:
    """One a line, or a tokenizer's vocab.json."""
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            numbers = json.loads(text)
            return sorted(numbers, key=lambda name: int(numbers[name]))
        except (ValueError, TypeError):
            raise UsageError(f"--labels: {path} must give each name its number, as a vocab.json does") from None
    if not text.strip():
        raise UsageError(f"--labels: {path} is empty")
    return [line.strip() for line in text.rstrip().split("\n")]


def class_names(labels: Path | None, metadata: Mapping[str, str]) -> list[str]:
    """From --labels, or as Ultralytics and PaddleOCR leave them in the model. Empty if nothing names them."""
    if labels:
        return read_names(labels)
    if "character" in metadata:
        return metadata["character"].splitlines()
    try:
        names = ast.literal_eval(metadata.get("names", "[]"))
        return [str(names[number]) for number in range(len(names))]
    except (ValueError, SyntaxError, TypeError, LookupError):  # another tool's use of that key
        return []
