"""Private: running compiled files on their runtimes, and scoring them."""
