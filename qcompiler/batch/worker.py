"""A job's process: worker.py SCRATCH, started in the job file's folder.

It reads SCRATCH/request.json, and writes the files to SCRATCH/files and how it went to SCRATCH/answer.json.
"""

import json
import math
import sys
import traceback
from pathlib import Path
from typing import Any

from qcompiler.analysis.reuse import reusing_statistics
from qcompiler.batch import loaded_files
from qcompiler.batch.keys import toolchain_paths
from qcompiler.driver.compile import compile_model
from qcompiler.driver.result import compilation_of
from qcompiler.options.table import parse_options
from qcompiler.support.errors import as_failure
from qcompiler.target.registry import is_built_in


def answer(request: dict[str, Any], staged: Path) -> dict[str, Any]:
    model, statistics = Path(request["model"]), Path(request["statistics"])
    read = None if is_built_in(request["settings"]["target"]) else loaded_files.watch()
    try:
        options = parse_options(request["settings"])
        with reusing_statistics(statistics, request["toolchain"], request["mode"]):
            result = compile_model(model, options, folder=staged)
    except Exception as error:
        return {"error": str(as_failure(error)), "log": traceback.format_exc()}
    compilation = compilation_of(result)
    scores = {score.name: score.sqnr_db for score in compilation.validation.scores if math.isfinite(score.sqnr_db)}
    loaded = loaded_files.digests(read(), [statistics, staged.parent, model, *toolchain_paths()]) if read else {}
    return {"sqnr_db": scores, "warnings": result.warnings, "times": compilation.times, "loaded": loaded}


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    request = json.loads((scratch / "request.json").read_bytes())
    (scratch / "answer.json").write_text(json.dumps(answer(request, scratch / "files")))
