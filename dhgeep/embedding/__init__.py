"""The paper's algorithm 1: sampling, the training step, stopping, checkpoints and updates."""
