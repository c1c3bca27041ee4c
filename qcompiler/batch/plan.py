"""Whether a job must be compiled, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from qcompiler.batch.cache import Cache, Entry
from qcompiler.batch.job import Job
from qcompiler.batch.keys import Recipe, recipe_of
from qcompiler.batch.loaded_files import first_changed


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    entry: Entry | None = None  # one that will serve
    reasons: Sequence[str] = ()  # why none will


def plan_job(job: Job, cache: Cache | None) -> Plan:
    """It writes nothing. Raises CompileError or OSError if an input cannot be read."""
    recipe, options = recipe_of(job), job.options
    if options.dump_ir or options.time_passes:
        return Plan(recipe, reasons=[f"a job with `{'dump_ir' if options.dump_ir else 'time_passes'}` always runs"])
    if cache is None or (entry := cache.find(recipe.key)) is None:
        last = cache.last_recipe(job.output) if cache else None
        changes = recipe.changes_since(Recipe(**last)) if last else ["it is new to this cache"]
        return Plan(recipe, reasons=changes or ["its files in the cache are lost or damaged"])
    if changed := first_changed(entry.loaded, job.folder):
        return Plan(recipe, reasons=[f"{changed}, which a plugin reads, changed"])
    if options.report and not entry.reports:
        return Plan(recipe, reasons=["its last compile made no report"])
    return Plan(recipe, entry)
