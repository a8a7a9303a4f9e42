"""Everything that can be scored, behind one contract."""
