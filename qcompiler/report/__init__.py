"""Private: the JSON and HTML reports."""
