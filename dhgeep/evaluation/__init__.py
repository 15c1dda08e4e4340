"""Ranks, metrics and baselines."""
