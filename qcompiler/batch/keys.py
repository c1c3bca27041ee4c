"""Cache keys: digests of everything that a job's files are known to depend on before it runs."""

import importlib.metadata
import importlib.util
import json
import re
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from qcompiler.batch.job import Job
from qcompiler.report.libraries import plugins_of
from qcompiler.report.page import is_page
from qcompiler.report.provenance import DATA_OPTIONS, ROLES, files_by_role, provenance_json
from qcompiler.report.toolchain import compiler_digest, compiler_folders, json_digest, locations, source_digests
from qcompiler.support.digests import file_digest
from qcompiler.validation.gates import GATES

_CALLED = {"source": "the model", "external_data": "the model's external data", "task": "the task's code"}


@dataclass(frozen=True)
class Recipe:
    """A job's inputs, tools and options, as one machine sees them."""

    provenance: Mapping[str, Any]
    code: Mapping[str, str]  # digests, by what a message calls each
    options: Mapping[str, Any]
    extensions: Mapping[str, str]  # of the inputs, by which they are read

    @property
    def key(self) -> str:
        return json_digest(asdict(self))

    def changes_since(self, last: "Recipe") -> list[str]:
        options = [
            f"`{name}` went from {json.dumps(last.options.get(name))} to {json.dumps(self.options.get(name))}"
            for name in _differing(last.options, self.options)
            if name in last.options and name in self.options  # the others came or went with a release
        ]
        code = [f"{name} changed" for name in _differing(last.code, self.code)]
        renamed = _differing(last.extensions, self.extensions)
        return [*changes_of_provenance(last.provenance, self.provenance), *code, *options] or [
            f"{_called(role)} has another extension" for role in renamed
        ]

    def differences(self, other: "Recipe") -> list[str]:
        """From another machine's. A library that one side lacks is not one: it is of an extra, or of one platform."""
        found = [_called(role) for role in ROLES if self.provenance[role] != other.provenance.get(role)]
        ours, theirs = self.provenance["versions"], other.provenance["versions"]
        both = (name for name in _differing(ours, theirs) if name in ours and name in theirs)
        return [*found, *_differing(self.code, other.code), *(f"{n} ({theirs[n]}, not {ours[n]})" for n in both)]


def recipe_of(job: Job) -> Recipe:
    """Raises CompileError or OSError if an input cannot be read."""
    options, files = job.options, files_by_role(job.model, job.options, job.folder)
    provenance = provenance_json({role: each.digest() for role, each in files.items()}, job.model, options)
    code = {"qcompiler's source": compiler_digest()}
    code |= {f"the plugin for '{entry.name}'": _plugin(entry) for entry in plugins_of(options)}
    unkeyed = unkeyed_options(job)
    keyed = {name: value for name, value in options.as_json().items() if name not in unkeyed}
    keyed["set_input"] = job.settings.get("set_input")  # as_json only names a table
    keyed["an HTML report"] = any(map(is_page, options.report))  # for which fixes are tried
    keyed["output"] = job.output.name
    extensions = {role: each.named.suffix for role, each in files.items() if each.named.is_file()}
    return Recipe(provenance, code, json.loads(json.dumps(keyed, default=str)), extensions)


def unkeyed_options(job: Job) -> dict[str, Any]:
    """Those that change no compile, as its reports quote them. The key has the inputs by their contents."""
    options = job.options
    quoted = options.as_json()
    return {name: quoted[name] for name in (*GATES, *DATA_OPTIONS)} | {"report": [path.name for path in options.report]}


def changes_of_provenance(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    before, after = ({**each["versions"], "the platform": each.get("platform")} for each in (old, new))
    return [
        *(f"{_called(role)} changed" for role in ROLES if old.get(role) != new.get(role)),
        *(f"{n} went from {before.get(n) or 'none'} to {after.get(n) or 'none'}" for n in _differing(before, after)),
    ]


def _called(role: str) -> str:
    return _CALLED.get(role, f"`{role}`")


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    return [name for name in {**first, **second} if first.get(name) != second.get(name)]


def toolchain_paths(distributions: Iterable[str]) -> list[Path]:
    """Where the code of these libraries is, with qcompiler's and Python's own."""
    libraries = {
        Path(file.locate()).parent
        for name in set(distributions) - {"qcompiler"}
        for file in importlib.metadata.files(name) or ()
        if len(file.parts) == 2 and file.name == "__init__.py"
    }
    standard = Path(sysconfig.get_path("stdlib")).iterdir()
    return [*compiler_folders(), *libraries, *(path for path in standard if not path.name.endswith("-packages"))]


def _plugin(entry: importlib.metadata.EntryPoint) -> str:
    """Every file that was installed with it, and its packages as they are now, which is all an editable install has."""
    packages, installed = {entry.module.partition(".")[0]}, {}
    if entry.dist:
        packages.update((entry.dist.read_text("top_level.txt") or "").split())
        # The rest of a RECORD says where it was installed, which differs from one machine to the next.
        files = (
            (file for file in entry.dist.files or () if not _is_installers(file))
            if entry.dist.read_text("RECORD")
            else ()
        )
        installed = {str(file): file_digest(path) for file in files if (path := Path(file.locate())).is_file()}
    return json_digest(
        [entry.value, installed, [source_digests(path) for name in sorted(packages) for path in locations(name)]]
    )


def _is_installers(file: importlib.metadata.PackagePath) -> bool:
    script = file.parts[0] == ".." and file.parent.name in ("bin", "Scripts")
    return script or file.suffix in (".pyc", ".pth") or bool(re.search(r"\.dist-info$|^__editable__", file.parts[0]))
