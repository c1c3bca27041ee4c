"""Finding an output whose name promises another format than it would hold."""

from pathlib import Path

from qcompiler.target.target import Target

C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
_TARGET_FOR = {".onnx": "onnx-qdq", ".tflite": "tflite-int8", **dict.fromkeys(C_SOURCES[:4], "tflite-micro")}
_OTHER_MODELS = (
    ".ort .pt .pt2 .pth .pte .ckpt .safetensors .gguf .pb .h5 .keras .mlmodel .mlpackage .engine .plan .trt .dlc .rknn"
)
_OTHER_FILES = ".json .html .xml .toml .yaml .yml .txt .csv .md .py .npy .npz .png .jpg .jpeg .zip"
_MODELS = frozenset({".onnx", ".tflite", *_OTHER_MODELS.split()})
_KNOWN = frozenset({*_MODELS, *C_SOURCES, *_OTHER_FILES.split()})


def model_misnamed(path: Path, target: Target) -> str | None:
    """An extension that names no format, such as .bin, is the user's to choose."""
    asked, usual = path.suffix.lower(), "." + target.suffix.rpartition(".")[2].lower()
    own = {usual, *target.other_extensions, *([f".{target.file_format.name.lower()}"] if target.file_format else [])}
    # Only the plugin knows what other names its own format goes by.
    refused = _KNOWN if own & _MODELS else _MODELS
    if asked in refused - own:
        other = f", or use a target that does, such as --target {_TARGET_FOR[asked]}" if asked in _TARGET_FOR else ""
        return f"{target.name} does not write {asked} files: name {path.with_suffix(usual)} instead{other}"
    return None


def record_misnamed(path: Path, role: str) -> str | None:
    if path.suffix.lower() in (*_MODELS, *C_SOURCES):
        return f"{role} is no {path.suffix} file, so it cannot be {path}; name another file to write"
    return None
