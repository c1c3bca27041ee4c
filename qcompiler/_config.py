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


def resolve(table: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """Checked options under their field names, with paths made relative to the file's folder."""
    settings = {}
    for key, value in table.items():
        try:
            name, parsed = option_name(key), parse_value(key, value)
        except UsageError as error:
            raise UsageError(f"{file}: {error}") from None
        if name in SPECS and SPECS[name].is_path:
            if not isinstance(parsed, Path | tuple):
                raise UsageError(f"{file}: {key} must be a path, not {value!r}")
            value = file.parent / parsed if isinstance(parsed, Path) else [file.parent / item for item in parsed]
        settings[name] = value
    return settings


def read_config(path: Path) -> dict[str, Any]:
    return resolve(read_toml(path), path)
