"""Asking Qualcomm's compiler, by way of LiteRT's plugin for it, what a Snapdragon's NPU takes of a file.

The plugin of LiteRT 2.2 loads with the libraries in `onnxruntime-qnn`; that of 2.4 wants one that they lack. As 2.2 is
older than qcompiler allows, both packages lie in a folder of their own, which an environment variable names.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from qcompiler.backend import Artifact, UsageError
from qcompiler.backends.tflite.npu.vendors import QUALCOMM
from qcompiler.backends.tflite.offload import Verdict, left_in, on_disk, run_compiler
from qcompiler.backends.tflite.program import Operator

VARIABLE = "QCOMPILER_QUALCOMM"
_TOOL, _LIBRARY = "ai_edge_litert/tools/apply_plugin_main", "onnxruntime_qnn/libQnnHtp.so"
_TOOK_NOTHING = "Skipped for non partitioned model"
_INSTALL = "pip install --no-deps --target FOLDER ai-edge-litert==2.2.0 onnxruntime-qnn==2.7.0"
HOW_TO_GET = f"{_INSTALL}, and set {VARIABLE}=FOLDER"


def installation() -> Path | None:
    if not (named := os.environ.get(VARIABLE)):
        return None
    folder = Path(named).expanduser().absolute()
    for file in (_TOOL, _LIBRARY):
        if not (folder / file).is_file():
            raise UsageError(f"{VARIABLE} names {folder}, which lacks {file}. Unset it, or run: {_INSTALL}")
    return folder


def ask_qualcomm(folder: Path, artifact: Artifact, operators: Sequence[Operator], chip: str) -> Verdict:
    """It compiles the file in full, since a graph whose every operator is taken can still fail as a whole."""
    litert = (folder / _TOOL).parents[1]
    plugins = litert / "vendors/qualcomm/compiler"
    env = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, ((folder / _LIBRARY).parent, litert)))}
    with on_disk(artifact) as model:
        compiled = model.with_stem("compiled")
        flags = {"cmd": "apply", "model": model.name, "o": compiled.name, "err": "--", "soc_manufacturer": "Qualcomm"}
        flags |= {"soc_model": chip, "qualcomm_log_level": "error", "libs": str(plugins)}
        command = [str(folder / _TOOL), *(f"--{name}={value}" for name, value in flags.items())]
        log = run_compiler("Qualcomm's compiler", command, model, env, _TOOK_NOTHING)
        left, partitions = (list(operators), 0) if _TOOK_NOTHING in log else left_in(compiled, "DISPATCH_OP", operators)
    reasons = {op: QUALCOMM.objection(op) or f"Qualcomm's compiler does not take this {op.code}" for op in left}
    return Verdict(reasons, partitions, ran=True, notes=(f"as Qualcomm's compiler places it on an {chip}",))
