"""Config files: the options in TOML."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qcompiler._errors import UsageError
from qcompiler._options import SPECS, by_option_name, parse_value

FORMAT_VERSION = 1
_SLIPS = {
    "^```": "Remove the Markdown fence.",
    "[\xa0\u200b\ufeff]": "It has a no-break or invisible space: type the line again.",
    "[\u2018\u2019\u201c\u201d]": "Text needs straight quotes.",
    r"\\": "Write / between folders, or put text with a backslash in 'single' quotes.",
}
_USUAL_ADVICE = 'Write each key once, as key = "text", key = 1.5, key = true or key = ["a", "b"].'


def read_toml(path: Path) -> dict[str, Any]:
    """The table in a config or job file, without its `version`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: name a TOML file, saved with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_the_line(text, str(error))}") from None
    version = table.pop("version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(f"{path} has version = {version!r}; this qcompiler reads version = {FORMAT_VERSION}")
    return table


def _the_line(text: str, message: str) -> str:
    """The line that a TOML error is on, and what is most likely wrong with it."""
    number = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    advice = next((advice for sign, advice in _SLIPS.items() if re.search(sign, line)), _USUAL_ADVICE)
    return f"\n    {line[:200]}\n{advice}"


def resolve(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Checked options under their field names, with paths put under the folder."""
    settings = {}
    for name, value in by_option_name(table).items():
        parsed = parse_value(name, value)
        if name in SPECS and SPECS[name].is_path:
            if not isinstance(parsed, Path | tuple):
                raise UsageError(f"{name} must be a path, not {value!r}")
            value = folder / parsed if isinstance(parsed, Path) else [folder / item for item in parsed]
        settings[name] = value
    return settings


def read_config(path: Path, start: Path = Path()) -> dict[str, Any]:
    """`path`, and so the paths that are returned, are relative to `start`."""
    table = read_toml(start / path)
    try:
        return resolve(table, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
