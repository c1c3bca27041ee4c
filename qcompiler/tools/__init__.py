"""Private: inspect, compare and bench, which take finished files."""
