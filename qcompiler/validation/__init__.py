"""Private: scoring a compiled file against its source, and the gates on that score."""
