"""One compile of a build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qcompiler.batch.figures import Figures
from qcompiler.batch.regressions import Margins
from qcompiler.driver.destinations import Use
from qcompiler.options.table import Options, parse_options


@dataclass(frozen=True)
class Standard:
    """The last file of a job that a build accepted."""

    figures: Figures
    provenance: Mapping[str, Any] | None


@dataclass(frozen=True)
class Job:
    """One compile. Paths are as the job file has them, relative to `folder`, so that no output depends on it."""

    folder: Path
    model: Path
    settings: Mapping[str, Any]  # options as JSON can hold them, always with a target and an output
    timeout: float
    names_output: bool  # rather than take the default
    name: str  # which the other jobs of its [[job]] table may share; only the output is its own
    variant: Mapping[str, str]  # for each key that was a list of choices, a word for this job's
    margins: Margins
    baseline: Standard | None = None
    spared: Sequence[Use] = field(default=(), repr=False)  # every path that the build is known to read or write

    @property
    def options(self) -> Options:
        return parse_options(self.settings)

    @property
    def target(self) -> str:
        return str(self.settings["target"])

    @property
    def output(self) -> Path:
        return Path(self.settings["output"])

    @property
    def written(self) -> list[Path]:
        """The output, then the reports."""
        return [self.output, *self.options.report]

    @property
    def label(self) -> str:
        details = [self.name] * (self.name != self.model.stem) + [" ".join(pair) for pair in self.variant.items()]
        return f"{self.model} for {self.target}" + (f" ({', '.join(details)})" if details else "")
