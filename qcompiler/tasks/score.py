"""A task's figure for a file, and what it means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qcompiler.data.inputs import Feeds
from qcompiler.support.text import counted

TOLERATED_DROP = 1.0  # points, unless --max-drop says otherwise
ROUNDING = 0.005
_RUINED_SHARE, _SURELY_LOST_SHARE = 0.25, 0.05  # of the source's figure
_RUINED_POINTS = 5.0
_MOST_DOUBT, _AGAINST_LABELS = 1.5, 2.0  # times the bar; an estimate needs more to overrule labels that pass


@dataclass(frozen=True)
class WorstSample:
    name: str
    inputs: Feeds  # as the source takes them
    source: Mapping[str, Any]  # as `Task.show` gives them
    file: Mapping[str, Any]


@dataclass(frozen=True)
class Drop:
    """In points."""

    estimate: float  # from the source's own probabilities
    promised: float  # the figure that those give the source itself
    luck: float = 1.0  # how many times larger the estimate may be on other samples
    source: float | None = None  # with labels
    file: float | None = None
    interval: tuple[float, float] = (0.0, 0.0)  # of `points`, at 95%
    mislabelled: bool = False  # the source does little better than chance, and then a ruined file loses nothing

    @property
    def points(self) -> float:
        return self.estimate if self.source is None or self.file is None else self.source - self.file

    @property
    def goes_by_labels(self) -> bool:
        """Labels on which answers that have changed wholesale lose little are not believed either."""
        blind = self.estimate >= _RUINED_SHARE * self.promised and self.interval[1] < self.estimate / 2
        return self.source is not None and not self.mislabelled and not blind

    @property
    def assured(self) -> float:
        """What a promise is held to."""
        return self._at_most(self.estimate)

    @property
    def cautious(self) -> float:
        """What a search aims by. It would otherwise settle on the plan that was luckiest on its samples."""
        return self._at_most(self.estimate * self.luck)

    def _at_most(self, estimate: float) -> float:
        """A few labels may be lucky, so an estimate counts as far as they leave room for it."""
        if not self.goes_by_labels:
            return estimate
        return max(self.points, min(estimate, self.interval[1]))

    @property
    def shown(self) -> float:
        """What a complaint rests on. A few labels may be unlucky too."""
        if not self.goes_by_labels:
            return self.estimate
        return min(max(self.estimate, self.interval[0]), self.interval[1])


@dataclass(frozen=True)
class TaskScore:
    name: str
    metric: str
    guessed: bool
    decides: bool  # it rests on enough to take the place of decibels
    judged: Sequence[str]  # the outputs for which it does
    tolerated: float
    samples: int
    seen: int  # of those, by calibration or by a search
    agreement: float
    drop: Drop
    to_settle: tuple[int, bool] | None = None  # how many samples would, and whether they need labels
    details: Mapping[str, float] = field(default_factory=dict)
    part_shares: Mapping[str, float] = field(default_factory=dict)  # of the loss, the largest first
    worst: Sequence[WorstSample] = ()

    @property
    def labelled(self) -> bool:
        return self.drop.source is not None

    @property
    def doubts_labels(self) -> bool:
        return self.labelled and not self.drop.goes_by_labels

    @property
    def within_promise(self) -> bool:
        return self.drop.assured <= self.tolerated + ROUNDING

    @property
    def poor(self) -> bool:
        """Just over the bar may be the luck of the samples, which is worth neither a warning nor a slower file."""
        doubt = _AGAINST_LABELS if self._labels_pass else min(self.drop.luck, _MOST_DOUBT)
        return self.decides and self.drop.shown > self.tolerated * doubt + ROUNDING

    @property
    def _labels_pass(self) -> bool:
        return self.drop.goes_by_labels and self.drop.points <= self.tolerated

    @property
    def ruined(self) -> bool:
        drop = self.drop
        whole = drop.source if drop.source is not None and drop.goes_by_labels else drop.promised
        sure = self.doubts_labels or drop.interval[0] > _SURELY_LOST_SHARE * whole
        return self.poor and drop.shown >= max(_RUINED_SHARE * whole, _RUINED_POINTS) and sure

    @property
    def state(self) -> str:
        return "ruined" if self.ruined else "poor" if self.poor else "good" if self.decides else "unsure"

    def describe_loss(self) -> str:
        if self.doubts_labels:
            return f"about {self.drop.estimate:.1f} points of {self.metric}, by the estimate"
        low, high = self.drop.interval
        about = "" if self.labelled else "about "
        loss = f"{about}{self.drop.points:z.1f} points of {self.metric} (95% interval {low:z.1f} to {high:z.1f})"
        if self._labels_pass and (self.poor or not self.within_promise):
            return f"{loss}, but about {self.drop.estimate:.1f} by the estimate"
        part, share = next(iter(self.part_shares.items()), ("", 0))
        return f"{loss}, {share:.0%} of them in the {part}" if part and self.drop.shown > self.tolerated / 2 else loss

    def describe(self) -> str:
        figures = f"{self.drop.source:.1f} in the source, {self.drop.file:.1f} in the file: " if self.labelled else ""
        return f"{self.name}{' (recognised)' * self.guessed}: {figures}loses {self.describe_loss()}"

    def describe_basis(self) -> str:
        seen = "" if not self.seen else ", already seen" if self.seen == self.samples else f", {self.seen} already seen"
        samples = counted(self.samples, "labelled sample" if self.labelled else "sample")
        details = "".join(f", {name} {value:.4g}" for name, value in self.details.items())
        how = "measured" if self.labelled else "estimated without labels"
        return f"{how} on {samples}{seen}; agreement with the source {self.agreement:.1f}{details}"

    def describe_doubt(self) -> str | None:
        if self.to_settle is None:
            return None
        count, labelled = self.to_settle
        samples = f"{count} labelled samples" if labelled else f"{count} samples"
        return f"about {samples} in --eval would settle whether it loses over {self.tolerated:g}"

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "metric": self.metric,
            "labelled": self.labelled,
            "samples": self.samples,
            "agreement": self.agreement,
            "source": self.drop.source,
            "file": self.drop.file,
            "drop": self.drop.points,
            "interval": list(self.drop.interval),
            "estimate": self.drop.estimate,
            "state": self.state,
            "recognised": self.guessed,
            "samples_seen": self.seen,
            "samples_to_settle": self.to_settle and self.to_settle[0],
            "details": dict(self.details),
            "part_shares": dict(self.part_shares),
            "worst_samples": [sample.name for sample in self.worst],
        }
