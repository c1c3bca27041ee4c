"""What can be wrong with a Target, found as it loads and not in the middle of someone's model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from numbers import Real
from pathlib import Path
from typing import Any

from qcompiler.ir import Precision, Quant
from qcompiler.options.plugin_options import Option
from qcompiler.runtime.artifact import Runner
from qcompiler.support.errors import PluginError, listing
from qcompiler.target.rules import Costs, OpRule, Ratio, Scale, Scheme
from qcompiler.target.target import Pass, Stage, Target

_TARGET_TYPES = {"name": str, "suffix": str, "rules": Mapping, "passes": Sequence, "scheme": Scheme, "costs": Costs}


def check_target(target: Target, plugin: str, configured: bool = False) -> None:
    """Until a target is `configured`, its `configure` may still complete it."""
    flaws = list(_wrong_types(target))
    if not flaws and (configured or target.configure is None):
        flaws = [*_table_flaws(target), *_pipeline_flaws(target), *_runner_flaws(target.runner)]
    if flaws:
        raise PluginError("\n  ".join([f"{plugin} has a Target that cannot work:", *flaws]))


def _wrong_types(target: Target) -> Iterator[str]:
    for name, kind in _TARGET_TYPES.items():
        if not isinstance(value := getattr(target, name), kind):
            yield f"`{name}` must be a {kind.__name__}, not {type(value).__name__}"
            return
    if not callable(target.emit):
        yield "`emit` must be a function"
    if not isinstance(target.runner, Runner | None):
        yield "`runner` must be a Runner or None"
    if not isinstance(target.host, Target | str | None):
        yield "`host` must be a Target, a target's name or None"
    if not _all_of(target.passes, Pass):
        yield "`passes` must hold only Passes: make one with graph_pass"
    if not _all_of(target.plugin_options, Option):
        yield "`plugin_options` must be a sequence of Options"
    if not _are_precisions(target.ladder):
        yield "`ladder` must be a tuple of Precisions"
    for op, rule in target.rules.items():
        flaws = _row_flaws(rule) if isinstance(rule, OpRule) else ["it must be an OpRule"]
        yield from (f"the row of {op}: {flaw}" for flaw in flaws)


def _all_of(items: Any, kind: type) -> bool:
    return isinstance(items, Sequence | Set) and all(isinstance(item, kind) for item in items)


def _are_precisions(items: Any) -> bool:
    return _all_of(items, str) and not isinstance(items, str) and set(items) <= set(Precision)


def _row_flaws(rule: OpRule) -> Iterator[str]:
    if not _are_precisions(rule.precisions):
        yield "`precisions` must be a set of Precisions"
    if not isinstance(rule.scale, Scale):
        yield "`scale` must be a Scale"
    for name, table, kind in (("fixed", rule.fixed, Quant), ("ratio", rule.ratio, Ratio)):
        if not (isinstance(table, Mapping) and _all_of(list(table.values()), kind)):
            yield f"`{name}` must give a {kind.__name__} by Precision"
    pairs = _all_of(rule.fuses, tuple) and all(len(pair) == 2 and _all_of(pair, Real) for pair in rule.fuses)
    if not pairs or any(low >= high for low, high in rule.fuses):
        yield "`fuses` must hold (low, high) tuples, such as ((0.0, 6.0),)"
    for name, count in (("max_kernel", rule.max_kernel), ("channel_multiple", rule.channel_multiple)):
        if count is not None and not (isinstance(count, int) and count > 0):
            yield f"`{name}` must be a positive whole number"
    for name in ("objects", "objects_quantized"):
        if getattr(rule, name) is not None and not callable(getattr(rule, name)):
            yield f"`{name}` must be a function of a node"


def _table_flaws(target: Target) -> Iterator[str]:
    rules, usual = target.rules, target.scheme.precision
    listed = {precision for rule in rules.values() for precision in rule.precisions}
    if usual not in listed:
        yield f"its scheme's precision is {usual}, which no row lists"
    if usual.static and "Convert" not in rules:
        yield "it quantizes, so it needs a row for Convert"
    if target.integer_only and not usual.static:
        yield f"it is `integer_only`, but its scheme's precision is {usual}"
    if nhwc := [op for op, rule in rules.items() if rule.channels_last]:
        needed = {usual} & {precision for op in nhwc for precision in rules[op].precisions} - {Precision.DYNAMIC}
        if "Transpose" not in rules:
            yield f"`channels_last` ({listing(nhwc)}) needs a row for Transpose"
        elif not needed.issubset(rules["Transpose"].precisions):
            yield f"`channels_last` ({listing(nhwc)}) needs the row of Transpose to list {usual}"
    if target.quantizes and usual not in target.costs.multiply.keys() & target.costs.element.keys():
        yield f"its `costs` lack {usual} in `multiply` or `element`"


def _pipeline_flaws(target: Target) -> Iterator[str]:
    stages = [step.stage for step in target.passes]
    if target.scheme.precision.static and Stage.CALIBRATE not in stages:
        yield "it quantizes, but none of its `passes` calibrates: start from standard_passes()"
    for name, count in Counter(option.name for option in target.plugin_options).items():
        if count > 1:
            yield f"two of its options are named {name}"


def _runner_flaws(runner: Runner | None) -> Iterator[str]:
    while runner is not None:
        if not Path(runner.script).is_file():
            yield f"the script of its runner is missing: {runner.script}"
        runner = runner.fallback
