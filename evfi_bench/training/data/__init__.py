"""Where training windows come from, and how they become batches."""
