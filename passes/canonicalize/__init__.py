"""Private: passes that clean and simplify the float graph."""
