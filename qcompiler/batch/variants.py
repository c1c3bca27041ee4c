"""Keys of a job whose value is a list of choices, each of which makes a job."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qcompiler.options.config import resolve
from qcompiler.options.table import FILE_KEYS, SPECS
from qcompiler.support.errors import UsageError

_PLAIN_WORD = re.compile(r"[\w.+-]{1,40}")


def variants(table: Mapping[str, Any], whole: Sequence[str]) -> list[tuple[dict[str, Any], dict[str, str]]]:
    """A table for each mix of choices, with a word for each choice by its key. Keys in `whole` offer none."""
    offered = {key: value for key, value in table.items() if key not in whole and _offers_choices(key, value)}
    axes = [[(key, *pair) for pair in zip(choices, _words(key, choices))] for key, choices in offered.items()]
    return [
        ({**table, **{key: choice for key, choice, _ in mix}}, {key: word for key, _, word in mix})
        for mix in itertools.product(*axes)
    ]


def _offers_choices(key: str, value: Any) -> bool:
    """A list that the option itself takes, as `mean` and `keep_float` do, is one value."""
    if not isinstance(value, list) or not value:
        return False
    if key == "config" or any(isinstance(item, dict) for item in value):
        return True
    try:
        resolve({key: value}, Path())
    except UsageError:
        repeats = (spec := SPECS.get(FILE_KEYS.get(key, ""))) and spec.repeats
        return not repeats or any(isinstance(item, list) for item in value)
    return False


def _words(key: str, choices: Sequence[Any]) -> list[str]:
    """Fit for a file's name: the values themselves, if they are plain and differ, and otherwise their positions."""
    if twice := [choice for index, choice in enumerate(choices) if choice in choices[:index]]:
        raise UsageError(f"{key} lists {twice[0]!r} twice")
    is_path = key == "config" or bool((spec := SPECS.get(FILE_KEYS.get(key, ""))) and spec.is_path)
    words = [Path(choice).stem if is_path and isinstance(choice, str) else as_word(choice) for choice in choices]
    plain = all(map(_PLAIN_WORD.fullmatch, words)) and len(set(map(str.casefold, words))) == len(words)
    return words if plain else [str(position) for position in range(1, len(words) + 1)]


def as_word(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
