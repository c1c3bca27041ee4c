"""What a build would do with each job, and why."""

from qcompiler.batch.cache import Cache
from qcompiler.batch.job import Job
from qcompiler.batch.plan import plan_job
from qcompiler.batch.run import deliverables
from qcompiler.batch.verdict import judge
from qcompiler.support.digests import holds
from qcompiler.support.errors import CompileError, as_failure, listing


def foresee(job: Job, cache: Cache | None) -> tuple[str, str]:
    """One of compile, write, keep and fail, with the reason."""
    try:
        plan = plan_job(job, cache)
        if cache is None or plan.entry is None:
            return "compile", "; ".join(plan.reasons)
        verdict = judge(job, plan.entry, plan.recipe.provenance)
        if verdict.refusal:
            return "fail", verdict.refusal
        files = deliverables(job, plan.entry, verdict, cache)
        stale = [str(path) for path, (digest, _) in files.items() if not holds(job.folder / path, digest)]
    except (CompileError, OSError) as error:
        return "fail", str(as_failure(error))
    return ("write", f"the cache has {listing(stale)}, which is missing or differs here") if stale else ("keep", "")
