import re
from dataclasses import fields
from pathlib import Path

import pytest

from qcompiler import backend, testing
from tests.command import classifier
from tests.passes.harness import run_until

MEMBERS = {
    "Graph": "nodes inputs outputs metadata values copy",
    "Node": "op inputs outputs output input attr attrs precision bodies label",
    "Tensor": "name dims static_shape value quant stored_dtype producer consumers",
    "Quant": "scale zero_point dtype axis quantize dequantize",
    "Context": "options target rule warn why_on_host",
    "Target": """name summary suffix other_extensions rules passes emit runner scheme ladder costs decompositions
        integer_only static_shapes options configure file_format""",
    "OpRule": """precisions scale fixed ratio symmetric_inputs least_input_scale per_tensor_weights max_rank dtypes
        objects objects_quantized risk channels_last fuses cost""",
    "Artifact": "chunks notes layout",
}


def test_the_manual_names_all_of_the_api():
    pages = (Path(__file__).parents[1] / f"docs/{name}.md" for name in ("backends", "conformance", "plugins"))
    words = {word for page in pages for word in re.findall(r"\w+", page.read_text())}
    members = [field.name for table in (backend.Target, backend.OpRule) for field in fields(table)]
    assert not {*backend.__all__, *testing.__all__, *members} - words


@pytest.fixture(scope="module")
def given_to_a_backend():
    graph, context = run_until("check", classifier())
    layer = next(node for node in graph.nodes if node.op == "Conv")
    found = graph, layer, layer.output, layer.output.quant, context, context.target, context.rule(layer)
    return [*found, backend.Artifact([b""])]


@pytest.mark.parametrize("kind", MEMBERS)
def test_each_promised_member_is_there(kind, given_to_a_backend):
    (instance,) = (each for each in given_to_a_backend if isinstance(each, getattr(backend, kind)))
    assert not [name for name in MEMBERS[kind].split() if not hasattr(instance, name)]
