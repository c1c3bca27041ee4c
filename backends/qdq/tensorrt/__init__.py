"""NVIDIA's TensorRT, by its published rules."""
