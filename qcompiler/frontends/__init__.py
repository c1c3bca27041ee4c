"""Private: loading a model and bringing it to the IR's one opset."""
