"""Runs a zip archive of partitions, each on its own side's runner. Loaded by path, in the verifying child."""

import json
import runpy
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def load(path: str, device_script: str, host_script: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    folder = Path(tempfile.mkdtemp(dir=Path(path).parent))  # in the scratch folder, which the parent removes
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    loaders = {"device": runpy.run_path(device_script)["load"], "host": runpy.run_path(host_script)["load"]}
    steps = [(part["inputs"], loaders[part["on"]](str(folder / part["file"]))) for part in manifest["partitions"]]

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        values = dict(feeds)
        for inputs, step in steps:
            values |= step({port["name"]: values[port["name"]] for port in inputs})
        return {port["name"]: values[port["name"]] for port in manifest["outputs"]}

    return run
