"""Private: the target for LiteRT's GPU accelerator."""
