"""From a checked graph to C. One node, one statement."""

import json
from pathlib import Path

from qcompiler.backend import Artifact, Context, Graph, Tensor
from qcompiler_c.ops import LOWERINGS
from qcompiler_c.program import Program

_MODEL = """
{declarations}

/* The names, types and shapes of model_run's arguments, as JSON. */
const char model_interface[] = {interface};

void model_run(const void *const inputs[], void *const outputs[]) {{
  {statements}
}}
"""


def emit(graph: Graph, context: Context) -> Artifact:
    c = Program()
    statements = [f"memcpy({c.array(t)}, inputs[{i}], sizeof {c.array(t)});" for i, t in enumerate(graph.inputs)]
    statements += [LOWERINGS[node.op](c, node) for node in graph.nodes]
    statements += [f"memcpy(outputs[{i}], {c.array(t)}, sizeof {c.array(t)});" for i, t in enumerate(graph.outputs)]
    interface = json.dumps({"inputs": _ports(graph.inputs), "outputs": _ports(graph.outputs)})
    model = _MODEL.format(
        declarations="\n".join(c.declarations),
        interface=json.dumps(interface).replace("?", "\\?"),  # ASCII JSON is a C string, but for trigraphs
        statements="\n  ".join(statements),
    )
    kernels = Path(__file__).with_name("kernels.c").read_bytes()
    return Artifact([kernels, model.encode()], notes=("link it with -lm and call model_run",))


def _ports(tensors: list[Tensor]) -> list[tuple[str, str, tuple[int, ...]]]:
    return [(tensor.name, tensor.stored_dtype.name, tensor.static_shape) for tensor in tensors]
