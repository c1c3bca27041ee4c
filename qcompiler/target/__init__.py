"""Private: what a target is, what its passes see, and finding it by name."""
