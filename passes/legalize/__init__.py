"""Private: rewrites of what a target has no kernel for."""
