"""The model's equations, as torch modules."""
