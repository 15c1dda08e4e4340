"""Procedures that train models in order to measure them."""
