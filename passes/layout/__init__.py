"""Private: passes that arrange the annotated graph as the target's kernels want it."""
