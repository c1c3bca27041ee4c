"""Config files: the options in TOML."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qcompiler.options.table import (
    FILE_KEYS,
    KEYWORDS,
    SPECS,
    Options,
    by_option_name,
    parse_options,
    parse_value,
    with_plugin_options_apart,
)
from qcompiler.support.errors import UsageError

FORMAT_VERSION = 1


def read_toml(path: Path) -> dict[str, Any]:
    """The table in a config or job file, without its `version`."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: name a TOML file, saved with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    version = table.pop("version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise UsageError(f"{path} has version = {version!r}; this qcompiler reads version = {FORMAT_VERSION}")
    return table


def resolve(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Checked options under their field names, with paths put under the folder."""
    settings = {}
    for name, value in by_option_name(table, FILE_KEYS).items():
        parsed = parse_value(name, value)
        if isinstance(parsed, Path) or (name in SPECS and SPECS[name].is_path):
            if not isinstance(parsed, Path | tuple):
                raise UsageError(f"{name} must be a path, not {value!r}")
            value = folder / parsed if isinstance(parsed, Path) else [folder / item for item in parsed]
        settings[name] = value
    return with_plugin_options_apart(settings)


def read_config(path: Path, start: Path = Path()) -> dict[str, Any]:
    """`path`, and so the paths that are returned, are relative to `start`."""
    table = read_toml(start / path)
    try:
        return resolve(table, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def gather_options(given: Mapping[str, Any], keys: Mapping[str, str] = KEYWORDS) -> Options:
    """The options, over those in the file under the key `config`."""
    explicit = by_option_name({key: value for key, value in given.items() if key != "config"}, keys)
    explicit = with_plugin_options_apart(explicit)
    config = Path(given["config"]) if given.get("config") else None
    return replace(parse_options((read_config(config) if config else {}) | explicit), config=config)
