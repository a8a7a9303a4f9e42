"""One reader for each native layout, and the procedural scene renderer."""
