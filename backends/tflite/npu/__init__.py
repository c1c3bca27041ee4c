"""Private: the TFLite target for phone NPUs."""
