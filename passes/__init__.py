"""Private: the passes, one a file, in folders named after the stages."""
