"""One compile of a build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qcompiler.driver.destinations import Use
from qcompiler.options.table import Options, parse_options


@dataclass(frozen=True)
class Job:
    """One compile. Paths are as the job file has them, relative to `folder`, so that no output depends on it."""

    folder: Path
    model: Path
    settings: Mapping[str, Any]  # options as JSON can hold them, always with a target and an output
    timeout: float
    names_output: bool  # rather than take the default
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
        return f"{self.model} for {self.target}"
