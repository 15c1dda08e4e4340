"""Typed wrappers over the extension."""
