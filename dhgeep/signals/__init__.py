"""Evidence beyond counts: values, attributes and learned vectors."""
