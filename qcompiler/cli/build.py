"""qcompile build JOBS.toml"""

import os
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from qcompiler.cli.parsing import Parser, checked
from qcompiler.cli.terminal import say
from qcompiler.options import values

_MOST_SENT_TO_A_CLUSTER = 256


def make_parser() -> Parser:
    parser = Parser("build")
    parser.add_argument("file", metavar="JOBS.toml", type=Path)
    parser.add_argument(
        "-j",
        "--jobs",
        metavar="N",
        type=checked(values.integer(1)),
        help="run N jobs at once; default: one for every two cores",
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
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask cluster")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    return parser


def run(given: Namespace) -> int:
    from qcompiler.batch import cluster, records
    from qcompiler.batch.build import Build, RunJob
    from qcompiler.batch.cache import Cache
    from qcompiler.batch.jobs import read_jobs
    from qcompiler.batch.run import run_job
    from qcompiler.cli.build_display import showing, tally
    from qcompiler.driver.destinations import record_use
    from qcompiler.support.files import scratch_folder, write_files

    asked = {"--summary": given.summary, "--junit": given.junit}
    file = read_jobs(
        given.file, given.cache_dir, [record_use(path.absolute(), flag) for flag, path in asked.items() if path]
    )
    build = Build([replace(job, timeout=given.timeout or job.timeout) for job in file.jobs])
    with ExitStack() as stack:
        root = stack.enter_context(scratch_folder()) if given.no_cache else file.cache.root
        cache = Cache(root, given.share_cache or file.cache.shared)
        cache.open()
        runner: RunJob = stack.enter_context(cluster.connect(given.scheduler)).run_job if given.scheduler else run_job
        try:
            with showing(build, given.quiet, given.verbose) as finished:
                build.run(runner, cache, given.jobs or _usual_jobs(given), finished)
        finally:  # after an interrupt too, so that CI shows how far it got
            for path, render in ((given.summary, records.summary_json), (given.junit, records.junit_xml)):
                if path:
                    write_files(path.parent, {path.name: [render(build.results)]})
    if not given.quiet:
        say(tally(build))
    return int(not all(outcome.ok for _, outcome in build.results))


def _usual_jobs(given: Namespace) -> int:
    return _MOST_SENT_TO_A_CLUSTER if given.scheduler else max((os.cpu_count() or 1) // 2, 1)
