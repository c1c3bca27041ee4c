"""Config files: the options in TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qcompiler._errors import UsageError
from qcompiler._options import SPECS, option_name, parse_value

FORMAT_VERSION = 1


def read_toml(path: Path) -> dict[str, Any]:
    """The table in a config or job file, without its `version`."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}\nText needs straight quotes, and 'single' ones if it has a backslash."
        ) from None
    version = table.pop("version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has version = {version!r}; this qcompiler reads version = {FORMAT_VERSION}")
    return table


def resolve(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Checked options under their field names, with paths put under the folder."""
    settings = {}
    for key, value in table.items():
        name, parsed = option_name(key), parse_value(key, value)
        if name in SPECS and SPECS[name].is_path:
            if not isinstance(parsed, Path | tuple):
                raise UsageError(f"{key} must be a path, not {value!r}")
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
