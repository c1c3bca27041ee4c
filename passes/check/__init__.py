"""Private: the last look at a graph before it is emitted."""
