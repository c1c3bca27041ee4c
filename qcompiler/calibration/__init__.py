"""Private: reading samples, and observing a graph on them."""
