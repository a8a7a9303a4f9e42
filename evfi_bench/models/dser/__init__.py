"""DSER (Liu et al., CVPR 2024): direct synthesis from an event-based reference."""
