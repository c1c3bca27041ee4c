"""Private: searches that compile a graph several ways, and keep what the real runtime shows to be best."""
