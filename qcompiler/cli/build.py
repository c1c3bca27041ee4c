"""qcompile build JOBS.toml [NAME...]"""

from __future__ import annotations

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from qcompiler.cli.parsing import Parser, checked
from qcompiler.cli.terminal import say
from qcompiler.options import values
from qcompiler.support.cpus import usable_cpus
from qcompiler.support.errors import UsageError
from qcompiler.support.text import counted

if TYPE_CHECKING:
    from qcompiler.batch.cache import Cache
    from qcompiler.batch.job import Job

_MOST_SENT_TO_A_CLUSTER = 256


def make_parser() -> Parser:
    parser = Parser("build")
    parser.add_argument("file", metavar="JOBS.toml", type=Path)
    parser.add_rest("NAME", "only the jobs with this name, model or output; it may be a glob")
    parser.add_argument("--target", metavar="NAME", action="append", default=[], help="only the jobs for this target")
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would be built, and why")
    parser.add_argument(
        "--baseline",
        metavar="SUMMARY.json",
        type=checked(values.file_path),
        help="fail a job that is worse than in this summary",
    )
    parser.add_argument(
        "--margin",
        metavar="WHAT=X",
        action="append",
        default=[],
        help="how much worse it may be: task in points, sqnr in dB, size and fallbacks in percent",
    )
    parser.add_argument(
        "-j",
        "--jobs",
        metavar="N",
        type=checked(values.integer(1)),
        help="run N jobs at once; default: one for every two CPUs that it may use",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=checked(values.seconds),
        help="the limit for every job, over the job file's",
    )
    parser.add_argument("--cache-dir", metavar="DIR", type=Path, help="default: .qcompile-cache beside the job file")
    parser.add_argument("--share-cache", action="store_true", help="let the cache's group use it, and trust them")
    parser.add_argument("--no-cache", action="store_true", help="build everything, and keep nothing")
    parser.add_argument(
        "--summary", metavar="FILE.json", type=checked(values.file_path), help="write how each job ended"
    )
    parser.add_argument(
        "--junit", metavar="FILE.xml", type=checked(values.file_path), help="write the same as JUnit XML"
    )
    parser.add_argument(
        "--markdown", metavar="FILE.md", type=checked(values.file_path), help="and as a table for a pull request"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask cluster")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    return parser


def run(given: Namespace) -> int:
    jobs, cache = _chosen_jobs(given)
    return _dry_run(jobs, None if given.no_cache else cache) if given.dry_run else _build(jobs, cache, given)


def _chosen_jobs(given: Namespace) -> tuple[list[Job], Cache]:
    from qcompiler.batch.baseline import unjudged, with_baseline
    from qcompiler.batch.jobs import read_jobs
    from qcompiler.batch.regressions import parse_margins
    from qcompiler.batch.selection import select
    from qcompiler.driver.destinations import record_use

    if given.margin and not given.baseline:
        raise UsageError("--margin says how much worse than a baseline a job may be: add --baseline")
    try:
        margins = parse_margins(values.words(given.margin))
    except ValueError as error:
        raise UsageError(f"--margin: {error}") from None
    asked = {"--summary": given.summary, "--junit": given.junit, "--markdown": given.markdown}
    records = [record_use(path.absolute(), flag) for flag, path in asked.items() if path]
    file = read_jobs(given.file, given.cache_dir, records, None if _renews_baseline(given) else given.baseline)
    jobs = with_baseline(file.jobs, given.baseline) if given.baseline else file.jobs
    jobs = [
        replace(job, timeout=given.timeout or job.timeout, margins=replace(job.margins, **margins))
        for job in select(jobs, given.rest, values.words(given.target))
    ]
    for warning in unjudged(jobs) if given.baseline else ():
        say(f"warning: {warning}", error=True)
    return jobs, replace(file.cache, shared=given.share_cache or file.cache.shared)


def _renews_baseline(given: Namespace) -> bool:
    """The summary of a whole build may replace its baseline, since it hands on what each failed job was held to."""
    same = given.baseline and given.summary and os.path.realpath(given.baseline) == os.path.realpath(given.summary)
    return bool(same) and not (given.rest or given.target)


def _dry_run(jobs: Sequence[Job], cache: Cache | None) -> int:
    from qcompiler.batch.dry_run import foresee

    if cache:
        cache.check_owner()
    actions = Counter[str]()
    for job in jobs:
        action, why = foresee(job, cache)
        actions[action] += 1
        say(f"{action:8}{job.output}" + (f": {why}" if why else ""))
    say(f"{counted(len(jobs), 'job')}: " + ", ".join(f"{count} to {action}" for action, count in actions.items()))
    return 0


def _build(jobs: Sequence[Job], cache: Cache, given: Namespace) -> int:
    from qcompiler.batch import cluster
    from qcompiler.batch.build import Build, RunJob
    from qcompiler.batch.markdown import summary_markdown
    from qcompiler.batch.records import junit_xml, summary_json, tally
    from qcompiler.batch.run import run_job
    from qcompiler.cli.build_display import showing
    from qcompiler.support.files import scratch_folder, write_files

    build = Build(jobs)
    forms = ((given.summary, summary_json), (given.junit, junit_xml), (given.markdown, summary_markdown))
    with ExitStack() as stack:
        if given.no_cache:
            cache = replace(cache, root=stack.enter_context(scratch_folder()))
        cache.open()
        runner: RunJob = stack.enter_context(cluster.connect(given.scheduler)).run_job if given.scheduler else run_job
        try:
            with showing(build, given.quiet, given.verbose) as finished:
                build.run(runner, cache, given.jobs or _usual_jobs(given), finished)
        finally:  # after an interrupt too, so that CI shows how far it got
            for path, render in forms:
                if path:
                    write_files(path.parent, {path.name: [render(build.results)]})
    if not given.quiet:
        say(tally(build.results))
    return int(not all(outcome.ok for _, outcome in build.results))


def _usual_jobs(given: Namespace) -> int:
    return _MOST_SENT_TO_A_CLUSTER if given.scheduler else max(usable_cpus() // 2, 1)
