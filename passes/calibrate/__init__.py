"""Private: passes that observe the graph on samples."""
