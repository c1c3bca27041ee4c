"""Private: passes that give each node a precision and a reason."""
