"""The graph: its events, ids, time axis, paths and time-sorted index."""
