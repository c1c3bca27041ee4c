"""Private: the ONNX backend, for float and QDQ files."""
