"""Private: the qcompile command."""
