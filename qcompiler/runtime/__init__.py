"""Private: running compiled files on their runtimes, in a child process."""
