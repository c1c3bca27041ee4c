"""Private: passes that make a graph easier to quantize and leave its float function the same."""
