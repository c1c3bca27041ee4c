"""Loading a .pt2 file without running anything in it.

PyTorch's loader unpickles, evaluates text and opens compiled libraries. So it is never shown the file itself, only a
new archive of the members that are known to be data.
"""

import io
import json
import pickle
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qcompiler.frontends.pt2_program import CarriesCode, check_strings, inert_program, takes_objects
from qcompiler.support.errors import listing
from qcompiler.support.files import scratch_folder

_PROGRAM = "models/model.json"
_HEADERS = {"archive_format": b"pt2", "archive_version": b"0", "byteorder": b"little", ".data/version": b"6\n"}
_PAYLOADS = {"data/weights": "model_weights_config.json", "data/constants": "model_constants_config.json"}
_RAW_TENSOR = re.compile(r"(weight|tensor)_\d+")
_EXAMPLES = "data/sample_inputs/model.pt"
_UP_TO_PYTORCH_2_7 = {
    "serialized_exported_program.json": _PROGRAM,
    "serialized_state_dict.pt": "data/weights/model.pt",
    "serialized_constants.pt": "data/constants/model.pt",
    "serialized_example_inputs.pt": _EXAMPLES,
}


def load_program(torch: Any, path: Path) -> Any:
    """Raises CarriesCode, or whatever the readers raise on a damaged file."""
    with zipfile.ZipFile(path) as source, scratch_folder() as scratch:
        with zipfile.ZipFile(scratch / "model.pt2", "w") as copy:
            for name, content in _inert_members(torch, source):
                with content, copy.open(f"model/{name}", "w", force_zip64=True) as member:
                    shutil.copyfileobj(content, member)
        return torch.export.load(scratch / "model.pt2")


def _inert_members(torch: Any, source: zipfile.ZipFile) -> Iterator[tuple[str, Any]]:
    members = {_UP_TO_PYTORCH_2_7.get(name, name.partition("/")[2]): name for name in source.namelist()}
    if any(name.startswith("data/aotinductor/") for name in members):
        raise CarriesCode("it holds a library that AOTInductor compiled")
    program = json.loads(source.read(members[_PROGRAM]))
    if _EXAMPLES in members and not takes_objects(program):  # they are never loaded, but such a file is up to no good
        _check_pickle(torch, "example inputs", source.read(members[_EXAMPLES]))
    for name, usual in _HEADERS.items():
        yield name, io.BytesIO(source.read(members[name]) if name in members else usual)
    yield _PROGRAM, _as_json(inert_program(program))
    yield _EXAMPLES, io.BytesIO()  # the graph has its inputs' shapes, and PyTorch makes guard code from the examples
    for folder, index in _PAYLOADS.items():
        if (pickled := f"{folder}/model.pt") in members:  # up to PyTorch 2.8
            yield pickled, _saved_again(torch, source.read(members[pickled]))
            continue
        config = json.loads(source.read(members[f"{folder}/{index}"]))
        check_strings(config)
        for name, payload in config["config"].items():
            if payload["use_pickle"] or not _RAW_TENSOR.fullmatch(payload["path_name"]):
                raise CarriesCode(f"'{name}' is a pickled object, not a plain tensor")
        yield f"{folder}/{index}", _as_json(config)
        for name in {f"{folder}/{payload['path_name']}" for payload in config["config"].values()}:
            yield name, source.open(members[name])


def _as_json(document: Any) -> io.BytesIO:
    return io.BytesIO(json.dumps(document).encode())


def _check_pickle(torch: Any, what: str, content: bytes) -> None:
    """By reading its instructions, without following them."""
    try:
        called = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)) if content else []
    except (ValueError, RuntimeError, pickle.UnpicklingError):
        raise CarriesCode(f"its {what} are not plain tensors") from None
    if called:
        raise CarriesCode(f"its {what} are a pickle that calls {listing(sorted(called))}")


def _saved_again(torch: Any, content: bytes) -> io.BytesIO:
    _check_pickle(torch, "weights", content)
    tensors = torch.load(io.BytesIO(content), "cpu", weights_only=True) if content else {}
    if not all(isinstance(tensor, torch.Tensor) for tensor in tensors.values()):
        raise CarriesCode("its weights are not plain tensors")
    check_strings({"config": dict.fromkeys(tensors)})
    torch.save(dict(tensors), saved := io.BytesIO())
    saved.seek(0)
    return saved
