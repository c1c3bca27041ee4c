"""Private: errors, files, processes and text, with nothing of compilers in them."""
