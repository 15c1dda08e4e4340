"""Descriptions for people: of the data, and of a model as one HTML page."""
