"""A job's process: worker.py SCRATCH, started in the job file's folder.

It reads SCRATCH/request.json, and writes the files to SCRATCH/files and how it went to SCRATCH/answer.json.
"""

import json
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qcompiler.analysis.store import Store, keeping_analyses
from qcompiler.batch import loaded_files
from qcompiler.batch.cache import REPORT
from qcompiler.batch.figures import Figures
from qcompiler.batch.keys import toolchain_paths
from qcompiler.driver.compile import compile_unjudged
from qcompiler.driver.result import compilation_of
from qcompiler.options.table import parse_options
from qcompiler.report.gallery import gallery
from qcompiler.report.libraries import may_use_tflite, own_libraries, plugins_of
from qcompiler.report.page import is_page
from qcompiler.support.errors import as_failure
from qcompiler.tasks.registry import BUILT_IN


def answer(request: dict[str, Any], staged: Path) -> dict[str, Any]:
    model, statistics, settings = Path(request["model"]), Path(request["statistics"]), request["settings"]
    options = parse_options(settings)
    has_own_task = options.task not in (None, "none", *BUILT_IN)
    read = loaded_files.watch() if has_own_task or plugins_of(options) else None
    try:
        with keeping_analyses(Store(statistics, lambda: request["toolchain"], request["mode"])):
            result, findings = compile_unjudged(model, options, folder=staged)
            result.save(staged / settings["output"])
            if options.report:
                samples = gallery(compilation_of(result)) if any(map(is_page, options.report)) else []
                (staged / REPORT).write_text(json.dumps(result.report | {"gallery": samples}))
        compilation = compilation_of(result)
        found = {"figures": asdict(Figures.of(compilation)), "findings": asdict(findings), "times": compilation.times}
    except Exception as error:
        return {"error": str(as_failure(error)), "log": traceback.format_exc()}
    if read is None:
        return found | {"loaded": {}}
    keyed = toolchain_paths(
        own_libraries(pytorch=model.suffix == ".pt2" or bool(options.tune), tflite=may_use_tflite(options))
    )
    return found | {"loaded": loaded_files.digests(read(), [statistics, staged.parent, model, *keyed])}


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    request = json.loads((scratch / "request.json").read_bytes())
    (scratch / "answer.json").write_text(json.dumps(answer(request, scratch / "files")))
