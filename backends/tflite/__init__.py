"""Private: the TFLite backend."""
