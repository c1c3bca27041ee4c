"""Private: `qcompile build`, which runs many compiles, each in its own process, behind a cache."""
