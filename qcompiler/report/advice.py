"""What the user should hear about a finished compile."""

from collections import Counter

from qcompiler._errors import listing
from qcompiler.report.compilation import Compilation
from qcompiler.verify.verdict import describe_poor, poor_outputs


def advise(compilation: Compilation) -> None:
    """Add notes and warnings to the compile's context."""
    context = compilation.context
    for score in poor_outputs(compilation.verdict, context):
        context.warn(describe_poor(score))
    if context.target.scheme.precision.static:
        floats = Counter(node.origin.op for node in compilation.computing if not node.precision.static)
        if floats:
            kinds = listing((f"{count} {op}" for op, count in floats.most_common()), 4)
            context.notes.append(f"float ops remain ({kinds}), which NPUs reject; --integer-only forbids them")
        if dynamic := [repr(tensor.name) for tensor in compilation.graph.inputs if not tensor.is_static]:
            context.notes.append(f"{listing(dynamic)} has a dynamic shape, which NPUs reject; --shape fixes it")
    context.notes += compilation.artifact.notes
