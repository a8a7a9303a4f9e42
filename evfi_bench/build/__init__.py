"""Turns a recipe and its source into a dataset."""
