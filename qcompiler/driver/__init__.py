"""Private: one compile from start to end: the pass manager, the searches and the result."""
