"""Protocols, metrics, the runner and its records."""
