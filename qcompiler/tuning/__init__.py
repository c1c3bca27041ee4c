"""Private: --tune, which fits a quantized graph to the float one by gradient descent. It needs PyTorch."""
