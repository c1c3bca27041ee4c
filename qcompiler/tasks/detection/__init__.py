"""Private: object detection."""
