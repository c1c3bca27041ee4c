"""Rewrites that make a file faster. What is faster depends on the runtime, so most are listed by their target."""
