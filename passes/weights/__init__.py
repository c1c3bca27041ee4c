"""Private: passes that round and store weights and biases."""
