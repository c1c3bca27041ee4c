"""Private: passes that give each quantized activation its scale."""
