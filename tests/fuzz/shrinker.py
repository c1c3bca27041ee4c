"""Making a failing trial as small as it can be while it fails in the same way."""

from dataclasses import replace

from tests.fuzz.conditioning import evaluate
from tests.fuzz.sketch import assemble, reads, value_info
from tests.fuzz.trials import Trial


def shrink(trial, fails):
    while smaller := next(filter(fails, _simpler(trial)), None):
        trial = smaller
    return trial


def _simpler(trial):
    graph = trial.model.graph
    values = [evaluate(trial.model, sample) for sample in trial.samples]
    outputs = [info.name for info in graph.output]
    for node in graph.node:
        if len(_part(trial, values, node.output[:1]).model.graph.node) < len(graph.node):
            yield _part(trial, values, node.output[:1])
    for name in outputs if len(outputs) > 1 else ():
        yield _part(trial, values, [other for other in outputs if other != name])
    for node in reversed(graph.node):
        if not set(node.output) & set(outputs):
            yield _part(trial, values, outputs, node.output)
    for key in sorted(trial.options.keys() - {"target", "opt_level"}):
        yield replace(trial, options={k: v for k, v in trial.options.items() if k != key})
    if trial.options["opt_level"]:
        yield replace(trial, options=trial.options | {"opt_level": trial.options["opt_level"] - 1})
    for sample in trial.samples if len(trial.samples) > 1 else ():
        yield replace(trial, samples=[sample])


def _part(trial, values, outputs, fed=()):
    """The nodes that these outputs need, once the tensors in `fed` are inputs."""
    graph, needed, nodes = trial.model.graph, set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output) and not set(node.output) & set(fed):
            nodes.insert(0, node)
            needed.update(reads(node))
    inputs = [info for info in graph.input if info.name in needed]
    for name in needed.intersection(fed):
        sizes = zip(*(each[name].shape for each in values))
        inputs.append(value_info(name, values[0][name], [max(size) if len(set(size)) == 1 else None for size in sizes]))
    constants = [tensor for tensor in graph.initializer if tensor.name in needed]
    results = [value_info(name, values[0][name]) for name in outputs]
    model = assemble(nodes, inputs, results, constants, trial.model.opset_import[0].version)
    return Trial(model, [{info.name: each[info.name] for info in inputs} for each in values], trial.options)
