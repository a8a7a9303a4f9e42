"""One reader for each native layout, and the procedural scenes."""
