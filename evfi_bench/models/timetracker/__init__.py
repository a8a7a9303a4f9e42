"""TimeTracker (CVPR 2025): dense any-time flow from event-based point tracks."""
