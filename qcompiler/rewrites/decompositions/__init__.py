"""Private: writing an op as simpler ones, ONNX to ONNX."""
