"""The samples of a compile: those that the passes fit to, and those held out to score the file."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qcompiler._errors import UsageError
from qcompiler._options import Options
from qcompiler.calibration import synthetic
from qcompiler.calibration.ports import Feeds, Port
from qcompiler.calibration.reading import DEFAULT_MOST, read_samples
from qcompiler.calibration.samples import Samples

_MOST_HELD_OUT = 8


@dataclass(frozen=True)
class Dataset:
    """`fit` is for the passes. `verdict` scores the finished file, and no pass sees it unless `seen` says so."""

    fit: Samples
    verdict: Samples
    assumption: str = ""  # the ranges that synthetic `fit` samples were drawn from
    real_verdict: bool = True
    seen: bool = False
    ports: Sequence[Port] = ()
    adapt: Callable[[Feeds], Feeds] = dict  # from what the source takes to what the graph does

    @property
    def synthetic(self) -> bool:
        return bool(self.assumption)

    def feeds(self, samples: Samples) -> Iterator[Feeds]:
        return map(self.adapt, samples)

    def example(self) -> Feeds:
        """A sample with no empty input, if one of the first few is."""
        first = list(itertools.islice(self.feeds(self.fit), 4))
        return next((feeds for feeds in first if all(value.size for value in feeds.values())), first[0])


def load_dataset(ports: Sequence[Port], options: Options, scratch: Path, calibrates: bool) -> Dataset:
    scored = None if options.eval is None else read_samples(options.eval, ports, options, scratch, None)
    if options.calib is None:
        ranges = synthetic.assumed_ranges(ports, options)
        count = options.calib_samples or 16
        drawn = Samples(tuple(partial(synthetic.draw, ports, ranges, seed) for seed in range(count + 2)))
        assumption = ", ".join(f"'{n}' in {low.min():.4g}..{high.max():.4g}" for n, (low, high) in ranges.items())
        verdict, fit = drawn.split(2)
        return Dataset(fit, scored or verdict, assumption or "no inputs", real_verdict=scored is not None)
    if options.input_range:
        raise UsageError("--input-range is for a run with no data, so it cannot go with --calib")
    samples = read_samples(options.calib, ports, options, scratch, options.calib_samples or DEFAULT_MOST)
    dataset = Dataset(samples, scored or samples.spread(2 * _MOST_HELD_OUT))
    if scored or not calibrates:
        return dataset
    if len(samples) < 4:
        return replace(dataset, seen=True)
    verdict, fit = samples.split(min(max(len(samples) // 8, 1), _MOST_HELD_OUT))
    return Dataset(fit, verdict)
