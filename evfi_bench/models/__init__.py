"""DSER and TimeTracker, the layers they share, and their weights."""
