"""Private: edits of a float graph that several passes share. They know no target."""
