"""Private: inspecting, scoring and timing finished files, whichever tool made them."""
