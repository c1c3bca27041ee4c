"""Writes docs/operators.md from the targets' rule tables."""

from pathlib import Path

import onnx

from qcompiler.frontends import ml, qoperators
from qcompiler.ir import Precision, ops, schemas, sequences
from qcompiler.rewrites import normal_form
from qcompiler.rewrites.decompositions.families import DECOMPOSITIONS
from qcompiler.target.registry import load_target

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
TARGETS = (
    "tflite-int8",
    "tflite-micro",
    "tflite-ethos-u",
    "tflite-npu",
    "onnx-qdq",
    "onnx-qdq-tensorrt",
    "onnx-qdq-qnn",
)
_LETTERS = {Precision.INT8: "8", Precision.INT16: "16", Precision.DYNAMIC: "d", Precision.FLOAT: "f"}
_FOLDED = {"Constant", "Optional", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert"}
_READ_EARLY = {*_FOLDED, "SplitToSequence", *sequences._READERS, *qoperators._READERS, *normal_form._RULES}

_INTRODUCTION = """\
# Operators

`make operators` generates this page from the targets' rule tables.

| Cell | Meaning |
|---|---|
| `8`, `16` | A kernel for 8-bit or 16-bit activations. |
| `d` | A kernel for int8 weights with float activations. |
| `f` | A kernel for float32, or for plain integers and booleans. |
| `*` | Stays float unless `--integer-only` or a selector asks for integers. |
| rewritten | Becomes other ops, which the target must have in turn. |
| - | Refused by name, unless its inputs are constant. |

An op with a kernel is also rewritten where the kernel lacks an attribute, a type or a rank. The other `tflite-` targets
have the kernels of `tflite-int8`, within [the GPU's limits](gpu.md) for `tflite-gpu`, and `onnx` has the float ones
of `onnx-qdq`. Matrix products with constant weights
are listed as `Linear`. Sequences and optionals compile when their contents are known at compile time.
"""


def _cell(op, target):
    rule = target.rules.get(op)
    listed = rule and op not in {*_FOLDED, *sequences._READERS, "SplitToSequence"} and not op.startswith("QLinear")
    if listed and (not target.name.startswith("onnx") or op in ops.OWN or _runtime_has(op)):
        return " ".join(text for kind, text in _LETTERS.items() if kind in rule.precisions) + " *" * bool(rule.risk)
    schema = schemas.schema(op)
    has_body = schema and op not in ops.RANDOM and (schema.has_function or schema.has_context_dependent_function)
    return "rewritten" if has_body or op in {*DECOMPOSITIONS, *target.decompositions, *_READ_EARLY} else "-"


def _runtime_has(op):
    schema = schemas.schema(op, schemas.OPSET)
    return schema and any(schema.since_version in opsets for opsets, _ in schemas.runtime_kernels().get(op, ()))


def page():
    targets = [load_target(name) for name in TARGETS]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain and not schema.deprecated}
    rows = [["Op", *TARGETS], ["---"] * (1 + len(TARGETS))]
    rows += [[op, *(_cell(op, target) for target in targets)] for op in sorted(standard | {"Linear"})]
    others = {op.rpartition(".")[2] for op in (*DECOMPOSITIONS, *qoperators._READERS)} - standard - ops.OWN
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    listed = "".join(f"- {op}\n" for op in sorted(others) if "-" not in op)
    learned = "".join(f"- {op}\n" for op in sorted(ml.READERS.keys() | {"ZipMap"}))
    return (
        f"{_INTRODUCTION}\n## ONNX\n\n{table}\n## ONNX Runtime's own ops\n\n"
        f"These, mostly of the domain `com.microsoft`, are rewritten for every target.\n\n{listed}"
        f"\n## Classical machine learning\n\nThese ops of `ai.onnx.ml` are rewritten for every target, within "
        f"[some limits](models.md#scikit-learn).\n\n{learned}"
    )


if __name__ == "__main__":
    PAGE.write_text(page())
