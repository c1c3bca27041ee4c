"""Qualcomm's HTP, by way of ONNX Runtime's QNN provider."""
