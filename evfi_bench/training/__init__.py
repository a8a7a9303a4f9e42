"""Training samples, losses and the training loop."""
