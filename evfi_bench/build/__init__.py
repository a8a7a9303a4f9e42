"""Turns a source into a stored dataset, as a recipe says."""
