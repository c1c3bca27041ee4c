"""qcompile bench FILE"""

from __future__ import annotations

import statistics
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from qcompiler.cli.parsing import Parser, checked, options_of
from qcompiler.cli.terminal import say, titled
from qcompiler.options import values
from qcompiler.support.errors import listing
from qcompiler.support.text import counted

if TYPE_CHECKING:
    from qcompiler.tools.timing import Timing

_PROFILE_ROWS = 10


def make_parser() -> Parser:
    parser = Parser("bench")
    parser.add_argument("file", metavar="FILE", type=Path, help="an ONNX or TFLite file, from any tool")
    parser.add_argument("--threads", metavar="N", type=checked(values.integer(1)), default=1, help="default: 1")
    parser.add_argument(
        "--runs",
        metavar="N",
        type=checked(values.integer(1)),
        help="default: as many as fit in a second, and at least 5",
    )
    parser.add_options(["shape", "dim"])
    return parser


def run(given: Namespace) -> int:
    options = options_of(given)

    from qcompiler.tools.formats import open_model
    from qcompiler.tools.timing import made_up_feeds, time_file

    file = open_model(given.file)
    feeds = made_up_feeds(file.contents.inputs, options)
    timing = time_file(file, feeds, given.threads, given.runs)
    times = timing.milliseconds
    rows = [
        *(("input", f"{name}: {value.dtype} {list(value.shape)}") for name, value in feeds.items()),
        ("latency", f"{statistics.median(times):.3f} ms, the median of {len(times)} runs; least {min(times):.3f} ms"),
        *_placement(timing, given.verbose),
        *_profile(timing, given.verbose),
    ]
    say(titled(f"{file.path} on {file.runner.name}, {counted(given.threads, 'thread')}", rows))
    return 0


def _placement(timing: Timing, verbose: bool) -> Iterator[tuple[str, str]]:
    count = len(timing.slow)
    if timing.partitions is None:
        label = "float"
        yield "fused", f"{count} of {len(timing.profile)} ops stay float"
    else:
        label = "outside"
        yield "delegate", f"{counted(timing.partitions, 'partition')}, {counted(count, 'op')} outside"
    for op, total in Counter(op for op, _ in timing.slow).most_common():
        names = (f"'{name}'" for kind, name in timing.slow if kind == op)
        yield label, f"{total} {op}: {listing(names, total if verbose else 3)}"


def _profile(timing: Timing, by_node: bool) -> Iterator[tuple[str, str]]:
    costs: dict[str, list[float]] = {}
    for op, name, milliseconds in timing.profile:
        costs.setdefault(f"{op} '{name}'" if by_node else op, []).append(milliseconds)
    total = sum(milliseconds for _, _, milliseconds in timing.profile) or 1
    for what, times in sorted(costs.items(), key=lambda item: -sum(item[1]))[: None if by_node else _PROFILE_ROWS]:
        yield "profile", f"{sum(times):8.3f} ms {sum(times) / total:4.0%}  {len(times)} {what}"
