"""Private: what to score in each output, the source's answers, and SQNR."""
