"""Batches, the training step, and when to stop."""
