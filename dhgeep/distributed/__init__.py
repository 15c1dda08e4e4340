"""The processes that train or predict together."""
