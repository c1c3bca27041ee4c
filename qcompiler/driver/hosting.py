"""A target and its host as one target, whose file holds the partitions of both."""

from dataclasses import replace
from functools import partial

from qcompiler.data.inputs import Feeds
from qcompiler.driver.pass_manager import run_passes
from qcompiler.ir import Graph, Node, Precision
from qcompiler.ir.exporter import export
from qcompiler.ir.probing import stored
from qcompiler.ir.subgraphs import extract
from qcompiler.options.table import Options
from qcompiler.runtime.artifact import Artifact, available
from qcompiler.runtime.linking import Partition, zip_linker
from qcompiler.runtime.placement import Fallback, Placement
from qcompiler.support.errors import CompileError
from qcompiler.target.partitions import cut
from qcompiler.target.registry import load_target
from qcompiler.target.target import Context, Stage, Target


def with_host(device: Target) -> Target:
    """A target that, once configured, compiles whole models, from one whose `emit` and `runner` know a partition."""
    if device.host is None:
        return device

    def configure(target: Target, options: Options) -> Target:
        return _joined(device.configure(target, options) if device.configure else target, options)

    # The host has floats, so only the user can forbid them. Without them mixed precision would have had int16.
    ladder = (Precision.INT16, *device.ladder) if device.integer_only else device.ladder
    return replace(device, integer_only=False, ladder=ladder, configure=configure)


def _joined(device: Target, options: Options) -> Target:
    if device.host is None:
        return device
    host = load_target(device.host) if isinstance(device.host, str) else device.host
    if host.quantizes or host.host is not None:
        raise CompileError(
            f"{device.name} cannot have {host.name} as its host: that must be a float target with no host of its "
            "own, such as onnx or tflite-fp32"
        )
    host = host.configure(host, options) if host.configure else host
    linker = device.linker or zip_linker(device.suffix, device.runner, host.runner)

    def emit(graph: Graph, context: Context) -> Artifact:
        parts = [_partition(nodes, graph, device, host, context) for nodes in _runs(graph, context)]
        return linker.link(parts, graph)

    return replace(
        device,
        host=host,
        emit=emit,
        suffix=linker.suffix,
        runner=linker.runner,
        file_format=None,
        other_extensions={},
        place=device.place or _place,
    )


def _runs(graph: Graph, context: Context) -> list[list[Node]]:
    return cut(graph.nodes, set(filter(context.why_on_host, graph.nodes)))


def _partition(nodes: list[Node], whole: Graph, device: Target, host: Target, context: Context) -> Partition:
    graph, on_host = extract(nodes), bool(context.why_on_host(nodes[0]))
    if not on_host:
        return Partition(graph, False, device.emit(graph, context), device.suffix)
    for tensor in graph.inputs:  # only Shape and Size read codes here, and to them those are plain integers
        tensor.dtype, tensor.quant, tensor.storage = tensor.stored_dtype, None, None
    for node in graph.all_nodes():
        node.fallback = ""
    data = replace(context.data, adapt=partial(_inputs_of, graph, whole, context))
    own = replace(context, target=host, data=data, notes=[])
    level = context.options.opt_level
    run_passes(graph, [step for step in host.passes if step.stage >= Stage.LEGALIZE and step.level <= level], own)
    return Partition(graph, True, host.emit(graph, own), host.suffix)


def _inputs_of(part: Graph, whole: Graph, context: Context, sample: Feeds) -> Feeds:
    """What a partition is fed on a sample of the model's."""
    by_name = {tensor.name: tensor for tensor in whole.values()}
    session = export(whole, [by_name[tensor.name] for tensor in part.inputs]).session(optimize=False)
    values = session.run(None, stored(whole, context.data.adapt(sample)))
    return {tensor.name: value for tensor, value in zip(part.inputs, values)}


def _place(artifact: Artifact, graph: Graph, context: Context) -> Placement:
    """Ops are counted as the source has them, however many nodes each became."""
    fallbacks, on_device = dict[tuple[str, str], Fallback](), set[tuple[str, str]]()
    for node in graph.nodes:
        source = node.origin.name, node.origin.op
        if reason := context.why_on_host(node):
            fallbacks.setdefault(source, Fallback(*source, reason))
        elif node.op != "Convert":
            on_device.update((origin.name, origin.op) for origin in node.origins)
    return Placement(
        context.target.name,
        ran=available(context.target.runner) and not context.options.no_verify,
        partitions=sum(not context.why_on_host(nodes[0]) for nodes in _runs(graph, context)),
        on_device=len(on_device - fallbacks.keys()),
        fallbacks=tuple(fallbacks.values()),
    )
