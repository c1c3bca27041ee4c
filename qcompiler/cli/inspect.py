"""qcompile inspect FILE"""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qcompiler.cli.parsing import Parser
from qcompiler.cli.terminal import say, titled
from qcompiler.support.text import counted, size_text

if TYPE_CHECKING:
    from qcompiler.runtime.file_format import FileContents, FileNode, FileTensor, Violation


def make_parser() -> Parser:
    parser = Parser("inspect")
    parser.add_argument("file", metavar="FILE", type=Path, help="an ONNX or TFLite file, from any tool")
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the list of nodes")
    parser.add_argument("--strict", action="store_true", help="exit 1 if any rule is broken")
    return parser


def run(given: Namespace) -> int:

    from qcompiler.tools.formats import open_model
    from qcompiler.tools.violations import violations

    file = open_model(given.file)
    contents, broken = file.contents, violations(file)
    for node in () if given.quiet else contents.nodes:
        say(_node_text(node, given.verbose))
    size, ops = size_text(file.path.stat().st_size), counted(len(contents.nodes), "op")
    title = f"{file.path}: {size}, {file.format.name}, {ops}"
    say(titled(title, [*_overview(contents), *_rules(broken)]))
    return int(given.strict and bool(broken))


def _overview(contents: FileContents) -> Iterator[tuple[str, str]]:
    yield from ((label, text) for label, text in contents.facts.items() if text)
    for label, tensors in (("input", contents.inputs), ("output", contents.outputs)):
        yield from ((label, _tensor_text(tensor)) for tensor in tensors)
    types: dict[str, Counter[str]] = {}
    for node in contents.nodes:
        types.setdefault(node.op, Counter())[_types_text(node)] += 1
    for op, counts in sorted(types.items(), key=lambda item: -item[1].total()):
        yield "op", f"{op}: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common())


def _rules(broken: Sequence[tuple[FileNode, Violation]]) -> Iterator[tuple[str, str]]:
    for node, violation in sorted(broken, key=lambda item: item[1].fatal):  # errors last, where they are seen
        yield "error" if violation.fatal else "warning", f"'{node.name}' ({node.op}): {violation.text}"
    errors = sum(violation.fatal for _, violation in broken)
    yield (
        "rules",
        f"{counted(errors, 'error')}, {counted(len(broken) - errors, 'warning')}" if broken else "none is broken",
    )


def _types_text(node: FileNode) -> str:
    result = node.outputs[0].dtype if node.outputs else "?"
    return (
        f"{result} with {node.inputs[1].dtype} weights" if node.weighted and node.inputs[1].dtype != result else result
    )


def _node_text(node: FileNode, every_scale: bool) -> str:
    sides = (("in", node.inputs), ("out", node.outputs))
    rows = [(label, _tensor_text(tensor, every_scale)) for label, tensors in sides for tensor in tensors]
    return titled(f"{node.op} '{node.name}'", rows, width=4)


def _tensor_text(tensor: FileTensor, every_scale: bool = False) -> str:
    alias = f" ({tensor.alias})" if tensor.alias not in ("", tensor.name) else ""
    shape = "" if tensor.shape is None else f" [{', '.join(map(str, tensor.shape))}]"
    text, quant = f"{tensor.name}{alias}: {tensor.dtype}{shape}", tensor.quant
    if quant is None:
        return text
    scales, zeros = (_numbers(values.ravel().tolist(), every_scale) for values in (quant.scale, quant.zero_point))
    channels = "" if quant.axis is None else f", {quant.scale.size} channels on axis {quant.axis}"
    return f"{text}, scale {scales}, zero point {zeros}{channels}"


def _numbers(values: Sequence[float], every: bool) -> str:
    low, high = min(values), max(values)
    if low == high:
        return f"{low:.9g}"
    return " ".join(f"{value:.9g}" for value in values) if every else f"{low:.4g} to {high:.4g}"
