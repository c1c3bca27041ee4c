"""The JSON report."""

import json
from pathlib import Path
from typing import Any

from qcompiler._files import write_files
from qcompiler._version import VERSION
from qcompiler.ir import Node, Tensor
from qcompiler.report.compilation import Compilation

SCHEMA = 1


def build_report(compilation: Compilation) -> dict[str, Any]:
    context, scores = compilation.context, {score.name: score for score in compilation.verdict.scores}
    return {
        "schema": SCHEMA,
        "version": VERSION,
        "options": context.options.as_json(),
        "warnings": context.warnings,
        "notes": context.notes,
        "outputs": [
            {
                "name": name,
                "sqnr_db": scores[name].sqnr_db if scores else None,
                "parts": [{"tensors": list(p.tensors), "sqnr_db": p.sqnr_db} for p in scores[name].parts]
                if scores
                else [],
            }
            for name in context.judge.output_names
        ],
        "nodes": [_node(node, compilation) for node in compilation.inspector.quantized.all_nodes()],
    }


def write_report(report: dict[str, Any], path: Path) -> None:
    write_files(path.parent, {path.name: [json.dumps(report, indent=1).encode()]})


def _node(node: Node, compilation: Compilation) -> dict[str, Any]:
    return {
        "name": node.origin.name,
        "op": node.origin.op if node.op == "Linear" else node.op,
        "precision": compilation.precision_name(node),
        "reason": node.reason,
        "sqnr_db": None,
        "inputs": [_tensor(tensor) for tensor in node.inputs if tensor.name],
        "outputs": [_tensor(tensor) for tensor in node.outputs],
    }


def _tensor(tensor: Tensor) -> dict[str, Any]:
    quant = tensor.quant
    return {
        "name": tensor.name,
        "dtype": tensor.stored_dtype.name,
        "scale": quant.scale.tolist() if quant else None,
        "zero_point": quant.zero_point.tolist() if quant else None,
    }
