"""What `--for` adds to a file: MediaPipe's metadata table, and the zip that both consumers look for at its end."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from qcompiler.backend import CompileError
from qcompiler.backends.tflite.program import Slot, Subgraph

_LABELS_FILE = "labels.txt"
# Values of enums and unions in MediaPipe's metadata_schema.fbs
_FEATURE_PROPERTIES, _IMAGE_PROPERTIES = 1, 2
_RGB = 1
_NORMALIZATION_OPTIONS = 1
_TENSOR_AXIS_LABELS = 2


def check_for_web(main: Subgraph) -> None:
    """What the flags could not see to: sizes that depend on the data, and a source's own 16-bit codes."""
    for slot in (*main.inputs, *main.outputs):
        if slot.signature:
            raise CompileError(
                f"LiteRT.js needs fixed sizes, and that of '{slot.name}' depends on the data. "
                "Cut the graph before it with --outputs."
            )
        if slot.dtype.name not in ("float32", "int32", "uint8"):
            raise CompileError(f"LiteRT.js takes float32, int32 and uint8, and '{slot.name}' is {slot.dtype}")


def consumer_parts(consumer: str, description: str, main: Subgraph) -> tuple[dict[str, bytes], dict[str, str]]:
    """The metadata entries and the files to zip, from the JSON that the frontend describes the model with."""
    if consumer == "ultralytics":
        return {}, {"metadata.json": description}
    facts = json.loads(description)
    files = {_LABELS_FILE: "\n".join(facts["labels"]) + "\n"} if facts["labels"] else {}
    return {"TFLITE_METADATA": _mediapipe_metadata(main, **facts)}, files


def zipped(files: Mapping[str, str], start: int) -> bytes:
    """An archive to append at byte `start`. MediaPipe maps its members, so they are not compressed."""
    tail = _Tail(start)
    with zipfile.ZipFile(tail, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)  # with a fixed date, so that builds repeat
    return tail.getvalue()


class _Tail(io.BytesIO):
    """The end of a longer file, since a zip's offsets count from the start of the whole."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self.start = start

    def tell(self) -> int:
        return self.start + super().tell()

    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        return self.start + super().seek(position - self.start * (whence == io.SEEK_SET), whence)


def _mediapipe_metadata(main: Subgraph, mean: float, std: float, labels: Sequence[str]) -> bytes:
    """Tables are dicts by field number, as the schema's generated code is in no package that we depend on."""

    def output(slot: Slot) -> dict[int, Any]:  # TensorMetadata: name, content, associated_files
        files = [{0: _LABELS_FILE, 2: _TENSOR_AXIS_LABELS}] if labels and slot.shape[-1:] == (len(labels),) else []
        return {0: slot.name, 3: {0: _FEATURE_PROPERTIES, 1: {}}, 6: files}

    image = main.inputs[0]
    content = {0: _IMAGE_PROPERTIES, 1: {0: _RGB}}
    normalization = {0: _NORMALIZATION_OPTIONS, 1: {0: np.array([mean], np.float32), 1: np.array([std], np.float32)}}
    inputs = [{0: image.name, 3: content, 4: [normalization]}]  # TensorMetadata: name, content, process_units
    subgraph = {2: inputs, 3: [output(slot) for slot in main.outputs]}
    builder = flatbuffers.Builder()
    builder.Finish(_build(builder, {3: [subgraph], 7: "1.0.0"}), b"M001")  # subgraph_metadata, min_parser_version
    return bytes(builder.Output())


def _build(builder: Any, value: Any) -> Any:
    """The offset of a string, array, list of tables or table. A table's integers are one byte wide."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        tables = [_build(builder, item) for item in value]
        builder.StartVector(4, len(tables), 4)  # CreateVectorOfTables would need flatbuffers 26
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    offsets = {field: _build(builder, item) for field, item in value.items() if not isinstance(item, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for field, item in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            builder.PrependUint8Slot(field, item, 0)
    return builder.EndObject()
