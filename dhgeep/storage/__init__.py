"""What is written to disk: models, embeddings and results."""
