"""The verifying process: child.py RUNNER MODEL FOLDER. It imports only numpy and the runtime, which may abort.

FOLDER has names.json and the inputs 0.npz, 1.npz and so on; the outputs are written beside them.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np


def main(script: str, model: str, folder: Path) -> None:
    run = runpy.run_path(script)["load"](model)
    (folder / "loaded").touch()
    names = json.loads((folder / "names.json").read_text())
    for index in range(names["count"]):
        with np.load(folder / f"{index}.npz") as feeds:
            results = run({name: feeds[f"arr_{i}"] for i, name in enumerate(names["inputs"])})
        try:
            np.savez(folder / f"{index}.out.npz", *(results[name] for name in names["outputs"]))
        except OSError as error:
            sys.exit(error.errno)  # by which the parent tells a full disk from a bad model


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
