"""A job's process: worker.py SCRATCH, started in the job file's folder.

It reads SCRATCH/request.json, and writes the files to SCRATCH/files and how it went to SCRATCH/answer.json.
"""

import json
import math
import sys
import traceback
from pathlib import Path
from typing import Any

from qcompiler._driver import compile_model
from qcompiler._errors import as_failure
from qcompiler._options import parse_options
from qcompiler._result import compilation_of
from qcompiler.calibration.reuse import reusing_statistics


def answer(request: dict[str, Any], staged: Path) -> dict[str, Any]:
    try:
        with reusing_statistics(Path(request["statistics"]), request["toolchain"]):
            result = compile_model(Path(request["model"]), parse_options(request["settings"]), folder=staged)
    except Exception as error:
        return {"error": str(as_failure(error)), "log": traceback.format_exc()}
    compilation = compilation_of(result)
    scores = {score.name: score.sqnr_db for score in compilation.verdict.scores if math.isfinite(score.sqnr_db)}
    return {"sqnr_db": scores, "warnings": result.warnings, "times": compilation.inspector.times}


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    request = json.loads((scratch / "request.json").read_bytes())
    (scratch / "answer.json").write_text(json.dumps(answer(request, scratch / "files")))
