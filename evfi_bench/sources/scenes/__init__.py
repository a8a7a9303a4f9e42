"""Procedural scenes: layered pictures in motion, rendered at any time with exact tracks and flow."""
