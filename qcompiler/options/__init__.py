"""Private: what the user may ask for, from a command line, a config file or Python."""
