"""Keeping ONNX Runtime from reporting on this process and its children."""

import os
import sys

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}


def turn_off_telemetry() -> None:
    """ONNX Runtime reads the variable once, as it is imported, and would then store a device id in the user's home.

    If the caller has imported it already, that much has happened, and only later events can be stopped.
    """
    os.environ.update(NO_TELEMETRY)
    if runtime := sys.modules.get("onnxruntime"):
        runtime.disable_telemetry_events()
