"""Losses, the training loop, checkpoints and hybrid heads."""
