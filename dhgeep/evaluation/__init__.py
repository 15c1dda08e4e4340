"""Protocols that train models in order to measure them, their baselines, and their results."""
