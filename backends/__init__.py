"""Private: the built-in backends. The core finds them through entry points, as it does anyone's."""
