"""Private: reading samples, checking them, and holding some out."""
