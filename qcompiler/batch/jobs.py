"""Job files: from models, targets and options to a list of compiles with distinct outputs."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from qcompiler.batch.cache import Cache
from qcompiler.batch.destinations import checked_jobs, without_own_outputs
from qcompiler.batch.job import Job
from qcompiler.driver.destinations import Use, check_default_output
from qcompiler.options import values
from qcompiler.options.config import read_config, read_toml, resolve
from qcompiler.options.table import SPECS, Options
from qcompiler.support.errors import CompileError, UsageError, nearest
from qcompiler.target.registry import load_target

DEFAULT_TIMEOUT = 3600.0
_FILE_KEYS = ("version", "output_dir", "cache_dir", "share_cache", "defaults", "job")


@dataclass(frozen=True)
class JobFile:
    jobs: Sequence[Job]
    cache: Cache


def read_jobs(path: Path, cache_dir: Path | None = None, records: Sequence[Use] = ()) -> JobFile:
    """Every mistake that can be seen without compiling is refused here, before any job starts.

    `cache_dir` takes the place of the file's own. `records` are what the command writes about the whole build.
    """
    table, folder = read_toml(path), path.absolute().parent
    try:
        for key in table:
            if key not in _FILE_KEYS:
                advice = "Put it under [defaults]." if key in (*SPECS, "timeout") else nearest(key, _FILE_KEYS)
                raise UsageError(f"unknown key '{key}' at the top. {advice}")
        defaults, entries = table.get("defaults", {}), table.get("job")
        if not isinstance(defaults, dict):
            raise UsageError("defaults must be one table, headed [defaults]")
        if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise UsageError("there is no job: head each with [[job]], in double brackets")
        output_dir = _parsed(table, "output_dir", values.path, ".")
        jobs: list[tuple[Job, bool]] = []
        for number, entry in enumerate(entries, 1):
            try:
                jobs += _expand(_checked(defaults, folder) | _checked(entry, folder), folder, output_dir)
            except UsageError as error:
                raise UsageError(f"job {number}: {error}") from None
        root = folder / _parsed(table, "cache_dir", values.path, ".qcompile-cache")
        cache = Cache((cache_dir or root).absolute(), _parsed(table, "share_cache", values.switch, False))
        configs = [folder / values.path(each["config"]) for each in (defaults, *entries) if "config" in each]
        checked = checked_jobs(without_own_outputs(jobs, cache), [path.absolute(), *configs], records, cache)
        for job in checked:
            if not job.names_output:
                check_default_output(folder / job.output, job.target)
        return JobFile(checked, cache)
    except UsageError as error:
        raise UsageError(f"{path}: " + str(error).replace(f"{folder}{os.sep}", "")) from None


def _parsed(table: Mapping[str, Any], key: str, parse: Any, default: Any = None) -> Any:
    try:
        return parse(table.get(key, default))
    except ValueError as error:
        raise UsageError(f"{key}: {error}") from None


def _checked(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A job's or the defaults' keys, over those of the config file that it names."""
    own = {key: table[key] for key in ("model", "target", "timeout") if key in table}
    options = resolve({key: value for key, value in table.items() if key not in (*own, "config")}, Path())
    config = _parsed(table, "config", values.path) if "config" in table else None
    return (read_config(config, folder) if config else {}) | options | own


def _expand(table: dict[str, Any], folder: Path, output_dir: Path) -> Iterator[tuple[Job, bool]]:
    """A job for each model and target, and whether a glob found its model."""
    patterns = _parsed(table, "model", values.many(values.path), [])
    targets = _parsed(table, "target", values.words, Options.target)
    timeout = _parsed(table, "timeout", values.seconds, DEFAULT_TIMEOUT)
    if not patterns or not targets:
        raise UsageError('it needs a model and a target, such as model = "models/*.onnx"')
    shared = {key: value for key, value in table.items() if key not in ("model", "timeout")}
    for pattern in patterns:
        for model in _matches(pattern, folder):
            for target in targets:
                settings = {"output": Path(model.stem + _suffix(target))} | shared | {"target": target}
                for key in (key for key in settings if key in SPECS and SPECS[key].is_path):
                    base = output_dir if key in ("output", "report") else Path()
                    settings[key] = _filled(settings[key], base, model.stem, target)
                job = Job(folder, model, settings, timeout, "output" in shared)
                if len({path.name for path in job.written}) < len(job.written):
                    raise UsageError("its output and reports need different file names")
                yield job, model != pattern


def _matches(pattern: Path, folder: Path) -> list[Path]:
    """A missing file fails its own job, but a glob that matches nothing has no job to fail."""
    if (folder / pattern).exists() or glob.escape(str(pattern)) == str(pattern):
        return [pattern]
    found = sorted(map(Path, glob.glob(str(pattern), root_dir=folder, recursive=True)))  # noqa: PTH207 (may be absolute)
    if not (files := [path for path in found if not (folder / path).is_dir()]):
        advice = " Write / between folders." if "\\" in str(pattern) else ""
        raise UsageError(f"no file in {folder} matches '{pattern}'.{advice}")
    return files


@cache
def _suffix(target: str) -> str:
    try:
        return load_target(target).suffix
    except UsageError:
        raise
    except CompileError:  # a broken plugin fails its own jobs
        return f".{target}"


def _filled(paths: Path | list[Path], base: Path, model: str, target: str) -> Any:
    if isinstance(paths, list):
        return [_filled(path, base, model, target) for path in paths]
    return str(base / str(paths).replace("{target}", target).replace("{model}", model))
