"""Private: passes that measure what int8 costs, and raise the nodes where it costs too much."""
